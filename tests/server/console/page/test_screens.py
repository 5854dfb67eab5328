"""Each screen, in real Chromium."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from playwright.sync_api import expect

from tests.kit.pictures import plain
from tests.server.console.kit import RULES, WEATHER, call, listed, recorded, system, user
from tests.server.console.page.kit import NARROW, copied, fits_the_window, paste, press, reload, say
from tests.server.helpers import wait_until

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_overview(page, recording):
    page.goto(recording.url)
    expect(page).to_have_url(f"{recording.url}/console")
    expect(page.get_by_label("Tool format")).to_contain_text(re.compile("hermes.*template holds"))
    expect(page.get_by_label("What the template can do")).to_contain_text("It counts as system")
    documented = re.findall(
        "^## (.+)", (Path(__file__).parents[4] / "docs/clients.md").read_text(), re.M
    )
    clients = page.get_by_label("Client", exact=True)
    assert set(documented) - set(clients.locator("option").all_inner_texts()) == {"What is tested"}

    clients.select_option("curl")
    assert "No script." in run("sh", input=copied(page))
    count = json.load(recording.send("GET", "/console/status"))["figures"]["requests"]
    expect(page.get_by_label("Requests").locator("strong")).to_have_text(f"{count:,}")

    background = "getComputedStyle(document.body).backgroundColor"
    light = page.evaluate(background)
    press(page, "Switch between light and dark")
    assert page.evaluate(background) != light
    page.set_viewport_size(NARROW)
    assert fits_the_window(page)


def test_a_tool_loop_in_the_playground_with_recording_off(page, hermes):
    cue = hermes.cue(f"<think>\nLook it up.\n</think>\n\n{call(city='Oslo')}", MARKUP, "Again.")
    page.goto(f"{hermes.url}/console#/playground")
    page.get_by_role("button", name="One call").click()
    say(page, f"Weather? {cue}")
    reply = page.get_by_role("article", name="Model")
    expect(reply).to_contain_text(re.compile("Look it up.*get_weather.*Valid.*Oslo", re.S))
    expect(page.get_by_label("Result of get_weather")).to_be_focused()
    page.keyboard.type("Rain\n")
    expect(reply.last).to_contain_text(re.compile(f"{re.escape(MARKUP)}.*Explain"))

    reload(page)
    expect(page.get_by_role("article")).to_have_count(4)
    press(page.get_by_role("article", name="Tool result"), "Edit")
    page.get_by_label("Edit the message").fill("Snow")
    page.keyboard.press("Enter")
    expect(reply.last).to_contain_text("Again.")
    reply.last.get_by_role("link", name="Explain").click()
    page.get_by_role("tab", name="Prompt").click()
    expect(page.get_by_label("The exact prompt")).to_contain_text("<tool_response>\nSnow")
    expect(page.get_by_role("note")).to_contain_text("--record-requests")
    expect(page.locator("a.request")).to_have_count(3)


def test_a_reply_streams_and_stops_and_its_request_is_copied_whole(page, recording):
    text = 'it\'s $(echo no) `id` \\n "q" \u202e\x1b[2J 👋\nJSON\nEOF'
    body = {"messages": [user(text)], "tools": [WEATHER], "top_k": 5, "metadata": {"a": None}}
    page.set_viewport_size(NARROW)
    page.goto(f"{recording.url}/console#/playground")
    press(page, "Paste…")
    page.get_by_label("JSON").fill("{")
    press(page, "Load")
    expect(page.get_by_role("dialog")).to_contain_text("not valid JSON")
    page.get_by_label("JSON").fill("\ufeff" + json.dumps(body))
    press(page, "Load")
    expect(page.get_by_role("article")).to_have_count(1)
    press(page, "Copy as code")
    for language, program in ("curl", "sh"), ("Python", sys.executable):
        page.get_by_role("tab", name=language).click()
        assert "No script." in run(program, input=copied(page), env=os.environ)
        sent = json.load(recording.send("GET", f"/console/requests/{listed(recording)[0]['id']}"))
        assert sent["body"] == body | {"model": recording.model}
    page.keyboard.press("Escape")

    press(page, "Tools")
    page.get_by_label("Tools", exact=True).fill('{"name": "clock", "inputSchema": {}}')
    page.get_by_label("Other fields").fill('{"ignore_eos": true}')
    press(page, "Tools")
    say(page, recording.cue("On and on"))
    expect(page.locator("[aria-busy=true]")).to_contain_text("On and on")
    press(page, "Stop")
    expect(page.get_by_role("article", name="Model")).to_contain_text("Stopped")
    wait_until(lambda: not recording.running_requests())
    assert fits_the_window(page)
    page.get_by_role("link", name="Explain").click()
    expect(page.get_by_label("Request", exact=True)).to_contain_text("Aborted")
    page.get_by_role("tab", name="Prompt").click()
    expect(page.get_by_label("The exact prompt")).to_contain_text('"name": "clock"')


def test_an_image_is_attached_and_its_tokens_are_folded(page, seeing):
    page.goto(f"{seeing.url}/console#/playground")
    image = {"name": "a.png", "mimeType": "image/png", "buffer": plain()}
    page.locator("input[type=file]").set_input_files(image)
    expect(page.get_by_alt_text("Attached image 1")).to_be_visible()
    say(page, "What is this?")
    page.get_by_role("link", name="Explain").wait_for()
    reload(page)
    expect(page.get_by_alt_text("An attached image")).to_be_visible()
    page.get_by_role("link", name="Explain").click()
    page.get_by_role("tab", name="Prompt").click()
    expect(page.locator(".control", has_text=re.compile(r"× \d+"))).to_have_count(1)


def test_a_miss_and_a_bad_call_are_found_in_the_live_list(page, recording):
    page.goto(f"{recording.url}/console#/requests")
    page.get_by_label("Search").wait_for()
    page.keyboard.press("/")
    page.keyboard.type("trondheim")
    expect(page.get_by_text("No request matches.")).to_be_visible()

    question = user(f"{MARKUP} Trondheim {recording.cue('Well.', call(city=7))}")
    recorded(recording, {"messages": [system(f"At 09:41. {RULES}"), question], "tools": [WEATHER]})
    later = [system(f"At 09:57. {RULES}"), question, {"role": "assistant", "content": "Well."}]
    recorded(recording, {"messages": [*later, user("And?")], "tools": [WEATHER]})
    expect(page.locator(".conversation")).to_have_text(
        [re.compile(f"{re.escape(MARKUP)}.*2 requests")]
    )
    page.get_by_label("Show").select_option("Bad calls")
    expect(page.locator("a.request")).to_have_count(1)
    page.get_by_label("Search").press("ArrowDown")
    page.keyboard.press("Enter")

    expect(page.get_by_label("Output")).to_contain_text("$.city: 7 is not of type 'string'")
    expect(page.get_by_label("Cache")).to_contain_text("The client changed the system message.")
    expect(page.locator("del, ins")).to_have_text(["41", "57"])
    expect(page.get_by_label("Time")).to_contain_text("Queue and prefill")
    page.set_viewport_size(NARROW)
    assert fits_the_window(page)
    page.get_by_role("tab", name="Summary").press("ArrowLeft")
    expect(page.get_by_role("tabpanel")).to_contain_text("POST /v1/chat/completions")
    press(page, "Open in playground")
    expect(page.get_by_role("article")).to_have_count(3)
    expect(page.get_by_role("article").first).to_contain_text(MARKUP)


def test_a_prompt_of_100k_tokens_is_laid_out_only_where_it_is_seen(page, recording):
    lines = "".join(f"{number}: the lamp is on\n" for number in range(10_200))
    record = recorded(recording, {"messages": [user(f"{lines}The end")]})
    assert record["usage"]["prompt_tokens"] > 100_000
    page.goto(f"{recording.url}/console#/requests/{record['id']}")
    page.get_by_role("tab", name="Prompt").click()
    press(page, "To the end")
    expect(page.locator(".prompt .control").last).to_be_in_viewport()
    assert page.locator(".prompt").text_content() == copied(page) == record["prompt"]["text"]
    first = page.locator(".prompt .control").first
    assert not first.evaluate("each => each.checkVisibility({contentVisibilityAuto: true})")


def test_reasoning_shows_while_it_streams(page, recording):
    page.goto(f"{recording.url}/console#/playground")
    page.get_by_label("Other fields").fill('{"ignore_eos": true}')
    say(page, recording.cue("<think>\nLet me think this over"))
    expect(page.locator("[aria-busy=true] .reasoning .text")).to_contain_text("think this over")
    page.keyboard.press("Escape")
    expect(page.get_by_role("article", name="Model")).to_contain_text(re.compile("over.*Stopped"))


def test_each_verdict_shows_with_its_reason(page, recording):
    unreadable = {"properties": {"city": {"pattern": "(a"}}}
    tools = [WEATHER, {"type": "function", "function": {"name": "odd", "parameters": unreadable}}]
    whole = call(city="Oslo")
    outputs = {
        "Broken.*left the syntax.*@": ([whole.replace('"Oslo"', "@")], {}),
        "Valid.*Dropped.*allows one call": ([whole * 2], {"parallel_tool_calls": False}),
        "Unchecked.*cannot be read": ([call("odd", city="Oslo")], {}),
        "Not read as a call.*Cut off.*limit of 7 tokens": ([whole], {"max_tokens": 7}),
    }
    for shown, (turns, options) in outputs.items():
        cue = recording.cue(*turns)
        record = recorded(recording, {"messages": [user(cue)], "tools": tools, **options})
        page.goto(f"{recording.url}/console#/requests/{record['id']}")
        expect(page.get_by_label("Output")).to_contain_text(re.compile(shown, re.S))
    page.get_by_label("Show").select_option("Bad calls")
    expect(page.locator("a.request[aria-current]")).to_contain_text("Bad call")


def test_what_was_left_out_or_written_again_shows(page, hermes):
    cue = hermes.cue(f"Like so:\n```sh\nls\n{call('rm_all')}", call(city="Oslo"))
    page.goto(f"{hermes.url}/console#/playground")
    paste(page, {"messages": [user(cue)], "tools": [WEATHER], "max_token": 5})
    press(page, "Let the model answer")
    reply = page.get_by_role("article", name="Model")
    expect(reply).to_contain_text(re.compile("Ignored max_token.*written again", re.S))
    expect(reply.locator(".call")).to_have_text([re.compile("get_weather.*Valid")])
    expect(page.get_by_label("Result of get_weather")).to_be_visible()
    page.get_by_role("link", name="Explain").click()
    expect(page.get_by_label("Output")).to_contain_text(
        re.compile("Written again.*given up.*rm_all", re.S)
    )
    expect(page.get_by_role("region", name="Adapted or left out")).to_contain_text("max_token")
    page.get_by_label("Show").select_option("Adapted or left out")
    expect(page.locator("a.request")).to_contain_text("Written again")
