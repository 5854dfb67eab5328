"""What is shown, copied or replayed is what was sent, and errors name their place."""

import json
import re
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st
from playwright.sync_api import expect

from tests.kit.client import tool
from tests.kit.pictures import messages_part, plain
from tests.server.console.kit import WEATHER, recorded, user
from tests.server.console.page.kit import (
    NARROW,
    box,
    copied,
    paste,
    press,
    reload,
    report_of,
    say,
    to_playground,
)

ODD = '{"b":9007199254740993,"2":1.0,"1":1e2,"__proto__":-0,"\\u0000":0.10}'
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text("01a\0"), inner),
    max_leaves=8,
)


def as_written(text):
    """With the keys in their order, and the numbers as text."""

    def refuse(word):
        raise ValueError(word)

    hooks = {"parse_int": str, "parse_float": str, "parse_constant": refuse}
    return json.loads(text, object_pairs_hook=lambda pairs: [*dict(pairs).items()], **hooks)


def last_sent(page, server, replies=1):
    """The text of the record of the playground's last request."""
    links = page.get_by_role("link", name="Explain")
    expect(links).to_have_count(replies)
    name = links.last.get_attribute("href").removeprefix("#")
    return server.send("GET", f"/console{name}").read().decode()


def at_the_caret(field):
    expect(field).to_be_focused()
    return field.evaluate("each => each.value.slice(each.selectionStart)")


def test_the_pages_json_agrees_with_pythons(page, recording):
    page.goto(f"{recording.url}/console/page/icon.svg")
    again = """async (texts) => {
        const { readJson, writeJson } = await import("./lib/json.js");
        return texts.map((text) => {
            try { return writeJson(readJson(text), " "); } catch (error) { return error.offset; }
        });
    }"""
    texts = [ODD]

    @given(VALUES, st.integers(0, 99), st.sampled_from(["", *"\"\\,:[]{}0.e-'\n"]))
    def collect(value, at, slip):
        text = json.dumps(value)
        at %= len(text)
        texts.extend([text, text[:at] + slip + text[at + 1 :], text[:at] + slip + text[at:]])

    collect()
    for text, found in zip(texts, page.evaluate(again, texts), strict=True):
        try:
            wanted = as_written(text)
        except ValueError:
            assert 0 <= found <= len(text), text
        else:
            assert as_written(found) == wanted


def test_numbers_and_keys_stay_as_they_were_sent(page, recording):
    tools = json.dumps([WEATHER]).replace('"required"', f'"default": {ODD}, "required"')
    body = f'{{"messages": [{json.dumps(user("Hi"))}], "tools": {tools}, "temperature": 1.0}}'
    page.goto(f"{recording.url}/console")
    report = report_of(page, recorded(recording, body.encode()))
    page.get_by_role("tab", name="Body").click()
    expect(page.locator(".tree")).to_contain_text("temperature: 1.0")
    assert as_written(copied(page)) == as_written(body)
    to_playground(page)
    paste(page, report)
    expect(box(page, "Temperature")).to_have_value("1.0")
    reload(page)
    press(page, "Copy as code")
    shown = [report, box(page, "Tools").input_value(), copied(page)]
    page.get_by_role("tab", name="Python").click()
    shown.append(copied(page))
    press(page, "Close")
    press(page, "Let the model answer")
    for text in *shown, last_sent(page, recording):
        assert ODD in re.sub(r"\s|,(?=\s*})", "", text)


def test_a_prefill_holds_for_its_own_reply_only(page, recording):
    begun = {"role": "assistant", "content": "Well,"}
    page.goto(f"{recording.url}/console#/playground")
    messages = [user(recording.cue(" yes.")), begun]
    paste(page, {"messages": messages, "continue_final_message": True})
    press(page, "Let the model answer")
    first = json.loads(last_sent(page, recording))
    assert first["prompt"]["text"].endswith("Well,")
    say(page, "Sure?")
    body = json.loads(last_sent(page, recording, 2))["body"]
    assert "continue_final_message" not in body
    whole = begun | {"content": "Well," + first["choices"][0]["content"]}
    assert body["messages"][1:] == [whole, user("Sure?")]


