"""Text that began like a call and broke is reported, and nothing else is."""

import pytest

from tests.kit import cases
from toolwire.parsers import Parser, load_format

TOOLS = [{"name": "dim"}]


def faults(family, text, tools=TOOLS, cut=False):
    found = []
    for pieces in [text], text:
        parser = Parser(load_format(family), tools)
        for piece in pieces:
            parser.feed(piece)
        parser.finish(cut)
        found.append(parser.faults)
    assert found[0] == found[1]
    return found[0]


@pytest.mark.parametrize(
    ("family", "marked", "reason"),
    [
        ("hermes", 'Hi ▶<tool_call>{"name": "dim", "arguments": {"a": 1 ✗"b"}}', "',' or '}'"),
        ("hermes", '▶<tool_call>{"name": "dim", "arguments": {"a": ✗True}}', "expected a value"),
        ("hermes", "▶<tool_call>{✗'name': 'dim'}</tool_call>", "a key in double quotes"),
        ("hermes", '▶<tool_call>{"tool": "dim"✗}</tool_call>', 'the key "name"'),
        ("hermes", "▶<tool_call>\n✗<function=dim>", "expected '{'"),
        ("hermes", '▶<tool_call>{"name": "dim", "arguments": {"a": "b✗', "ends before the quote"),
        ("granite", '<|tool_call|>[{"name": "dim"}, ▶{"name" ✗"dim"}]', "expected ':'"),
        ("qwen-xml", "▶<tool_call>\n<function=dim>\n✗<input=a>", "'<parameter=' or '</function>'"),
        ("qwen-xml", "▶<tool_call>\n<function=dim>\n<parameter=a>\n1✗", "'</parameter>'"),
        ("pythonic", "▶[dim(a=1 ✗+ 2)]", "',' or ')'"),
    ],
)
def test_a_fault_has_its_place_and_reason(family, marked, reason):
    (fault,) = faults(family, marked.replace("▶", "").replace("✗", ""))
    assert (fault.start, fault.offset) == (marked.index("▶"), marked.index("✗") - 1)
    assert reason in fault.reason


@pytest.mark.parametrize(
    ("family", "text"),
    [
        ("hermes", "It writes <tool_call> and </tool_call>."),
        ("hermes", "```\n<tool_call>{'name'}\n```"),
        ("glm", "Between <tool_call> and </tool_call>."),
        ("llama-json", '{"name": "Ada", "age": 36}'),
        ("pythonic", "[1, 2] or [[3]]"),
    ],
)
def test_prose_is_no_fault(family, text):
    assert faults(family, text) == []


def test_whole_and_cut_calls_are_no_faults():
    for case in cases.load("well-formed", "more-families"):
        found = faults(case["family"], case["output"], case["tools"], case["finish"] == "length")
        assert found == [], case["id"]
