"""tiktoken takes only the tokenizers and texts for which it gives the tokenizer's own ids."""

import functools
import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers
from transformers import TokenizersBackend

from tests.models.prompt.vocabularies import qwen_on
from toolwire.models.encoding.ordinary_text import PlainTokenizer
from toolwire.models.encoding.ranks import PATTERNS, ranked_bpe
from toolwire.models.vocabulary import Vocabulary

ALPHABET = sorted(pre_tokenizers.ByteLevel.alphabet())
BYTES = functools.partial(pre_tokenizers.ByteLevel, add_prefix_space=False)
WORDS = ["don't", "I'LL", "'ſ", "camelCase", "HTTPServer", "1", "٣", "½", " ", "\n", "\r\n", "\t"]
WORDS += ["/", "=", "日本語", "😀", "e\u0301", "कि", "ǅ", "\xa0", "\0", "\x1c", "\x85", "\u180e"]
RUNS = st.tuples(st.sampled_from(WORDS) | st.characters(codec="utf-8"), st.sampled_from([1, 2, 5]))
TEXTS = st.lists(RUNS, max_size=6).map(lambda runs: "".join(word * n for word, n in runs))


def splitting(pattern, behavior="isolated"):
    split = pre_tokenizers.Split(Regex(pattern), behavior)
    return pre_tokenizers.Sequence([split, BYTES(use_regex=False)])


def vocabulary_of(merges, tokens=None, pre_tokenizer=None, normalizer=None, **options):
    tokens = dict.fromkeys([*ALPHABET, *(tokens or map("".join, merges))])
    backend = Tokenizer(models.BPE({k: at for at, k in enumerate(tokens)}, merges, **options))
    backend.pre_tokenizer, backend.normalizer = pre_tokenizer or BYTES(), normalizer
    return Vocabulary(TokenizersBackend(tokenizer_object=backend))


def assert_same_ids(vocabulary, texts):
    ours = PlainTokenizer(vocabulary).encode([("", text, "") for text in texts])
    assert list(map(list, ours)) == vocabulary.tokenizer(texts, add_special_tokens=False).input_ids


@functools.cache
def with_every_pair(pattern):
    """Any two bytes merge, so that the ids show where the pattern splits."""
    common = [*"aA1'sS/!", "Ġ", "Ċ", "č", "ĉ"]
    pairs = [pair for one in common for other in ALPHABET for pair in [(one, other), (other, one)]]
    pre_tokenizer = pattern and splitting(pattern)
    return vocabulary_of(list(dict.fromkeys(pairs)), None, pre_tokenizer, normalizers.NFC())


@pytest.mark.parametrize("pattern", [None, *PATTERNS], ids=range(len(PATTERNS) + 1))
def test_each_pattern_splits_alike(pattern):
    every = 1 if settings.default.max_examples > 1000 else 97
    characters = filter(str.isprintable, map(chr, range(0, sys.maxunicode, every)))
    texts = [f"a{c}A {c}{c}1'{c}s  {c}\n/!{c}!" for c in [*WORDS, *characters]]
    vocabulary = with_every_pair(pattern)
    assert sum(map(ranked_bpe(vocabulary, []).takes, texts)) > 0.9 * len(texts)
    assert_same_ids(vocabulary, texts)


@given(texts=st.lists(TEXTS, min_size=1, max_size=5), pattern=st.sampled_from([None, *PATTERNS]))
def test_usual_and_unusual_texts_keep_their_places(texts, pattern):
    assert_same_ids(with_every_pair(pattern), texts)


def test_a_real_vocabulary_is_taken_but_not_its_added_words():
    vocabulary = qwen_on("bytes").vocabulary
    texts = [json.__doc__, "a toolwire", "a\t\t\tb", " " * 50_000, "\x06", ""]
    assert_same_ids(vocabulary, texts)
    taken = map(ranked_bpe(vocabulary, ["toolwire", "\t\t\t"]).takes, texts)
    assert list(taken) == [True, False, False, True, False, True]


@given(data=st.data(), ignore_merges=st.booleans(), is_ordered=st.booleans())
def test_any_list_of_merges_gives_the_tokenizers_ids(data, ignore_merges, is_ordered):
    tokens, merges = ["a", "b"], []
    for _ in range(data.draw(st.integers(1, 8))):
        pair = data.draw(st.tuples(st.sampled_from(tokens), st.sampled_from(tokens)))
        if pair not in merges:
            merges.append(pair)
            tokens.append("".join(pair))
    order = tokens if is_ordered else data.draw(st.permutations(tokens))
    texts = data.draw(st.lists(st.lists(st.sampled_from(tokens), max_size=5).map("".join)))
    assert_same_ids(vocabulary_of(merges, order, ignore_merges=ignore_merges), [*tokens, *texts])


def test_a_token_that_no_merge_reaches_is_not_made():
    vocabulary = vocabulary_of([("a", "b"), ("b", "c"), ("a", "bc")])
    assert ranked_bpe(vocabulary, [])
    assert_same_ids(vocabulary, ["abc", "abcd"])


@pytest.mark.parametrize(
    "options",
    [
        {"pre_tokenizer": pre_tokenizers.ByteLevel(add_prefix_space=True)},
        {"pre_tokenizer": splitting("a")},
        {"pre_tokenizer": splitting(PATTERNS[0], "contiguous")},
        {"pre_tokenizer": pre_tokenizers.Sequence([pre_tokenizers.Digits(True), BYTES()])},
        {"normalizer": normalizers.Lowercase()},
        {"dropout": 0.5},
    ],
)
def test_other_tokenizers_are_left_alone(options):
    assert ranked_bpe(vocabulary_of([("a", "b")], **options), []) is None


def test_a_marker_still_swallows_the_spaces_beside_it():
    tokenizer = vocabulary_of([("a", "b")]).tokenizer
    tokenizer.add_tokens([AddedToken("<m>", lstrip=True, rstrip=True)], special_tokens=True)
    plain = PlainTokenizer(Vocabulary(tokenizer))
    before, after = plain.encode(plain.pieces([" ab ", " ab "], ["<m>"]))
    assert [*before, *tokenizer.encode("<m>"), *after] == tokenizer.encode(" ab <m> ab ")
