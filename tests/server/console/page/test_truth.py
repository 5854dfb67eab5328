"""The page says what is so, and can be used while things change."""

import json
import re
import threading
from contextlib import ExitStack, closing

import pytest
from playwright.sync_api import expect

from tests.kit.in_process import serving
from tests.kit.scripted import ScriptedEngine
from tests.server.console.kit import (
    KEY,
    OTHER_KEY,
    ROOT,
    RULES,
    WEATHER,
    bearer,
    call,
    get,
    listed,
    recorded,
    system,
    user,
)
from tests.server.console.page.kit import WORD_KEY, box, enter, give_key
from tests.server.helpers import asking, started, wait_until
from toolwire.models.request.errors import LoadError


def state_of(page):
    return page.locator(".bar").get_by_role("status")


def test_loading_and_a_failed_load_are_told_apart(page, stand_in):
    may_fail = threading.Event()

    class Failing(ScriptedEngine):
        def load(self):
            may_fail.wait(300)
            raise LoadError("the weights do not fit")

    heading = page.get_by_role("heading", level=1)
    with serving(stand_in("hermes"), wait=False, scripted=Failing) as server:
        try:
            page.goto(f"{server.url}/console")
            expect(state_of(page)).to_have_text("Loading")
            expect(box(page, "Load progress")).to_be_visible()
            expect(box(page, "Connect a client")).to_contain_text(server.base_url)
            expect(page.get_by_role("button", name="Copy")).to_have_count(0)
        finally:
            may_fail.set()
        expect(heading).to_have_text("The server does not answer")
        expect(box(page, "Load progress")).to_be_hidden()
        expect(box(page, "Models")).to_contain_text("As last heard")


def test_a_load_a_suspension_and_a_shutdown_show(page, stand_in):
    may_load = threading.Event()

    class Slow(ScriptedEngine):
        def load(self):
            return may_load.wait(300) and super().load()

    flags = "--served-model-name", "own-name", "--shutdown-timeout", 300
    with ExitStack() as stack:
        server = stack.enter_context(serving(stand_in("hermes"), *flags, wait=False, scripted=Slow))
        try:
            page.goto(f"{server.url}/console")
            expect(state_of(page)).to_have_text("Loading")
        finally:
            may_load.set()
        expect(box(page, "Connect a client")).to_contain_text('model="own-name"')
        expect(state_of(page)).to_have_text("Ready")
        page.route("**/status", lambda route: None, times=1)  # It is never answered.
        expect(state_of(page)).to_have_text("Offline")
        expect(state_of(page)).to_have_text("Ready")

        with closing(started(server, *asking("chat", "Hi", ignore_eos=True))):
            wait_until(server.running_requests)
            stopping = threading.Thread(target=stack.pop_all().close)
            stopping.start()
            expect(state_of(page)).to_have_text("Stopping")
            expect(page.get_by_text("The server is shutting down")).to_be_visible()
        stopping.join()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")


def test_the_key_prompt_follows_the_server(page, keyed, recording):
    page.goto(f"{keyed.url}{ROOT}/console")
    expect(state_of(page)).to_have_text("Locked")
    page.route("**/status", lambda route: route.abort())
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    keyless = recording.send("GET", "/console/status").read()
    page.route("**/status", lambda route: route.fulfill(body=keyless))
    expect(box(page, "Connect a client")).to_be_visible()


def test_the_cache_card_of_a_first_turn(page, keyed):
    def card(instructions, question):
        body = {"messages": [system(instructions), user(question)]}
        record = recorded(keyed, body, key=OTHER_KEY)
        page.evaluate("name => location.hash = `#/requests/${name}`", record["record"])
        expect(box(page, "Request")).to_contain_text(record["id"])
        return box(page, "Cache").inner_text()

    enter(page, keyed, OTHER_KEY, "requests")
    assert "No earlier request" in card(f"Guide. {RULES}", "Where is Oslo?")
    for number in range(9):
        recorded(keyed, {"messages": [user(f"{number} in between")]}, key=OTHER_KEY)
    text = card(f"Guide. {RULES}", "How high is Everest?")
    assert "% cached" in text and "most similar" in text
    assert "changed" not in text and "No earlier" not in text

    card(f"09:41 is the time. {RULES}", "Where is Oslo?!")
    text = card(f"17:58 is the time. {RULES}", "How high is Everest?!")
    assert "Cache miss" in text and "system message differs in a detail" in text
    expect(page.locator("ins").first).to_contain_text("17")


