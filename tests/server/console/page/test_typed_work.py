"""Nothing that was typed is lost."""

import json

from playwright.sync_api import expect

from tests.kit.client import tool
from tests.server.console.kit import WEATHER, call, user
from tests.server.console.page.kit import box, paste, press, reload, say, stored
from tests.server.helpers import wait_until

BROKEN = '[{"name": "half'


def test_what_is_not_sent_yet_outlives_a_reload(page, recording):
    page.goto(f"{recording.url}/console#/playground")
    box(page, "Tools").fill(json.dumps([WEATHER]))
    say(page, recording.cue(call(city="Oslo")))
    box(page, "Result of get_weather").wait_for()
    press(page, "Edit")
    typed = {"Edit the message": "Edited", "Result of get_weather": "Rain", "Message": "A draft"}
    typed |= {"Tools": BROKEN, "Other fields": "{'seed'"}
    for label, text in typed.items():
        box(page, label).fill(text)
    paste(page, BROKEN)
    expect(page.get_by_role("dialog")).to_contain_text("not valid JSON")
    press(page, "Close")

    reload(page)
    for label, text in typed.items():
        expect(box(page, label)).to_have_value(text)
    press(page, "Cancel")
    press(page, "Undo")
    expect(box(page, "Edit the message")).to_have_value("Edited")
    press(page, "New chat")
    expect(box(page, "Tools")).to_have_value(BROKEN)
    press(page, "Paste…")
    expect(box(page, "JSON")).to_have_value(BROKEN)


def test_whatever_replaces_work_can_be_undone(page, recording):
    many = json.dumps([tool(f"tool_{number}") for number in range(3)])
    page.goto(f"{recording.url}/console#/playground")
    box(page, "Tools").fill(many)
    box(page).fill("Not sent yet")
    for replace in (
        lambda: box(page, "Examples").select_option("One call"),
        lambda: paste(page, {"messages": [user("Pasted")]}),
        lambda: paste(page, WEATHER),
    ):
        replace()
        expect(box(page, "Tools")).not_to_have_value(many)
        press(page, "Undo")
        expect(box(page, "Tools")).to_have_value(many)
        expect(box(page)).to_have_value("Not sent yet")

    turns, explained = page.get_by_role("article"), page.get_by_role("link", name="Explain")
    for count, text in enumerate(["First", "Second"], 1):
        say(page, text)
        expect(explained).to_have_count(count)
    press(turns.nth(1), "Retry")
    expect(turns).to_have_count(2)
    press(page, "Undo")
    expect(turns.nth(2)).to_contain_text("Second")

    press(page, "New chat")
    reload(page)  # The Undo is gone.
    press(page, "Earlier…")
    page.get_by_role("button", name="4 messages").click()
    expect(turns.nth(2)).to_contain_text("Second")
    press(page, "Earlier…")
    press(page, "Delete them all")
    wait_until(lambda: "Not sent yet" not in stored(page))


def test_each_tab_keeps_its_own_chat(page, recording):
    page.goto(f"{recording.url}/console#/playground")
    box(page).fill("Of the first tab")
    with page.expect_popup() as opening:  # Like a duplicate, it inherits the tab's storage.
        page.evaluate("() => { open(location.href) }")
    second = opening.value
    expect(box(second)).to_have_value("Of the first tab")
    box(second).fill("Of the second tab")
    for tab, text in (page, "Of the first tab"), (second, "Of the second tab"):
        reload(tab)
        expect(box(tab)).to_have_value(text)


def test_a_chat_of_the_first_release_opens_and_a_double_click_sends_it(page, recording):
    state = {"system": "Be brief.", "options": {"ignore_eos": True}, "turns": [], "samples": {}}
    page.goto(f"{recording.url}/console/page/icon.svg")
    page.evaluate(
        """([root, entry]) => new Promise((done) => {
            const opening = indexedDB.open("toolwire");
            opening.onupgradeneeded = () =>
                opening.result.createObjectStore("chats").put(entry, root);
            opening.onsuccess = () => done();
        })""",
        [f"{recording.url}/", {"version": 1, "state": state | {"draft": recording.cue("On")}}],
    )
    page.goto(f"{recording.url}/console#/playground")
    expect(box(page, "System message")).to_have_value("Be brief.")
    page.get_by_role("button", name="Send").dblclick()
    expect(page.locator("[aria-busy=true]")).to_contain_text("On")
    press(page, "Stop")
    expect(page.get_by_role("article", name="Model")).to_contain_text("Stopped")
