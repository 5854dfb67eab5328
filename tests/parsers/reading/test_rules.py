"""Rules that the cases show for one family or not at all."""

import json

import pytest

from tests.parsers.families import VARIED_BUILT_IN
from tests.parsers.helpers import events_of, summary
from toolwire.parsers import (
    Arguments,
    Call,
    CallStart,
    Parser,
    fold,
    format_names,
    load_format,
    parse,
    write_calls,
)
from toolwire.parsers.formats.patterns import write_pattern

TOOLS = [{"name": "save", "parameters": {"properties": {"text": {"type": "string"}}}}]
CALL = Call("save", '{"text": "one two"}')
SAVED = {"name": "save", "arguments": {"text": "one two"}}
every_family = pytest.mark.parametrize("name", VARIED_BUILT_IN)


def read(name, text, **options):
    return summary(fold(events_of(load_format(name), text, TOOLS, **options)))


@every_family
def test_a_string_streams_before_it_ends(name):
    format = load_format(name)
    events = Parser(format, TOOLS).feed(write_calls(format, [CALL]).partition(" two")[0])
    assert "".join(e.text for e in events if isinstance(e, Arguments)) == '{"text": "one'


@every_family
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_fenced_call_is_text(name, newline):
    text = f"Like this: ```xml\n{write_calls(load_format(name), [CALL])}\n```"
    text = text.replace("\n", newline)
    assert read(name, text) == {"content": text, "reasoning": None, "tool_calls": []}


@every_family
def test_windows_line_ends_between_markers(name):
    text = write_calls(load_format(name), [CALL, CALL]).replace("\n", "\r\n")
    assert read(name, text) == {"content": None, "reasoning": None, "tool_calls": [SAVED, SAVED]}


@every_family
@pytest.mark.parametrize(
    ("thought", "answer"),
    [("The `CLOSER` tag.", "Yes."), ("Use `a`", "`a` it is."), ("```\na\n```", "```\na\n```")],
)
def test_only_inline_code_quotes_the_end_of_reasoning(name, thought, answer):
    closer = write_pattern(load_format(name).reasoning[0].close)
    thought = thought.replace("CLOSER", closer)
    got = read(name, thought + closer + answer, in_reasoning=True)
    assert (got["reasoning"], got["content"]) == (thought, answer)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("mistral", "[TOOL_CALLS]save[ARGS]"),
        ("harmony", "<|channel|>commentary to=functions.save<|message|>"),
        ("harmony", "<|channel|>commentary to=functions.save<|message|><|call|>"),
        ("deepseek-v31", "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>save<｜tool▁call▁end｜>"),
        (
            "deepseek-v3",
            "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>save<｜tool▁call▁end｜>",
        ),
        ("gemma", "<|tool_call>call:save<tool_call|>"),
    ],
)
def test_absent_arguments_are_empty(name, text):
    calls = [{"name": "save", "arguments": {}}]
    assert read(name, text) == {"content": None, "reasoning": None, "tool_calls": calls}


HEADERS = [
    "<|channel|>commentary to=functions.save <|constrain|>json",
    " to=functions.save<|channel|>commentary json",
    "<|channel|>analysis to=functions.save to=functions.save yaml",
    " to=functions.save<|channel|>commentary yaml",
]


@pytest.mark.parametrize("first", HEADERS)
@pytest.mark.parametrize("second", HEADERS)
def test_harmony_messages_follow_a_call_with_any_header(first, second):
    body = f"<|message|>{json.dumps(SAVED['arguments'])}<|call|><|start|>assistant"
    text = f"{first}{body}{second}{body}<|channel|>analysis<|message|>Done."
    assert read("harmony", text) == {
        "content": None,
        "reasoning": "Done.",
        "tool_calls": [SAVED, SAVED],
    }


@pytest.mark.parametrize("quote", ['"', "'", ""])
def test_minimax_names_take_any_quotes(quote):
    text = write_calls(load_format("minimax"), [CALL]).replace('"', quote)
    assert read("minimax", text)["tool_calls"] == [SAVED]


@pytest.mark.parametrize("name", ["qwen-xml", "seed-oss", "glm", "kimi-k3"])
def test_quotes_come_off_a_key_only_to_make_it_a_declared_one(name):
    written = Call("save", json.dumps({'"text"': "1", "'other'": "x"}))
    [call] = read(name, write_calls(load_format(name), [written]))["tool_calls"]
    assert call["arguments"] == {"text": "1", "'other'": "x"}


@every_family
def test_reasoning_markers_count_until_the_answer_begins(name):
    block = load_format(name).reasoning[0]
    opener, closer = write_pattern(block.open), write_pattern(block.close)
    text = f"{closer}\n{opener}One {closer}\n{closer}{opener}two.{closer}\nYes."
    assert read(name, text) == {"content": "Yes.", "reasoning": "One two.", "tool_calls": []}
    text = f"{opener}Hm.{closer}{closer}{write_calls(load_format(name), [CALL])}{closer}"
    assert read(name, text) == {"content": None, "reasoning": "Hm.", "tool_calls": [SAVED]}


