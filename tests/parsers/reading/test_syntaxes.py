"""The keys for syntaxes beyond JSON and plain tags."""

import json

import pytest

from tests.parsers.families import EXAMPLES, FORMATS
from tests.parsers.helpers import events_of, summary
from toolwire.parsers import Call, build_format, fold, load_format, parse, write_calls
from toolwire.parsers.formats.suffixes import fit_to_tokens

PROPERTIES = {"path": {"type": "string"}, "text": {"type": "string"}, "n": {"type": "integer"}}
TOOLS = [{"name": "save", "parameters": {"properties": PROPERTIES}}, {"name": "allow"}]


def read(format, text, tools=TOOLS, **options):
    format = FORMATS.get(format, format) if isinstance(format, str) else format
    whole, by_letter = (events_of(format, pieces, tools, **options) for pieces in ([text], text))
    assert whole == by_letter
    return summary(fold(whole))


@pytest.mark.parametrize(
    ("name", "text", "arguments"),
    [
        ("lines", "<call>save\npath: 007\nn: 7\n</call>", {"path": "007", "n": 7}),
        ("lines", "<call>save\r\npath: a\r\nn: 7\r\n</call>", {"path": "a", "n": 7}),
        ("lines", "<call>save\nn: 7</call>", {"n": 7}),
        ("lines", "<call>save\npath: \ntext: a: b\n</call>", {"path": "", "text": "a: b"}),
        (
            "lines",
            "<call>save\npath: a\ntext: Hi,\n\nNote: x\npath: b\n n: 1\n\nn: 2\n</call>",
            {"path": "a", "text": "Hi,\n\nNote: x\npath: b\n n: 1\n", "n": 2},
        ),
        ("lines", "<call>save\nn: 7\nother: [1]\n</call>", {"n": 7, "other": [1]}),
        ("listed", '[run save]\n  - path = "\\nDONE"\n  - n = 7\nDONE', {"path": "\nDONE", "n": 7}),
        ("listed", "[run save]\n  - path = a\nDONEGAL\nDONE", {"path": "a\nDONEGAL"}),
        ("headings", "<|call|>save\n#### text\n#### Intro\nx\n<|end|>", {"text": "#### Intro\nx"}),
        ("unclosed", "<|call|>save<|args|><|key|>n<|value|>7\n", {"n": 7}),
        ("attributes", '<use:save path="a &quot;b&quot;" n="7"/>', {"path": 'a "b"', "n": 7}),
        (
            "named-tags",
            "<tools><save><text><b>a</b><i>b</i></text><n>7</n></save></tools>",
            {"text": "<b>a</b><i>b</i>", "n": 7},
        ),
        ("named-json", '<uses><save>{"n": 7}</save></uses>', {"n": 7}),
        ("typed", "<f>save\n<arg><k>x</k><t>str</t><v>7</v></arg></f>", {"x": "7"}),
        ("sorted", '<act>{"input": {"n": 7}, "n": 1, "tool": "save"}</act id=a1>', {"n": 7}),
        ("prompted", 'save\n{"n": 7}', {"n": 7}),
        ("name-last", '{use}{"n": 7} {tool}save{/use}', {"n": 7}),
        (
            "minicpm5",
            '<function name="save"><param name="text"><![CDATA[a]]>b]]]]><![CDATA[>]]></param>'
            "</function>",
            {"text": "a]]>b]]>"},
        ),
    ],
)
def test_a_call_is_read_and_never_whole_if_cut_inside(name, text, arguments):
    calls = [{"name": "save", "arguments": arguments}]
    assert read(name, text) == {"content": None, "reasoning": None, "tool_calls": calls}
    for end in range(len(text) + 1):
        got = summary(parse(text[:end], FORMATS[name], TOOLS, cut=True))["tool_calls"]
        assert got in ([], calls), text[:end]


def test_a_key_that_repeats_is_text_only_in_a_free_string():
    tools = [{"name": "f", "parameters": {"properties": {"n": {}, "unit": {"enum": ["m"]}}}}]
    [call] = read("lines", "<call>f\nn: 1\nunit: m\nn: 2\n</call>", tools)["tool_calls"]
    assert call["arguments"] == {"n": 2, "unit": "m"}


def test_a_call_without_a_closer_is_whole_only_once_something_ends_it():
    call = "<|call|>save<|args|><|key|>path<|value|>a"
    assert read("unclosed", call, cut=True)["tool_calls"] == []
    assert len(read("unclosed", call * 2, cut=True)["tool_calls"]) == 1
    assert len(read("unclosed", call * 2)["tool_calls"]) == 2


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("lines", "Use <call>save with path: a\n</call>"),
        ("unclosed", "```\n<|call|>save<|args|><|key|>path<|value|>a\n```"),
        ("prompted", "save the whales"),
        ("prompted", ">>> print({})"),
    ],
)
def test_what_only_resembles_a_call_is_text(name, text):
    assert read(name, text) == {"content": text, "reasoning": None, "tool_calls": []}