def test_a_full_cache_and_who_waits_for_it(page, stand_in):
    flags = "--record-requests", 9, "--num-gpu-blocks-override", 20, "--api-key", KEY, OTHER_KEY

    def endless(key):
        request = asking("chat", f"{key} {RULES * 2}", ignore_eos=True)
        return closing(started(server, *request, bearer(key)))

    with (
        serving(stand_in("hermes"), *flags, "--max-hold", 300) as server,
        endless(OTHER_KEY) as first,
    ):
        wait_until(server.running_requests)
        with endless(KEY):
            page.goto(f"{server.url}/console")
            give_key(page, KEY)
            full = r"1 turn held back, 1 yours.*of 1,280 tokens.*Running turns [1-9]"
            expect(box(page, "KV cache")).to_contain_text(re.compile(full))
            page.get_by_role("link", name="Requests").click()
            box(page, "Show").select_option("Held back")
            page.locator("a.request").click()
            expect(box(page, "Time")).to_contain_text(re.compile("Held back.*It is held back"))
            first.close()
            expect(box(page, "Time")).to_contain_text(re.compile("Generate.*It was held back"))
            record = get(server, f"/console/requests/{listed(server, key=KEY)[0]['id']}", KEY)[1]
    assert record["times"]["hold"] > 0
    assert sum(record["times"].values()) == pytest.approx(record["seconds"], abs=1e-3)


def test_a_running_request_stays_as_the_reader_left_it(page, recording):
    cue = recording.cue("<think>\nHm.\n</think>\n\n" + "A line\n" * 60, per_step=64)
    request = asking("chat", cue, ignore_eos=True, max_tokens=100_000)
    connection = started(recording, *request, {"X-Request-Id": cue[7:-1]})
    try:
        wait_until(lambda: recording.send("GET", f"/console/requests/{cue[7:-1]}").status == 200)
        page.goto(f"{recording.url}/console#/requests/{cue[7:-1]}")
        raw = box(page, "Output").locator(".tokens")
        page.get_by_text("Reasoning", exact=True).click()
        raw.evaluate("each => each.scrollTop = 100")
        expect(raw).not_to_have_text(raw.text_content())
    finally:
        connection.close()
    expect(box(page, "Request")).to_contain_text("The client left")
    expect(page.locator(".reasoning .text")).to_be_visible()
    expect(raw).to_have_js_property("scrollTop", 100)


def test_the_keys_work_at_once_and_the_filter_outlives_a_reload(page, keyed):
    names = [recorded(keyed, {"messages": [user(f"Quokka {n}")]}, key=KEY) for n in range(2)]
    page.set_viewport_size({"width": 1000, "height": 400})
    enter(page, keyed, KEY, "overview")
    box(page, "Tool format").wait_for()
    page.keyboard.press("PageDown")
    expect(page.locator(".scroller")).not_to_have_js_property("scrollTop", 0)

    page.get_by_role("link", name="Requests").click()
    box(page, "Search").fill("quokka ")
    box(page, "Dialect").select_option("Chat Completions")
    page.reload()
    expect(page.locator("a.request")).to_have_count(2)
    expect(box(page, "Dialect")).to_have_value("chat")
    for key in "ArrowDown", "ArrowDown", "Enter":
        page.keyboard.press(key)
    expect(page).to_have_url(re.compile(names[0]["record"]))
    box(page, "Search").fill(f"{names[1]['id']} ")
    expect(page.locator("a.request")).to_have_text([re.compile("Quokka 1")])


def test_a_record_outlives_another_keys_flood_and_is_found_by_all_its_names(page, keyed):
    body = {"messages": [user(keyed.cue(call(city="Oslo")))], "tools": [WEATHER]}
    reply = json.load(keyed.send("POST", "/v1/chat/completions", body, bearer(KEY)))
    called = listed(keyed, key=KEY)[0]["record"]
    refused = recorded(keyed, {"messages": 'Say "Ærø"'}, key=KEY)["record"]
    for _ in range(101):
        keyed.send("POST", "/v1/chat/completions", {}, bearer(WORD_KEY)).read()
    enter(page, keyed, KEY, "requests")
    call_id = reply["choices"][0]["message"]["tool_calls"][0]["id"]
    for words, name in (call_id, called), ('say "ærø"', refused), (called, called):
        box(page, "Search").fill(words)
        expect(page.locator(f"a.request:not([href$={name}])")).to_have_count(0)
        expect(page.locator("a.request")).to_have_count(1)