def test_reasoning_markers_in_the_answer_are_text():
    text = "Use <think> and </think>."
    assert read("hermes", text)["content"] == text


@every_family
@pytest.mark.parametrize("tool", ["files/read", "Final Answer", "a b/c d", "-a.1"])
def test_a_declared_name_comes_back_as_it_is(name, tool):
    format = load_format(name)
    tools = [{"name": other} for other in (tool, "files", "Final", "a b", "Final Answers")]
    text = write_calls(format, [Call(tool, "{}"), Call("files", "{}")])
    for pieces in [text], text:
        reply = fold(events_of(format, pieces, tools))
        assert ([call.name for call in reply.calls], reply.content) == ([tool, "files"], None)


@pytest.mark.parametrize("name", ["qwen-xml", "seed-oss", "glm", "minimax"])
@pytest.mark.parametrize(
    ("schema", "text", "value"),
    [
        ({"anyOf": [{"not": {}}, {"type": "string"}]}, "[1]", "[1]"),
        ({"anyOf": [False, {"anyOf": [{"not": {}}, {"type": "integer"}]}]}, "3", 3),
        ({"anyOf": [True, {"type": "string"}]}, "3", 3),
        ({"type": "object"}, "{'a': (1, None), 'b': True}", {"a": [1, None], "b": True}),
        ({"type": "array"}, "('a',)", ["a"]),
        ({"type": "array"}, "[f(1)]", "[f(1)]"),
        ({"type": "integer"}, "-60.00", -60),
        ({"type": ["integer", "string"]}, "6e1", 60),
        ({"type": "integer"}, "60.5", "60.5"),
        ({"type": "integer"}, "060", "060"),
        ({"type": "number"}, "60.0", 60.0),
        ({"type": "array", "items": {"type": "integer"}}, "[1.0]", [1.0]),
        ({"type": ["integer", "string"]}, "+1", "+1"),
    ],
)
def test_a_tagged_value_takes_its_type_from_the_schema(name, schema, text, value):
    format, tools = load_format(name), [{"name": "f", "parameters": {"properties": {"x": schema}}}]
    output = write_calls(format, [Call("f", json.dumps({"x": text}))])
    for pieces in [output], output:
        assert fold(events_of(format, pieces, tools)).calls[0].arguments == json.dumps({"x": value})


@pytest.mark.parametrize("text", ["['a']", '["\\d"]'])
def test_only_strict_json_displaces_a_string(text):
    tools = [{"name": "f", "parameters": {"properties": {"x": {"type": ["array", "string"]}}}}]
    output = write_calls(load_format("glm"), [Call("f", json.dumps({"x": text}))])
    assert parse(output, load_format("glm"), tools).calls[0].arguments == json.dumps({"x": text})


@pytest.mark.parametrize(
    "name", [name for name in format_names() if load_format(name).dialects[0].values == "tags"]
)
def test_the_last_closing_tag_may_be_missing_only_if_the_model_stops(name):
    format = load_format(name)
    form = format.dialects[0].parameters[0]
    closer = form.closer.written.replace("{key}", "text")
    text = write_calls(format, [CALL]).replace(closer + form.spacing, "")
    assert read(name, text + "\n") == {"content": None, "reasoning": None, "tool_calls": [SAVED]}
    assert read(name, text, cut=True)["tool_calls"] == []
    assert read(name, text + " And more.")["tool_calls"] == []


@pytest.mark.parametrize("name", ["hermes", "mistral", "lfm2"])
@pytest.mark.parametrize("written", [r"v\d+\.", r"C:\users\xy", r"\u12"])
def test_a_backslash_that_begins_no_escape_is_kept(name, written):
    text = write_calls(load_format(name), [CALL]).replace("one two", written)
    assert read(name, text)["tool_calls"] == [{"name": "save", "arguments": {"text": written}}]


@pytest.mark.parametrize(("tool", "calls"), [("save", 1), ("other", 0)])
def test_json_between_qwen_xml_markers_needs_a_declared_name(tool, calls):
    text = f'<tool_call>\n{{"name": "{tool}"}}\n</tool_call>'
    assert read("qwen-xml", text)["tool_calls"] == [{"name": "save", "arguments": {}}] * calls


def test_a_declared_gemma_key_may_hold_punctuation_at_any_depth():
    inner = {"properties": {"a": {}, "a:b": {}, "c[0]": {}}}
    tools = [{"name": "f", "parameters": {"properties": {"x": {"items": inner}}}}]
    text = "<|tool_call>call:f{x:[{a:1,a:b:2,c[0]=3}]}<tool_call|>"
    [call] = fold(events_of(load_format("gemma"), text, tools)).calls
    assert json.loads(call.arguments) == {"x": [{"a": 1, "a:b": 2, "c[0]": 3}]}


@pytest.mark.parametrize(
    ("before", "in_code"), [("```py\n", True), ("A ` mark ", True), ("`a`\n", False)]
)
def test_a_call_says_whether_code_was_left_open_before_it(before, in_code):
    format = load_format("hermes")
    events = events_of(format, before + write_calls(format, [CALL]) * 2, TOOLS)
    assert [e.in_code for e in events if isinstance(e, CallStart)] == [in_code] * 2