def test_a_report_opens_without_the_stored_response_before_it(page, recording):
    first = json.load(recording.send("POST", "/v1/responses", {"input": "The first turn"}))
    body = {"input": "The second turn", "previous_response_id": first["id"]}
    record = recorded(recording, body, "/v1/responses")
    assert recording.send("DELETE", f"/v1/responses/{first['id']}").status == 200
    page.goto(f"{recording.url}/console")
    report = report_of(page, record)
    to_playground(page)
    paste(page, report)
    press(page, "Let the model answer")
    assert json.loads(last_sent(page, recording))["prompt"]["text"] == record["prompt"]["text"]

    paste(page, (Path(__file__).parents[3] / "release/0.1.0/bug-report.json").read_text())
    expect(page.get_by_role("article").first).to_contain_text("Weather in Tromsø?")
    paste(page, Path(__file__).with_name("released-report.json").read_text())
    expect(page.get_by_role("article")).to_have_text([re.compile("And in Bergen")])
    expect(page.get_by_role("note")).to_contain_text("Left out: the earlier turns")
    expect(box(page, "System message")).to_have_value("Be brief.")


def test_a_request_that_could_not_be_read_is_mended(page, recording):
    picture = user([messages_part(plain())])
    body = {"messages": [picture, {"role": "asistant", "content": "Red."}], "max_tokens": 9}
    responses = {"input": [{"role": "asistant", "content": "Red."}]}
    for path, sent, place, slip, mended in (
        ("/v1/responses", responses, '"role": "asistant"', "asistant", "assistant"),
        ("/v1/responses", b'{"input": "Red.",}', "}", ",}", "}"),
        ("/v1/messages", body, '"role": "asistant"', "asistant", "assistant"),
    ):
        record = recorded(recording, sent, path)
        page.goto(f"{recording.url}/console#/requests/{record['id']}")
        expect(box(page, "Request")).to_contain_text(record["id"])
        press(page, "Open in playground")
        expect(page.get_by_role("dialog")).to_contain_text(re.compile(r"Mend.*Line \d+", re.S))
        assert at_the_caret(box(page, "JSON")).startswith(place)
        box(page, "JSON").fill(box(page, "JSON").input_value().replace(slip, mended))
        press(page, "Load")
        expect(page.get_by_role("article").last).to_contain_text("Red.")
    expect(page.get_by_alt_text("An attached image")).to_have_js_property("naturalWidth", 112)
    page.go_back()
    page.get_by_role("tab", name="Body").click()
    for branch in "content: 1 item", "0: image", "source: base64":
        page.locator("summary", has_text=branch).click()
    expect(page.get_by_alt_text("An image in the request")).to_have_js_property("naturalWidth", 112)


def test_broken_tools_name_their_place_and_are_neither_sent_nor_copied(page, recording):
    tools = [tool(f"tool_{number}", **{f"p{number}": "string"}) for number in range(1, 21)]
    text = "[\n" + ",\n".join(map(json.dumps, tools)) + "\n]"
    page.goto(f"{recording.url}/console#/playground")
    field, remarks = box(page, "Tools"), page.locator(".remarks").first
    field.fill(text)
    box(page).fill("Hi")
    for slip, rest, cause, action in (
        ('["p13",]', "]}", "no comma", "Send"),
        ("[True]", "True", "write true", "Copy as code"),
        ("['p13']", "'p13'", "double quotes", "Send"),
    ):
        broken = text.replace('["p13"]', slip)
        field.fill(broken)
        press(page, action)
        column = broken.split("\n")[13].index(rest) + 1
        expect(remarks).to_contain_text(re.compile(f"Line 14, column {column}: .*{cause}"))
        assert at_the_caret(field) == broken[broken.index(rest, broken.index(slip)) :]
    expect(page.locator(".editor pre").first).to_have_text(" ".join(map(str, range(1, 23))))
    expect(page.locator("dialog, article")).to_have_count(0)

    flat = {"name": "flat", "input_schema": WEATHER["function"]["parameters"]}
    for sent, right, slip in (
        (WEATHER, '"function",', '"funtion",'),
        (WEATHER, '"parameters"', '"paramters"'),
        (WEATHER, '"string"', '"strng"'),
        (WEATHER, '"required"', '"requierd"'),
        (WEATHER, '["city"]', '["town"]'),
        (flat, '"input_schema"', '"input_shema"'),
    ):
        field.fill(json.dumps([sent]))
        expect(remarks).to_be_empty()
        field.fill("\n" + json.dumps([sent]).replace(right, slip))
        expect(remarks).to_contain_text(re.compile(f"Line 2, column .*{slip.strip('[],')}"))
        remarks.get_by_role("button").click()
        assert slip.strip("[]") in at_the_caret(field)[:20]

    field.fill("[")
    page.set_viewport_size(NARROW)
    press(page, "Tools")
    expect(field).to_be_hidden()
    press(page, "Send")
    expect(field).to_be_focused()
