"""Our matcher beside xgrammar and `re`. tests/parsers/grammar compares them on every format."""

import inspect
import json
import random
import re
import textwrap

import pytest
import torch
import xgrammar
from hypothesis import assume, given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from tests.kit.server import SMOLLM2
from tests.parsers.grammar.kit import arguments
from toolwire.models.engines.masks import matchers
from toolwire.models.engines.masks.automaton import END, Automaton
from toolwire.models.engines.masks.matchers import Matchers
from toolwire.parsers import Call, load_format, write_calls
from toolwire.parsers.grammar import Answer, Demands, OwnTag, structural_tag
from toolwire.parsers.grammar.rules import Rules, none_of, one_of
from toolwire.parsers.grammar.string_patterns import pattern_size

STRING = {"type": "string"}
NOTE = arguments(["path"], path=STRING, text=STRING, title=STRING | {"maxLength": 8})
CODE = inspect.getsource(textwrap.dedent)[:300]


@pytest.fixture(scope="module")
def tokenizer():
    return AutoTokenizer.from_pretrained(SMOLLM2)


@pytest.fixture(scope="module")
def vocabulary(tokenizer):
    return xgrammar.TokenizerInfo.from_huggingface(tokenizer, vocab_size=len(tokenizer) + 5)


@pytest.fixture(scope="module")
def shared(vocabulary):
    return Matchers(vocabulary)


@pytest.fixture(scope="module")
def masks(tokenizer, vocabulary):
    """masks(matcher, text): the mask before each token of the text, and at its end."""

    def along(matcher, text):
        mask = xgrammar.allocate_token_bitmask(1, vocabulary.vocab_size)
        for token in [*tokenizer.encode(text), tokenizer.eos_token_id]:
            matcher.fill_next_token_bitmask(mask)
            bits = int.from_bytes(mask.numpy().tobytes(), "little") % (1 << vocabulary.vocab_size)
            yield bits, bool(bits >> token & 1)
            assert matcher.accept_token(token)
        assert matcher.is_terminated()

    return lambda matcher, text: list(along(matcher, text))


def tag(family="hermes", **demands):
    return structural_tag(load_format(family), Demands(**demands))


def calling(family, name, given):
    return write_calls(load_format(family), [Call(name, json.dumps(given, ensure_ascii=False))])


def accepts(ebnf, text):
    automaton = Automaton(ebnf)
    state = automaton.start()
    for symbol in [*text.encode(), END]:
        if (state := automaton.row(state).get(symbol)) is None:
            return False
    return True


@pytest.mark.parametrize("family", ["hermes", "qwen-xml"])
def test_on_a_real_vocabulary_each_mask_is_xgrammars(family, vocabulary, shared, masks):
    grammar, stops = tag(family, schemas={"note": NOTE}), [*vocabulary.stop_token_ids, 1]
    text = "<think>\nUse `note`.\n</think>\n\nSee:\n```py\nx < 1\n```\n"
    text += calling(family, "note", {"title": "ça 🦉", "path": "a", "text": CODE})
    compiler = xgrammar.GrammarCompiler(vocabulary, max_threads=1, enable_dynamic_compilation=True)
    compiled = compiler.compile_structural_tag(grammar)
    theirs = masks(xgrammar.GrammarMatcher(compiled, override_stop_tokens=stops), text)
    for _ in "new", "known":
        assert masks(shared.matcher(grammar, stops), text) == theirs


@given(
    st.sets(st.characters(), min_size=1, max_size=4),
    st.characters(codec="utf-8"),
    st.integers(-1, 1),
)
def test_a_set_takes_its_own_characters_in_utf8(listed, other, step):
    assume(all(not "\ud7ff" <= c <= "\ue000" and "\0" < c < "\U0010ffff" for c in listed))
    for character in other, chr(ord(min(listed)) + step):
        assert accepts(f"root ::= {one_of(listed)}", character) == (character in listed)
        assert accepts(f"root ::= {none_of(listed)}", character) == (character not in listed)


ATOMS = st.sampled_from(["a", "b", "-", r"\d", r"\w", r"\.", "[ab]", r"[\d.-]", "[a-c0]"])
COUNTS = st.sampled_from(["", "", "*", "+", "?", "{2}", "{0,2}", "{1,}"])
PATTERNS = st.recursive(
    st.tuples(ATOMS, COUNTS).map("".join),
    lambda inner: (
        st.builds("{}{}".format, inner, inner)
        | st.builds(
            "({}{}|{}){}".format, st.sampled_from(["", "?:"]), inner, inner | st.just(""), COUNTS
        )
    ),
    max_leaves=5,
)


@given(PATTERNS, st.data())
def test_a_pattern_means_what_it_does_in_python(pattern, data):
    assume(pattern_size(f"^{pattern}$") is not None)
    rules = Rules()
    ebnf, alphabet = rules.ebnf(rules.regex(f"^{pattern}$")), "abc0.-"
    fitting = data.draw(st.from_regex(pattern, fullmatch=True, alphabet=alphabet))[:12]
    for text in fitting, fitting[1:], *data.draw(st.lists(st.text(alphabet, max_size=4))):
        assert accepts(ebnf, text) == bool(re.fullmatch(pattern, text))


