"""Forced calls and answers in a given form, with and without reasoning before them."""

import itertools
import json

import pytest

from tests.parsers.families import THOROUGH
from tests.parsers.grammar.kit import FORMATS, Grammar, arguments, fits, markers, thinking
from tests.parsers.grammar.schemas import INTEGER, Drawing
from tests.parsers.helpers import events_of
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
SOME_FORMATS = ["hermes", "qwen-xml", "llama-json", "gemma", "harmony", "kimi-k3", "custom"]
STATES = ["none", "possible", "open"]
# Each two of a format, a kind of answer and a state still meet.
MIXTURES = [
    (family, kind, state)
    for (n, family), (m, kind) in itertools.product(enumerate(SOME_FORMATS), enumerate(ANSWERS))
    for state in (STATES if THOROUGH else [STATES[(n + m) % 3]])
]


def beginnings(format, state):
    """What may stand before the answer, and what may not."""
    block, rest = thinking(format, "Hm."), thinking(format, "Hm.", opened=True)
    return {
        "none": ([""], [block, "Sure: "]),
        "possible": (["", block], ["Sure: ", block + "Sure: "]),
        "open": ([rest], [rest + "Sure: "]),
    }[state]


@pytest.mark.parametrize("family", FORMATS)
@pytest.mark.parametrize("state", STATES)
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
    quoted = [f"It ends at `{closers[0]}`.", f"So `a{closers[0]}`, ``b`` and ` it is"]
    example = "" if closers[0] in example else example  # That would end the reasoning.
    for thought in [*mentions, example, "Unclosed:\n```python\nx", *quoted]:
        text = thinking(one.format, thought, opened=True) + one.write(CALL)
        assert one.accepts(text), text
        assert one.valid_calls(text) == [CALL]
        assert not one.accepts(thought)
    assert not one.accepts(f"Hm.\n{one.write(INVALID_CALL)}")
    text, ends_reasoning = f"Hm.\n{one.write(CALL)}", not one.format.dialects[0].at_start
    assert one.accepts(text) == ends_reasoning
    assert one.valid_calls(text) == [CALL] * ends_reasoning


@pytest.mark.parametrize("family", FORMATS)
def test_only_the_usual_spacing_stands_around_forced_calls(family):
    one = Grammar(family, TOOLS, must_call=True)
    call, thought = one.write(CALL), thinking(one.format, "Hm.").rstrip()
    for before in "", " ", "\n", "\n\n", thought + "\n\n" + "\n" * (family != "harmony"):
        assert one.accepts(f"{before}{call}\n"), before
    for padding in "\n" * 4, " " * 20, "\t", "\n \n \n":
        assert not one.accepts(padding + call), padding
        assert not one.accepts(thought + padding + call), padding
    assert not one.accepts(call + "\n" * 6)
    assert not one.accepts(call + "\n" * 6 + call)


def test_reasoning_ends_at_the_closer_of_the_block_that_opened_it():
    one = Grammar("mistral", answer=ANSWERS["json"][0])
    assert one.accepts('<think>Hm.</think>{"n": 1}')
    assert not one.accepts('<think>Hm.[/THINK]{"n": 1}')


@pytest.mark.parametrize("family", ["hermes", "granite", "harmony", "kimi-k3", "mistral"])
@pytest.mark.parametrize(
    ("answer", "texts"),
    [
        (
            Answer("choice", [" a ", "\nb", "\n\nc\n", '5"', " "]),
            [" a ", "\nb", "\n\nc\n", '5"', " "],
        ),
        (Answer("regex", r"\s\sa\n?"), ["  a", "\n\na\n", "\n a"]),
        (Answer("regex", r" ?\d"), [" 1", "1"]),
        (Answer("grammar", 'root ::= "\\n" [a-z] " "'), ["\na "]),
    ],
)
def test_whatever_is_admitted_around_an_exact_answer_is_not_delivered(family, answer, texts):
    one = Grammar(family, answer=answer)
    wrap = (WRAPPERS | {"granite": "<response>{}</response>"}).get(family, "{}").format
    thought = thinking(one.format, "Hm.").rstrip()
    leads = ["", "\n", " ", *(thought + gap for gap in ("", "\n", "\n\n", "\n\n\n", " "))]
    for text in texts:
        outputs = [lead + wrap(text) + end for lead in leads for end in ("", "\n")]
        admitted = [output for output in outputs if one.accepts(output)]
        assert {wrap(text), thinking(one.format, "Hm.") + wrap(text)} <= set(admitted)
        for output in admitted:
            content = fold(events_of(one.format, output, [], exact_text=True)).content
            assert content == text or one.accepts(wrap(content)), output
        assert fold(events_of(one.format, admitted[0], [], exact_text=True)).content == text


@pytest.mark.parametrize(("family", "kind", "state"), MIXTURES)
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


@pytest.mark.parametrize("family", SOME_FORMATS)
def test_random_walks_through_a_json_answer_fit_its_schema(family):
    schema = Drawing.model_json_schema()
    one = Grammar(family, answer=Answer("json", schema), reasoning="none")
    outputs = [text for seed in range(10) if (text := one.walk(seed))]
    assert len(outputs) >= 5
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
