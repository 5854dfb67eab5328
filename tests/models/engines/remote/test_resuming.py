"""What remains of a grammar after any token, beside xgrammar's own state after those tokens."""

import asyncio
import functools
import itertools
import random

import pytest
import xgrammar
from hypothesis import given
from hypothesis import strategies as st

from tests.parsers import families
from tests.parsers.grammar.kit import Grammar, arguments, thinking
from tests.parsers.grammar.schemas import STRING, TOOLS
from tests.server.dialects.responses.kit import PATCH_GRAMMAR
from toolwire.models.engines.base import Step, Task
from toolwire.models.engines.remote.grammars.reading import to_ebnf
from toolwire.models.engines.remote.grammars.resuming import remaining_grammar, whole_characters
from toolwire.models.ids import packed
from toolwire.models.request.request import Sampling
from toolwire.parsers.grammar import Answer
from toolwire.parsers.grammar.values.embedded import KEYWORD, TextGrammar

NOTE = arguments(
    ["text"],
    text=STRING,
    code=STRING | {"pattern": "^[a-f]{2}-\\d+$"},
    mood={"enum": ["très 🙂", "très 🙁", "тихо"]},
    pages={"type": "array", "items": {"type": "integer", "maximum": 500}, "maxItems": 3},
)
GIVEN = {
    "text": 'Ça "va" <b>\n🙂',
    "code": "ea-12",
    "mood": "très 🙂",
    "pages": [1, 20],
}
TREE = {"size": 1, "children": [{"size": 2}]}
SCHEMAS = {"note": NOTE, "tree": TOOLS["tree"]}
CUTS = 20 if families.THOROUGH else 3


def task_after(grammar, ids):
    return Task(packed(ids), Sampling(), grammar.tag, grammar_after_reasoning=str, written=len(ids))


def cuts_of(grammar, ids):
    pieces = (b"".join(grammar.tokens[i] for i in ids[:cut]) for cut in range(1, len(ids) + 1))
    return [
        cut for cut, text in enumerate(pieces, 1) if text.decode(errors="ignore").encode() == text
    ]


def check_cuts(grammar, text, is_valid, count=CUTS):
    """The rest is admitted. So is a random way to an end, which the whole grammar admits too."""
    ids, chance = grammar.encode(text), random.Random(text)
    cuts = cuts_of(grammar, ids)
    for cut in chance.sample(cuts, min(count, len(cuts))):
        before = b"".join(grammar.tokens[i] for i in ids[:cut]).decode()
        rest = grammar.under(remaining_grammar(task_after(grammar, ids[:cut]), grammar.tokens))
        whole, own = (xgrammar.GrammarMatcher(one.compiled) for one in (grammar, rest))
        assert all(map(whole.accept_token, ids[:cut]))
        for at, token in enumerate([*ids[cut:], len(grammar.tokens)]):
            if at < 8:  # Masks are slow. Stray bytes aside, they are equal.
                wanted, found = grammar.allowed(whole), grammar.allowed(own)
                assert not found & ~wanted | wanted & ~found & ~_stray(grammar), (before, at)
            assert whole.accept_token(token) and own.accept_token(token), (before, at)
        if (written := rest.walk(cut, limit=300)) is not None and "\ufffd" not in written:
            assert grammar.accepts(before + written) and is_valid(before + written)


@functools.cache
def _stray(grammar):
    """Free text takes any byte, and a class of characters only UTF-8."""
    return sum(
        1 << n for n, token in enumerate(grammar.tokens) if token[1:] == b"" < token >= b"\x80"
    )


@pytest.mark.parametrize("family", families.FORMATS)
def test_a_turn_of_any_family_can_be_cut_anywhere(family):
    must_call = len(family) % 2 == 0
    for forced in [False, True] if families.THOROUGH else [must_call]:
        one = Grammar(family, SCHEMAS, must_call=forced)
        text = thinking(one.format, "Hm, `x` < 1.") if one.format.reasoning else ""
        text += one.write(("note", GIVEN), ("tree", TREE))
        assert one.accepts(text)
        check_cuts(
            one, text, lambda output, one=one: one.valid_calls(output) or not one.demands.must_call
        )


@pytest.mark.parametrize("family", ["hermes", "deepseek-dsml"])
def test_a_cut_within_a_marker_keeps_the_call_that_it_begins_valid(family):
    one = Grammar(family, SCHEMAS)
    bytewise = [byte - 1 for byte in f"See ``` `a` <{one.write(('tree', TREE))}".encode()[12:50]]
    for cut in cuts_of(one, bytewise)[::3]:
        rest = one.under(remaining_grammar(task_after(one, bytewise[:cut]), one.tokens))
        done = bytes(i + 1 for i in bytewise[:cut]).decode()
        for call, fits in (("tree", TREE), True), (("tree", {"size": "big"}), False):
            assert rest.accepts(f"<{one.write(call)}".removeprefix(done)) == fits, done


@pytest.mark.parametrize(
    ("answer", "text"),
    [
        (Answer("json", NOTE), '{"text": "é", "pages": [1, 2]}'),
        (Answer("json", STRING | {"minLength": 3, "maxLength": 9}), '"été \\n🙂"'),
        (Answer("choice", ["oui, ça va", "oui", "non"]), "oui, ça va"),
        (Answer("regex", r"\d{2,4}-(é|[a-z])+\.?"), "123-abé."),
        (Answer("grammar", 'root ::= a-b+ "!" # No more.\na-b ::=\n "hi" | [0-9]{2, 3}'), "hi123!"),
    ],
    ids=lambda each: getattr(each, "kind", ""),
)
def test_an_answer_can_be_cut_anywhere(answer, text):
    one = Grammar("hermes", {"tree": TOOLS["tree"]}, answer=answer)
    check_cuts(one, thinking(one.format, "Hm") + text, bool, count=max(CUTS, 8))


def test_the_text_of_a_tool_with_a_grammar_can_be_cut():
    patch = {"type": "string", KEYWORD: TextGrammar(to_ebnf("lark", PATCH_GRAMMAR))}
    one = Grammar("hermes", {"patch": arguments(["input"], input=patch)}, must_call=True)
    text = one.write(("patch", {"input": "*** Begin Patch\n*** Update File: a\n+x\n*** End Patch"}))
    check_cuts(one, text, one.calls, count=max(CUTS, 6))


@pytest.mark.parametrize(
    "ebnf",
    [
        'root ::= root "a" | "a"',
        'root ::= TagDispatch(("<", b))\nb ::= "b"',
        'root ::= "b"',
    ],
    ids=["left recursion", "a macro", "another output"],
)
def test_no_remainder_is_guessed(ebnf):
    one = Grammar("hermes", answer=Answer("grammar", ebnf), reasoning="none")
    assert remaining_grammar(task_after(one, one.encode("aa")), one.tokens) is None


@given(st.text(), st.data())
def test_steps_end_with_whole_characters_and_lose_nothing(text, data):
    ids, table = [*text.encode()], {n: bytes([n]) for n in range(256)}
    ends = sorted(data.draw(st.sets(st.integers(0, len(ids)))) | {0, len(ids)})

    async def given_steps():
        for start, end in itertools.pairwise(ends):
            yield Step(ids[start:end], logprobs=[{i: 0.0} for i in ids[start:end]])

    async def read():
        return [step async for step in whole_characters(given_steps(), table)]

    steps = asyncio.run(read())
    assert "".join(bytes(step.ids).decode() for step in steps) == text
    assert [i for step in steps for row in step.logprobs for i in row] == ids
