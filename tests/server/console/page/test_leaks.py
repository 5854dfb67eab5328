"""A report holds no secret and no other conversation, and a chat belongs to its key."""

import json

from playwright.sync_api import expect

from tests.kit.client import tool
from tests.server.console.kit import KEY, OTHER_KEY, ROOT, RULES, recorded, system, user
from tests.server.console.page.kit import (
    WORD_KEY,
    box,
    enter,
    give_key,
    paste,
    press,
    report_of,
    say,
    stored,
    to_playground,
)
from tests.server.helpers import wait_until


def test_a_report_holds_no_other_conversation(page, keyed):
    greeting = [system(RULES), user("Good morning"), {"role": "assistant", "content": "Morning."}]
    enter(page, keyed, KEY, "requests")
    # With a greeting in common, the first is even taken for the second's turn before.
    for start, tools in (greeting[:1], []), (greeting, [tool("diagnosis_of")]):
        first = {"messages": [*start, user(f"My diagnosis {keyed.cue('A diagnosis.')}")]}
        recorded(keyed, first | {"tools": tools}, key=KEY)
        second = recorded(keyed, {"messages": [*start, user("A recipe, please")]}, key=KEY)
        assert "diagnosis" in json.dumps(second["cache"])
        report = report_of(page, second)
        assert "A recipe" in report and "diagnosis" not in report


def test_a_report_holds_no_secret_however_broken_its_body(page, keyed):
    fields = {"api_key": "hush one", "cache_salt": 'hush "hush"', "kept": f"Mine is {KEY}."}
    whole = json.dumps(fields)
    bodies = [whole[:-1], whole.replace("-", "\\u002D")[:-1], repr(fields), json.dumps(whole)]
    bodies += "{kept: 1, api_key: hush}", "kept=1&api_key=hush", '{"kept": 1, "api_key": "hush'
    enter(page, keyed, KEY, "requests")
    for body in [*map(str.encode, bodies), whole.encode("utf-16")]:
        report = report_of(page, recorded(keyed, body, key=KEY))
        text = json.loads(report)["request"]["body_text"]
        assert "kept" in text and "hush" not in text and "dummy" not in text, body


def test_the_key_is_asked_for_and_stays_out_of_a_report_that_opens(page, keyed):
    body = {"system": f"The key is {KEY}.", "messages": [user("Hi")], "max_tokens": 9}
    body["mcp_servers"] = [{"name": "notes", "authorization_token": "dummy-token"}]
    record = recorded(keyed, body, "/v1/messages", KEY)
    page.goto(f"{keyed.url}{ROOT}/console/")
    give_key(page, "wrong")
    expect(page.get_by_role("alert")).to_have_text("The API key is wrong.")
    give_key(page, KEY)
    expect(page.get_by_role("note")).to_have_text("Replace YOUR_KEY with your API key.")
    text = report_of(page, record)
    report = json.loads(text)
    assert (report["format"], report["version"]) == ("toolwire-bug-report", 2)
    assert report["request"]["body"]["system"] == "The key is [removed]."
    assert report["server"]["format"]["name"] == "hermes"
    assert KEY not in text and "dummy-token" not in text

    to_playground(page)
    paste(page, text)
    press(page, "Let the model answer")
    expect(page.get_by_role("article", name="Model")).to_contain_text("No script.")


def test_a_key_that_is_a_word_spoils_no_name(page, keyed):
    tools = [tool("run_tests", latest="string"), tool("test", test="string")]
    body = {"messages": [user("My key:\ntest. Run the latest tests.")], "tools": tools}
    enter(page, keyed, WORD_KEY, "requests")
    text = report_of(page, recorded(keyed, body, key=WORD_KEY))
    tools[1]["function"]["description"] = "[removed]"
    blanked = {"messages": [user("My key:\n[removed]. Run the latest tests.")], "tools": tools}
    assert json.loads(text)["request"]["body"] == blanked
    assert recorded(keyed, blanked, key=WORD_KEY)["status"] == 200


def test_a_chat_belongs_to_its_key(page, keyed):
    enter(page, keyed, KEY)
    box(page).fill("A private draft")
    press(page, "New chat")
    box(page, "Other fields").fill('{"ignore_eos": true}')
    say(page, f"A private question {keyed.cue('On and on')}")
    expect(page.locator("[aria-busy=true]")).to_contain_text("On and on")

    other = page.context.new_page()
    enter(other, keyed, OTHER_KEY)
    press(other, "Earlier…")
    expect(other.get_by_role("dialog")).to_contain_text("There are none.")
    assert "private" not in other.content()

    # As when the server has got other keys: the page asks again, and is not reloaded by its user.
    other.keyboard.press("Escape")
    box(other).fill("Of the second key")
    other.evaluate("sessionStorage.setItem('toolwire.key', 'revoked')")
    give_key(other, WORD_KEY)
    expect(box(other)).to_have_value("")
    other.close()

    assert "private" in stored(page)
    press(page, "Forget key")
    expect(box(page, "API key")).to_be_focused()
    wait_until(lambda: not keyed.running_requests())
    assert "private" not in stored(page)
    give_key(page, OTHER_KEY)
    expect(box(page)).to_have_value("Of the second key")
