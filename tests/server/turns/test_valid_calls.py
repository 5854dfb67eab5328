"""Grammars and final checks. The scripted model ignores masks, so a refused script is an error."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.kit.client import tool
from tests.kit.engines import also_on_vllm

GREP, CLOCK = tool("grep", path="string", limit="integer"), tool("clock")
GOOD = {"path": ".", "limit": 3}
ANSWER = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
FORMAT = {"type": "json_schema", "json_schema": {"name": "answer", "schema": ANSWER}}


def call(name, arguments):
    return f"<tool_call>\n{json.dumps({'name': name, 'arguments': arguments})}\n</tool_call>"


def ask(server, output, **body):
    messages = [{"role": "user", "content": server.cue(output)}]
    return server.chat(**{"messages": messages, "tools": [GREP, CLOCK]} | body)


def with_schema(parameters, **more):
    return [{"type": "function", "function": {"name": "act", "parameters": parameters, **more}}]


def named(name):
    return {"type": "function", "function": {"name": name}}


def allowed(mode, name):
    return {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": [named(name)]}}


@pytest.mark.parametrize(
    ("body", "admitted", "blocked"),
    [
        ({}, call("grep", GOOD), call("delete", GOOD)),
        ({}, call("grep", {"limit": 3, "path": "</tool_call>"}), call("grep", {"path": "."})),
        ({}, "A <tool_call> tag opens a call.", call("grep", GOOD | {"limit": "3"})),
        ({"tool_choice": "required"}, f"<think>\nSo.\n</think>\n\n{call('clock', {})}", "No."),
        ({"tool_choice": named("clock")}, call("clock", {}), call("grep", GOOD)),
        ({"tool_choice": allowed("auto", "clock")}, "No.", call("grep", GOOD)),
        ({"tool_choice": allowed("required", "clock")}, call("clock", {}), "No."),
        ({"parallel_tool_calls": False}, call("clock", {}), "\n".join([call("clock", {})] * 2)),
        ({"response_format": FORMAT}, call("grep", GOOD), "Brest"),
        ({"response_format": FORMAT, "tools": None}, '{"city": "Brest"}', '{"town": "Brest"}'),
        ({"response_format": {"type": "json_object"}}, '{"any": [1, {}]}', "[1]"),
        ({"structured_outputs": {"json": json.dumps(ANSWER)}}, '{"city": ""}', "{}"),
        ({"structured_outputs": {"choice": ["yes", 'n"o']}}, 'n"o', "maybe"),
        ({"structured_outputs": {"regex": r"\d{3}"}, "tools": None}, "123", "12x"),
        ({"structured_outputs": {"grammar": 'root ::= "a"+'}}, "aaa", "b"),
        ({"structured_outputs": {"grammar": 'start: "a" "b"'}}, "ab", "ba"),
    ],
)
@also_on_vllm
def test_the_grammar_admits_what_was_asked_for_and_nothing_else(hermes, body, admitted, blocked):
    assert ask(hermes, admitted, **body).error is None
    refused = ask(hermes, blocked, **body)
    assert (refused.error["code"], refused.finish) == ("engine_error", None)


def test_a_marker_inside_a_formatted_answer_is_no_call(hermes):
    answer = json.dumps({"city": '<tool_call>{"name": "clock"}</tool_call>'})
    reply = ask(hermes, answer, response_format=FORMAT)
    assert (reply.content, reply.calls) == (answer, [])


UNIQUE = {"type": "object", "properties": {"ids": {"type": "array", "uniqueItems": True}}}


@pytest.mark.parametrize("stream", [False, True])
@also_on_vllm
def test_a_strict_call_that_breaks_its_schema_is_an_error(hermes, stream):
    tools = with_schema(UNIQUE, strict=True)
    assert ask(hermes, call("act", {"ids": [1, 2]}), tools=tools, stream=stream).error is None
    reply = ask(hermes, call("act", {"ids": [1, 1]}), tools=tools, stream=stream)
    assert (reply.error["code"], reply.finish) == ("invalid_tool_call", None)
    assert "$.ids" in reply.error["message"]
    assert not any(c["arguments"].endswith("}") for c in reply.calls)


def test_other_calls_are_delivered_and_counted(hermes):
    def counts():
        outcomes = "valid", "invalid", "cut"
        return [hermes.metric("toolwire_tool_calls_total", outcome=o) for o in outcomes]

    before, tools = counts(), with_schema(UNIQUE)
    both = f"{call('act', {'ids': [1, 1]})}\n{call('act', {'ids': [1]})}"
    assert len(ask(hermes, both, tools=tools).calls) == 2
    assert (
        ask(hermes, call("act", {"ids": list(range(99))}), tools=tools, max_tokens=30).calls == []
    )
    assert counts() == [count + 1 for count in before]


def nested(depth):
    schema = {"type": "string"}
    for _ in range(depth):
        schema = {"type": "array", "items": schema}
    return schema


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (nested(150), "deeper"),
        ({"description": "x" * 2**21}, "larger"),
    ],
    ids=["deep", "large"],
)
def test_a_schema_past_the_limits_is_refused(hermes, value, cause):
    reply = ask(hermes, "Fine.", tools=with_schema({"type": "object", "properties": {"a": value}}))
    assert reply.status == 400
    assert cause in reply.error["message"]


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"a": {"$ref": "#/$defs/Missing"}}},
        {"properties": {"a": {"type": "text"}}},
        {"required": [3]},
        {"$ref": "#"},
    ],
)
def test_a_malformed_schema_fails_only_where_it_must_be_enforced(hermes, schema):
    assert ask(hermes, call("act", {"a": "x"}), tools=with_schema(schema)).finish == "tool_calls"
    forced = ask(hermes, "", tools=with_schema(schema), tool_choice="required", stream=True)
    strict = ask(hermes, "", tools=with_schema(schema, strict=True))
    for reply in forced, strict:
        assert reply.status == 400
        assert "'act'" in reply.error["message"]


@pytest.mark.parametrize("given", [{"regex": "(unclosed"}, {"grammar": "root ::= missing"}])
@also_on_vllm
def test_a_broken_grammar_is_refused(hermes, given):
    assert ask(hermes, "", structured_outputs=given).status == 400


def test_a_remote_reference_is_never_fetched(hermes):
    fetched = []

    class Spy(BaseHTTPRequestHandler):
        def do_GET(self):
            fetched.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Spy) as spy:
        threading.Thread(target=spy.serve_forever, daemon=True).start()
        schema = {"properties": {"a": {"$ref": f"http://127.0.0.1:{spy.server_port}/a.json"}}}
        assert ask(hermes, call("act", {"a": 1}), tools=with_schema(schema)).finish == "tool_calls"
        assert ask(hermes, "", tools=with_schema(schema, strict=True)).status == 400
        spy.shutdown()
    assert fetched == []


@also_on_vllm
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("thought", ["", "<think>\nHm.\n</think>\n\n"])
@pytest.mark.parametrize("form", [{"choice": [" yes\n", "no"]}, {"regex": " yes\\s"}])
def test_an_answer_keeps_the_whitespace_that_its_form_asks_for(hermes, form, thought, stream):
    reply = ask(hermes, f"{thought} yes\n", structured_outputs=form, tools=None, stream=stream)
    assert (reply.content, reply.finish) == (" yes\n", "stop")


@pytest.mark.parametrize("body", [{"tool_choice": "required"}, {"response_format": FORMAT}])
def test_a_grammar_offers_no_reasoning_that_was_switched_off(hermes, body):
    output = f"<think>\nHm.\n</think>\n\n{call('clock', {})}"
    assert ask(hermes, output, **body).error is None
    assert ask(hermes, output, **body, enable_thinking=False).error["code"] == "engine_error"


def test_the_engine_takes_one_of_50_000_labels_without_compiling_them(on_vllm):
    """xgrammar would need minutes."""

    def answer(said):
        choice = {"choice": [f"label {n}" for n in range(50_000)]}
        messages = [{"role": "user", "content": on_vllm.cue(said)}]
        return on_vllm.chat(messages=messages, structured_outputs=choice)

    assert answer("label 49999").content == "label 49999"
    assert answer("label 50000").error["code"] == "engine_error"


def test_a_whole_reply_is_the_streamed_one(on_vllm):
    """Its call is read many tokens at a time."""
    tools = [tool(f"note_{n}", text="string") for n in range(10)]
    written = json.dumps({"name": "note_7", "arguments": {"text": "word " * 100}})
    said = f"<think>\nNote it.\n</think>\n\nSure.\n<tool_call>\n{written}\n</tool_call>"
    body = {"messages": [{"role": "user", "content": on_vllm.cue(said)}], "tools": tools}
    whole, streamed = (on_vllm.chat(stream=stream, **body) for stream in (False, True))
    assert whole.calls[0]["arguments"] == streamed.calls[0]["arguments"]
    assert (whole.content, whole.reasoning) == (streamed.content, streamed.reasoning)
    assert whole.usage["total_tokens"] == streamed.usage["total_tokens"]
