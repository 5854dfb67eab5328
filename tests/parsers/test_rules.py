"""Rules that the cases show for one family or not at all."""

import json

import pytest

from tests.parsers.helpers import events_of, summary
from toolwire.parsers import Arguments, Call, Parser, fold, format_names, load_format, write_calls
from toolwire.parsers.patterns import write_pattern

TOOLS = [{"name": "save", "parameters": {"properties": {"text": {"type": "string"}}}}]
CALL = Call("save", '{"text": "one two"}')
SAVED = {"name": "save", "arguments": {"text": "one two"}}
every_family = pytest.mark.parametrize("name", format_names())


def read(name, text, **options):
    return summary(fold(events_of(load_format(name), text, TOOLS, **options)))


@every_family
def test_a_string_streams_before_it_ends(name):
    format = load_format(name)
    events = Parser(format, TOOLS).feed(write_calls(format, [CALL]).partition(" two")[0])
    assert "".join(e.text for e in events if isinstance(e, Arguments)) == '{"text": "one'


# Harmony's headers are control tokens, which end a fence.
@pytest.mark.parametrize("name", sorted({*format_names()} - {"harmony"}))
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