@given(
    st.sets(st.text('ab"é\n', max_size=5), min_size=1, max_size=40), st.text('ab"é\n', max_size=5)
)
def test_a_tree_of_labels_takes_exactly_those(labels, other):
    rules = Rules()
    ebnf = rules.ebnf(rules.any_of_many(labels))
    assert all(accepts(ebnf, label) for label in labels)
    assert accepts(ebnf, other) == (other in labels)


def work_for(shared, masks, grammar, text):
    matcher = shared.matcher(grammar, [])
    assert all(is_allowed for _, is_allowed in masks(matcher, text))
    return matcher._grammar.work


def test_the_arguments_of_tools_that_are_not_called_cost_nothing(shared, masks):
    def work(keys):
        others = {
            f"tool_{n}": arguments(**{f"k{n}_{k}": STRING for k in range(keys)}) for n in range(30)
        }
        grammar = tag(schemas={"note": NOTE} | others)
        return work_for(shared, masks, grammar, calling("hermes", "note", {"path": "a"}))

    assert work(20) == pytest.approx(work(1), rel=0.02)  # The order of sets changes it a little.


def test_the_work_for_a_label_does_not_grow_with_their_number(shared, masks):
    def work(count):
        labels = [f"label {n:06}" for n in range(count)]
        return work_for(shared, masks, tag(answer=Answer("choice", labels)), "label 000042")

    assert work(50_000) < 2 * work(500)


def test_the_work_under_recursive_unions_is_linear_in_their_depth(shared, masks):
    def branch(name):
        return arguments(next={"$ref": "#"}, **{name: STRING})

    def work(depth):
        grammar = tag(answer=Answer("json", {"anyOf": [branch(f"a{depth}"), branch("b")]}))
        return work_for(shared, masks, grammar, '{"next": ' * depth + "{}" + "}" * depth)

    assert work(20) < 2.5 * work(10)


def test_a_pattern_with_endless_states_loses_only_its_long_tokens(vocabulary, shared, monkeypatch):
    monkeypatch.setattr(matchers, "MOST_WORK", 10_000)
    pattern = "^[a-z]*[a-m][a-z]{30}$"
    matcher = shared.matcher(tag(answer=Answer("json", STRING | {"pattern": pattern})), [])
    mask, chance = xgrammar.allocate_token_bitmask(1, vocabulary.vocab_size), random.Random(0)
    for byte in b'"' + bytes(chance.choices(b"az", k=10)):
        token = shared.tokens.index(bytes([byte]))
        matcher.fill_next_token_bitmask(mask)
        assert mask[0, token // 32] >> token % 32 & 1
        assert matcher.accept_token(token)
    assert 10_000 < matcher._grammar.work < 20_000 + 12 * matchers.WORK_PER_MASK


def test_a_small_cache_keeps_its_bound_and_changes_no_mask(vocabulary, shared, masks):
    small, text = Matchers(vocabulary, 200_000), calling("hermes", "note", {"path": "a"})
    grammars = [tag(schemas={"note": NOTE, f"tool_{n}": NOTE}) for n in range(2)]
    running = [small.matcher(grammar, []) for grammar in grammars]
    for grammar, matcher in zip(grammars, running, strict=True):
        assert masks(matcher, text) == masks(shared.matcher(grammar, []), text)
        assert 0 < small.size <= 200_000
    assert not running[0]._grammar.masks


def test_drafts_are_taken_back_and_what_is_refused_changes_nothing(tokenizer, shared):
    matcher = shared.matcher(tag(answer=Answer("choice", ["one two", "one three"])), [])
    one, two, three, end = *tokenizer.encode("one two three"), tokenizer.eos_token_id
    assert [matcher.accept_token(t) for t in (end, -1, 10**6, one, one, two, end, end)] == [
        *(False, False, False, True, False, True, True, False)
    ]
    matcher.rollback(2)
    assert (matcher.is_terminated(), matcher.accept_token(three)) == (False, True)
    matcher.rollback(0)
    assert matcher.accept_token(end)


@pytest.mark.parametrize(
    "answer",
    [
        Answer("regex", "a"),
        Answer("grammar", "root ::= root"),
        Answer("structural_tag", tag(schemas={"note": NOTE})),
    ],
)
def test_no_rule_that_a_client_wrote_comes_here(answer):
    assert not isinstance(tag(answer=answer), OwnTag)


def test_a_mask_that_allows_all_makes_xgrammars_kernel_write_nothing():
    vocabulary = xgrammar.TokenizerInfo([*"abcde", "<stop>"], stop_token_ids=[5])
    mask, memory = xgrammar.allocate_token_bitmask(1, 6), torch.zeros(64)
    Matchers(vocabulary).matcher(tag(schemas={"note": NOTE}), []).fill_next_token_bitmask(mask)
    xgrammar.apply_token_bitmask_inplace(memory[:6], mask)
    assert not memory.any()