def test_copies_of_the_name_have_to_agree():
    format = build_format({"version": 1, "name": "x", "call": "@{name}|{name}|{arguments}"})
    assert read(format, "@save|allow|{}")["tool_calls"] == []
    assert read(format, "@save|save|{}")["tool_calls"] == [{"name": "save", "arguments": {}}]


def test_an_id_may_follow_the_arguments():
    text = write_calls(EXAMPLES["sorted"], [Call("save", "{}", "k3Vd81Qpz")])
    assert text == '<act>{"input": {}, "kind": "tool", "n": 1, "tool": "save"}</act id=k3Vd81Qpz>'
    assert parse(text, EXAMPLES["sorted"]).calls[0].id == "k3Vd81Qpz"


def test_the_prompt_may_hold_the_opener_of_a_call_or_of_text():
    allow = {"name": "allow", "arguments": {}}
    got = read("prompted", "all\nOn it.>>>allow\n{}>>>all\n Done.")
    assert (got["content"], got["tool_calls"]) == ("On it.Done.", [allow])
    assert read("prompted", "allow\n{}>>>allow\n{}")["tool_calls"] == [allow, allow]
    assert read("prompted", "all\nallow\n{}")["content"] == "allow\n{}"


def test_reasoning_may_have_only_a_closer_and_an_answer_one_side():
    keys = {"call": "@{object}", "reasoning": "{text}[FINAL]", "answer": "{text}[END]"}
    format = build_format({"version": 1, "name": "x", **keys})
    assert format.starts_in_reasoning and not load_format("hermes").starts_in_reasoning
    got = read(format, "Hm.\n[FINAL]\nYes.\n[END]", in_reasoning=True)
    assert (got["reasoning"], got["content"]) == ("Hm.", "Yes.")


def test_elements_take_their_types_through_references_and_unions():
    node = {"properties": {"id": {"type": "string"}, "kids": {"$ref": "#/$defs/nodes"}}}
    nodes = {"anyOf": [{"type": "array", "items": node}, {"type": "null"}]}
    tools = [{"name": "f", "parameters": node | {"$defs": {"nodes": nodes}}}]
    inner = "<kids><item><id>1</id><kids></kids></item><item><kids>null</kids></item></kids>"
    text = f'<tool_call><invoke name="f">{inner}</invoke></tool_call>'.replace(
        "<", "]<]minimax[>[<"
    )
    [call] = read("minimax-m3", text, tools)["tool_calls"]
    assert call["arguments"] == {"kids": [{"id": "1", "kids": []}, {"kids": None}]}


@pytest.mark.parametrize("depth", [100, 5000])
def test_elements_nested_past_the_limit_are_refused_cleanly(depth):
    format, tag = load_format("minimax-m3"), "]<]minimax[>[<%sitem>"
    nested = (tag % "") * (depth - 2) + "7" + (tag % "/") * (depth - 2)
    text = write_calls(format, [Call("f", '{"deep": 7}')]).replace("7", nested)
    reply = parse(text, format)
    lists = json.loads("[" * 98 + "7" + "]" * 98)
    wanted = ([{"deep": lists}], None) if depth == 100 else ([], text)
    assert ([json.loads(call.arguments) for call in reply.calls], reply.content) == wanted


def test_tags_take_the_suffix_that_the_tokens_have():
    format = fit_to_tokens(load_format("hy4"), ["<pad>", "<tool_calls:ab12>"])
    text = (
        "<think>Hm.</think><tool_calls><tool_call>save<arg_key>n</arg_key><arg_value>7</arg_value>"
    )
    got = read(format, f"{text}</tool_call></tool_calls>".replace(">", ":ab12>"))
    assert (got["reasoning"], got["tool_calls"]) == (
        "Hm.",
        [{"name": "save", "arguments": {"n": 7}}],
    )
    assert fit_to_tokens(load_format("hy4"), ["<tool_calls>"]) == load_format("hy4")
    assert fit_to_tokens(load_format("glm"), ["<tool_call:ab12>"]) == load_format("glm")


def test_a_closer_may_repeat_a_very_long_key():
    format, key = load_format("minimax-m3"), "k" * 100_000
    text = write_calls(format, [Call("allow", json.dumps({key: "a", key[:40]: "b"}))])
    [call] = parse(text, format, TOOLS).calls
    assert json.loads(call.arguments) == {key: "a", key[:40]: "b"}
