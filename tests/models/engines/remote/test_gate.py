"""In front of `vllm serve --reasoning-parser qwen3` without `--enable-scale-out`.

A script that its grammar forbids fails in vLLM, with a 500. The front end's own check gives 422.
"""

import json

import pytest

from tests.kit.client import tool
from tests.kit.standins import vendor_templates
from tests.models.engines.remote.kit import (
    COMPLETIONS,
    Relay,
    events,
    in_front_of,
    say,
    without_scale_out,
)
from tests.server.dialects.kit import call
from tests.server.dialects.responses.kit import custom

CLOCK = [tool("clock", zone="string")]
GOOD, THOUGHT = call("clock", zone="UTC"), "<think>\nHm.\n</think>\n\n"
DIGITS = {"structured_outputs": {"grammar": "root ::= [0-9]+"}}
NO_THINKING = {"chat_template_kwargs": {"enable_thinking": False}}


@pytest.fixture(scope="module")
def relay(on_remote):
    with Relay(on_remote.vllm, without_scale_out) as started:
        yield started


def front(relay, tmp_path_factory, template):
    path = tmp_path_factory.mktemp("template") / "chat.jinja"
    path.write_text(template)
    return in_front_of(relay.vllm, relay.url, "--chat-template", str(path))


@pytest.fixture(scope="module")
def may_reason(relay):
    with in_front_of(relay.vllm, relay.url) as server:
        yield server


@pytest.fixture(scope="module")
def reasons(relay, tmp_path_factory):
    opening = "{{ '<think>\\n' if add_generation_prompt }}"
    with front(relay, tmp_path_factory, vendor_templates()["qwen3"] + opening) as server:
        yield server


@pytest.fixture(scope="module")
def cannot_reason(relay, tmp_path_factory):
    with front(relay, tmp_path_factory, vendor_templates()["qwen2_5"]) as server:
        yield server


@pytest.mark.parametrize(
    ("model", "before", "fields"),
    [
        ("may_reason", THOUGHT, {}),
        ("may_reason", "", {}),
        ("may_reason", "", NO_THINKING),
        ("reasons", THOUGHT.removeprefix("<think>\n"), {}),
        ("cannot_reason", "", {}),
    ],
    ids=["opens", "does-not-open", "turned-off", "opened", "cannot"],
)
def test_the_server_holds_what_follows_reasoning(on_remote, request, model, before, fields):
    server = request.getfixturevalue(model)
    reply = say(server, before + GOOD, tools=CLOCK, tool_choice="required", **fields)
    assert [made["name"] for made in reply.calls] == ["clock"]
    assert reply.reasoning == ("Hm." if before else "")
    assert say(server, before + "12", stream=True, **DIGITS, **fields).content == "12"
    for script, asked in [
        (call("rm_all"), {"tools": CLOCK}),
        (call("clock", zone=1), {"tools": CLOCK}),
        ("Prose.", {"tools": CLOCK, "tool_choice": "required"}),
        ("Prose.", {"response_format": {"type": "json_object"}}),
        ("Prose.", DIGITS),
    ]:
        assert say(server, before + script, **asked, **fields).status == 500, (script, asked)


def test_an_earlier_turns_reasoning_changes_nothing(may_reason):
    messages = [
        {"role": "user", "content": "Go."},
        {"role": "assistant", "reasoning": "Ask.", "tool_calls": [{"function": {"name": "clock"}}]},
        {"role": "tool", "content": may_reason.cue(THOUGHT + "12", THOUGHT + "Prose.")},
    ]
    assert may_reason.chat(messages=messages, **DIGITS).content == "12"
    assert may_reason.chat(messages=messages, **DIGITS).status == 500


def test_a_custom_tools_call_passes_however_the_tokens_are_grouped(may_reason):
    cue = may_reason.cue(THOUGHT + call("apply_patch", input="12"), per_step=500)
    body = {"input": cue, "tools": [custom(r"\d+", "regex")]}
    assert json.load(may_reason.send("POST", "/v1/responses", body))["output"][-1]["input"] == "12"


def test_what_escapes_the_grammar_is_no_success(may_reason):
    for asked in DIGITS, {"tools": CLOCK, "tool_choice": "required"}:
        assert say(may_reason, "<think>\nNo end", **asked).status == 422


def test_the_reply_says_what_was_given_up(may_reason, cannot_reason):
    def departures(server, **fields):
        body = {"messages": [{"role": "user", "content": server.cue(GOOD)}], "tools": CLOCK}
        headers = server.send("POST", "/v1/chat/completions", body | fields).headers
        return headers["x-toolwire-weakened"], headers["x-toolwire-changed"]

    assert departures(may_reason) == departures(cannot_reason) == ("grammar", None)
    assert departures(may_reason, **NO_THINKING) == (None, None)
    assert departures(cannot_reason, tool_choice="required") == (None, "prompt")


@pytest.mark.parametrize("model", ["may_reason", "cannot_reason"])
def test_the_prompt_stays_as_it_is_where_a_call_is_optional(on_remote, request, model):
    server = request.getfixturevalue(model)
    cue = server.cue("I will.\n" + call("apply_patch", input="12"), record=True)
    body = {"input": cue, "tools": [custom(r"\d+", "regex")]}
    reply = json.load(server.send("POST", "/v1/responses", body))
    assert reply["output"][-1]["input"] == "12"
    assert len(server.recorded_prompt(cue)) == reply["usage"]["input_tokens"]


def test_a_tag_for_the_whole_output_is_enforced_or_refused(may_reason, reasons):
    tag = {"type": "structural_tag", "format": {"type": "const_string", "value": "yes"}}
    assert say(may_reason, "yes", response_format=tag).content == "yes"
    assert say(may_reason, "no", response_format=tag).status == 500
    refused = say(reasons, "yes", response_format=tag, stream=True)
    assert refused.status == 400 and "--enable-scale-out" in refused.error["message"]


def test_a_server_without_grammars_gets_only_what_can_be_checked(on_remote):
    def refusing(path, body):
        if path == COMPLETIONS and "structured_outputs" in body:
            return 200, events({"error": {"code": 400}})
        return without_scale_out(path, body)

    with Relay(on_remote.vllm, refusing) as relay, in_front_of(relay.vllm, relay.url) as server:
        assert say(server, GOOD, tools=CLOCK).calls
        assert say(server, call("clock", zone=1), tools=CLOCK).status == 422
        assert say(server, "no", structured_outputs={"regex": "yes"}).status == 422
        assert say(server, "12", stream=True, **DIGITS).status == 400
        body = {"input": "Hi", "tools": [custom(r"\d+", "regex")], "stream": True}
        assert server.send("POST", "/v1/responses", body).status == 400
