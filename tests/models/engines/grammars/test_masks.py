"""Our matcher beside xgrammar and `re`. tests/parsers/grammar compares them on every format."""

import gc
import inspect
import json
import re
import string
import textwrap

import pytest
import torch
import xgrammar
from hypothesis import assume, given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from tests.kit.server import SMOLLM2
from tests.parsers.grammar.kit import arguments
from toolwire.models.engines.grammars.matchers import Matchers
from toolwire.parsers import Call, load_format, write_calls
from toolwire.parsers.grammar import Answer, Demands, OwnTag, structural_tag
from toolwire.parsers.grammar.rules import Rules, none_of, one_of
from toolwire.parsers.grammar.values.string_patterns import pattern_size
from toolwire.parsers.masks.work import GrammarError, allows, finish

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


def own(ebnf):
    return json.dumps({"type": "structural_tag", "format": {"type": "grammar", "grammar": ebnf}})


BYTES = Matchers(
    xgrammar.TokenizerInfo([*(bytes([b]) for b in range(256)), b"<stop>"], stop_token_ids=[256])
)


def accepts(ebnf, text):
    return all(map(BYTES.matcher(own(ebnf), []).accept_token, [*text.encode(), 256]))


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
COUNTS = st.sampled_from(["", "", "*", "+", "?", "{2}", "{0,2}", "{1,}", "{2,3}", "{2,}", "{0}"])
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
    """How many states it takes."""
    matcher = shared.matcher(grammar, [])
    assert all(is_allowed for _, is_allowed in masks(matcher, text))
    return len(matcher._known.rows)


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


@pytest.mark.parametrize("count", ["+", "{1,}", "{1,2}", "{0,3}"])
def test_the_work_for_nested_repeats_is_linear_in_their_depth(shared, masks, count):
    def work(depth):
        text = string.ascii_letters[:depth]
        groups = "".join(f"({letter}" for letter in text) + f"){count}" * depth
        return work_for(shared, masks, own(f'root ::= Regex("^{groups}$")'), text)

    assert work(40) < 4 * work(20)


def test_rules_that_nest_without_reading_take_linear_work_and_no_stack():
    rules = [f'r{n} ::= r{n + 1} "a"? | r{n + 1} "b"?' for n in range(2000)]
    groups = f'root ::= {"(" * 2000}"x"?{"){0,99}" * 2000}'
    for ebnf in "\n".join(["root ::= r0", *rules, 'r2000 ::= "x"']), groups:
        matcher = BYTES.matcher(own(ebnf), [])
        assert allows(finish(matcher.masks())[0], ord("x"))
        assert len(matcher._known.rows) < 3 * 2000


CHARACTER = '\nc ::= [^"\\\\] | "\\\\" [n"]'


@pytest.mark.parametrize("counts", ["{0,120}", "{100,120}", "{120}", "{110,}"])
def test_the_masks_of_a_count_are_exact_from_far_to_near(tokenizer, shared, counts):
    matcher, written = shared.matcher(own(f'root ::= [a-z =]{counts} "."'), []), b""
    least, most = re.fullmatch(r"{(\d+),?(\d*)}", counts).groups()
    begun = re.compile(f"[a-z =]{{0,{most or (least if ',' not in counts else '')}}}".encode())
    whole = re.compile(f"[a-z =]{counts}[.]".encode())
    tokens = {n: token for n, token in enumerate(shared.tokens) if b"." in token or token[12:]}
    for token in tokenizer.encode(("a long way to go on and on " * 5)[:120]):
        mask = finish(matcher.masks())[0]
        for number, more in tokens.items():
            fits = (whole if more.endswith(b".") else begun).fullmatch(written + more)
            assert allows(mask, number) == bool(fits), (written, more)
        assert matcher.accept_token(token)
        written += shared.tokens[token]


def test_far_from_its_bounds_a_count_makes_no_new_mask(tokenizer, shared):
    matcher = shared.matcher(own("root ::= c{5000,900000000}" + CHARACTER), [])
    for token in tokenizer.encode("It goes on. " * 50):
        finish(matcher.masks())
        assert matcher.accept_token(token)
    assert len(matcher._known.masks) == 2  # The start's, and one more.


def test_a_mask_that_outgrows_the_cache_is_an_error_and_never_another_mask(vocabulary):
    endless = own('root ::= Regex("^[a-z]*[a-m][a-z]{30}$")')
    with pytest.raises(GrammarError, match="more states"):
        finish(Matchers(vocabulary, 200_000).matcher(endless, []).masks())


def test_a_small_cache_keeps_its_bound_and_changes_no_mask(vocabulary, shared, masks):
    small = Matchers(vocabulary, 1_000_000)
    text = calling("hermes", "note", {"title": "ça", "path": "a", "text": "b"})
    grammars = [tag(schemas={"note": NOTE, f"tool_{n}": NOTE}) for n in range(2)]
    for grammar in grammars:
        matcher = small.matcher(grammar, [])
        finish(matcher.masks())
        first = matcher._known
        assert masks(matcher, text) == masks(shared.matcher(grammar, []), text)
        assert small.size <= 1_000_000 and not first.masks


def test_an_output_so_far_may_outgrow_the_cache_many_times(vocabulary, tokenizer, shared):
    words = [f"word{n}x" for n in range(600)]
    grammar = own("root ::= " + " ".join(f'"{word} "' for word in words))
    written = tokenizer.encode(" ".join(words[:-1]))
    small, large = (
        m.matcher(grammar, [], "", written) for m in (Matchers(vocabulary, 600_000), shared)
    )
    assert (finish(small.masks())[0] == finish(large.masks())[0]).all()


def test_a_key_neither_flushes_nor_finds_what_another_has_learnt(vocabulary):
    small = Matchers(vocabulary, 500_000)

    def takes_work(ebnf, key):
        return bool([*small.matcher(own(ebnf), [], key).masks()])

    assert takes_work('root ::= "mine"', "quiet")
    assert all(takes_work(f'root ::= "{n}"', "busy") for n in range(100))
    assert not takes_work('root ::= "mine"', "quiet")
    assert takes_work('root ::= "0"', "busy") and takes_work('root ::= "mine"', "busy")


def test_what_is_learnt_leaves_the_garbage_collector_nothing(vocabulary, masks):
    def tracked():
        return gc.collect(1), len(gc.get_objects())

    matchers, grammar = Matchers(vocabulary), tag(schemas={"note": NOTE})
    text = calling("hermes", "note", {"title": "ça", "path": "a", "text": CODE})
    masks(matchers.matcher(grammar, [], "first"), text)
    _, before = tracked()
    masks(matchers.matcher(grammar, [], "second"), text)
    cycles, after = tracked()
    assert not cycles and after - before < 200


def test_drafts_have_their_masks_and_what_is_refused_changes_nothing(tokenizer, shared):
    matcher = shared.matcher(tag(answer=Answer("choice", ["one two", "one three"])), [])
    one, two, three, end = *tokenizer.encode("one two three"), tokenizer.eos_token_id
    drafted = finish(matcher.masks([one, two, end, one]))
    assert [[t for t in (one, two, three, end) if allows(mask, t)] for mask in drafted] == [
        *([one], [two, three], [end])
    ]
    assert [len(finish(matcher.masks(drafts))) for drafts in ([two, one], [one, -1])] == [1, 2]
    assert [matcher.accept_token(t) for t in (end, -1, 10**6, one, one, three, end, end)] == [
        *(False, False, False, True, False, True, True, False)
    ]
    assert matcher.is_terminated()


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
