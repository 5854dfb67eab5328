"""Forced calls and answers in a given form, with and without reasoning before them."""

import json

import pytest

from tests.parsers.grammar.kit import FORMATS, Grammar, arguments, fits, markers, thinking
from tests.parsers.grammar.schemas import INTEGER, Drawing
from toolwire.parsers import Parser, fold
from toolwire.parsers.grammar import Answer, Demands, structural_tag

TOOLS = {"count": arguments(["up_to"], up_to=INTEGER)}
CALL, INVALID_CALL = ("count", {"up_to": 3}), ("count", {})
ANSWERS = {
    "json": (Answer("json", arguments(["n"], n=INTEGER)), '{"n": 1}', '{"n": "1"}'),
    "any-object": (Answer("json", {"type": "object"}), '{"a": ["<think>", {}]}', "[1]"),
    "choice": (Answer("choice", ['"yes"', "no | maybe"]), "no | maybe", "no"),
    "regex": (Answer("regex", r"\d{2}-[a-z]+"), "12-ab", "12-"),
    "grammar": (Answer("grammar", 'root ::= r0 "!"\nr0 ::= "hi"'), "hi!", "hi"),
}
WRAPPERS = {
    "harmony": "<|channel|>final<|message|>{}",
    "kimi-k3": "<|open|>response<|sep|>{}<|close|>response<|sep|><|close|>message<|sep|>",
}
some_formats = pytest.mark.parametrize(
    "family", ["hermes", "qwen-xml", "llama-json", "gemma", "harmony", "kimi-k3", "custom"]
)


def beginnings(format, state):
    """What may stand before the answer, and what may not."""
    block, rest = thinking(format, "Hm."), thinking(format, "Hm.", opened=True)
    return {
        "none": ([""], [block, "Sure: "]),
        "possible": (["", block], ["Sure: ", block + "Sure: "]),
        "open": ([rest], [rest + "Sure: "]),
    }[state]


@pytest.mark.parametrize("family", FORMATS)
@pytest.mark.parametrize("state", ["none", "possible", "open"])
def test_a_forced_call_follows_only_reasoning(family, state):
    one = Grammar(family, TOOLS, must_call=True, reasoning=state)
    allowed, refused = beginnings(one.format, state)
    for before in allowed:
        assert one.accepts(before + one.write(CALL))
        assert one.valid_calls(before + one.write(CALL)) == [CALL]
        assert not one.accepts(before)
        assert not one.accepts(before + one.write(INVALID_CALL))
    for before in refused:
        assert not one.accepts(before + one.write(CALL))


@pytest.mark.parametrize("family", FORMATS)
def test_reasoning_before_a_forced_call_is_free_and_cannot_replace_it(family):
    one = Grammar(family, TOOLS, must_call=True, reasoning="open")
    closers = [block.close[0].written for block in one.format.reasoning]
    mentions = [
        f"So {m} the text, or {m} count it." for m in markers(one.format) if m not in closers
    ]
    example = f"Like this:\n```\n{one.write(INVALID_CALL)}\n```\n"
    for thought in [*mentions, example, "Unclosed:\n```python\nx", f"It ends at `{closers[0]}`."]:
        text = thinking(one.format, thought, opened=True) + one.write(CALL)
        assert one.accepts(text), text
        assert one.valid_calls(text) == [CALL]
        assert not one.accepts(thought)
    for call in CALL, INVALID_CALL:
        text = f"Hm.\n{one.write(call)}"
        assert not one.accepts(text) or one.valid_calls(text) == [CALL]


@some_formats
@pytest.mark.parametrize("kind", ANSWERS)
@pytest.mark.parametrize("state", ["none", "possible", "open"])
def test_an_answer_has_its_form_unless_it_is_a_call(family, kind, state):
    answer, right, wrong = ANSWERS[kind]
    wrap = WRAPPERS.get(family, "{}").format
    for tools in {}, TOOLS:
        one = Grammar(family, tools, answer=answer, reasoning=state)
        allowed, refused = beginnings(one.format, state)
        for before in allowed:
            assert one.accepts(before + wrap(right))
            assert not one.accepts(before + wrap(wrong))
            assert not one.accepts(before + wrap(right) + " Done.")
            if (family, kind) != ("llama-json", "any-object"):  # Its call is such an object.
                assert one.accepts(before + one.write(CALL)) == bool(tools)
                assert not one.accepts(before + one.write(INVALID_CALL))
        for before in refused:
            assert not one.accepts(before + wrap(right))


@some_formats
def test_random_walks_through_a_json_answer_fit_its_schema(family):
    schema = Drawing.model_json_schema()
    one = Grammar(family, answer=Answer("json", schema), reasoning="none")
    outputs = [text for seed in range(10) if (text := one.walk(seed))]
    assert outputs
    for text in outputs:
        parser = Parser(one.format, [], calls=False, calls_after_text=False)
        assert fits(json.loads(fold(parser.feed(text) + parser.finish()).content), schema), text


def test_a_json_answer_is_strict_json_with_bounded_whitespace():
    one = Grammar("hermes", answer=Answer("json", {}))
    assert one.accepts(json.dumps({"a": [{"b": ["\n", 1.5e300]}]}, indent=4) + "\n")
    for text in '"a\nb"', "[1,]", "NaN", "{" + " " * 200 + "}", "{}" + "\n" * 200:
        assert not one.accepts(text)


def test_a_forced_call_leaves_no_room_for_an_answer():
    one = Grammar("hermes", TOOLS, must_call=True, answer=ANSWERS["json"][0])
    assert one.accepts(one.write(CALL))
    assert not one.accepts('{"n": 1}')


def test_a_whole_tag_is_used_as_it_is():
    tag = json.dumps({"type": "structural_tag", "format": {"type": "const_string", "value": "x"}})
    assert structural_tag(FORMATS["hermes"], Demands(answer=Answer("structural_tag", tag))) == tag


@pytest.mark.parametrize(
    ("demands", "cause"),
    [(Demands(must_call=True), "no tool"), (Demands(answer=Answer("choice", [])), "nothing")],
)
def test_demands_that_nothing_meets_are_refused(demands, cause):
    with pytest.raises(ValueError, match=cause):
        structural_tag(FORMATS["hermes"], demands)
