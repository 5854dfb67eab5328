"""A long text is encoded in sections, to the ids that the tokenizer gives for the whole."""

import functools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import TokenizersBackend

from tests.models.prompt.tiktoken_tokenizer import OwnTokenizer
from tests.models.prompt.vocabularies import KINDS, qwen_on
from toolwire.models.encoding.pieces import Encoder
from toolwire.models.encoding.sections import Sections, in_sections
from toolwire.models.ids import joined, packed
from toolwire.models.request.request import Scope
from toolwire.models.request.trace import Trace
from toolwire.models.vocabulary import Vocabulary

WORDS = ["toolwire", "tool", " the", "don't", "a", "1", "42", "_", ".", '"', "}, {", " ", "\n", "/"]
WORDS += ["\r\n", "\t", "▁", "e\u0301", "ﬁ", "日本語", "😀", "ᄀ", "ᅡ", "\nkey ", '\n{"name": ']
RUNS = st.tuples(st.sampled_from(WORDS), st.sampled_from([1, 1, 1, 1, 2, 3, 7, 40, 101]))
LINES = st.lists(RUNS, max_size=8).map(lambda runs: "".join(word * n for word, n in runs))
TEXTS = st.lists(LINES, min_size=5, max_size=12).map("\nand then ".join)


@functools.cache
def encoder_on(kind):
    return Encoder(qwen_on(kind).vocabulary, 1 << 20, section_characters=8)


def encoded(encoder, *parts):
    return list(joined(encoder.encode(parts, {}, Scope(), Trace())))


@pytest.mark.parametrize("kind", KINDS)
@given(first=TEXTS, second=TEXTS)
def test_sections_give_the_ids_of_the_whole(kind, first, second):
    parts = [first, "<|im_end|>", second, "<think>", ""]
    whole = qwen_on(kind).tokenizer.encode("".join(parts), add_special_tokens=False)
    assert encoded(encoder_on(kind), *parts) == whole


def test_a_token_that_spans_a_cut_stays_whole():
    letters = {letter: at for at, letter in enumerate(["a", "b", "c", " ", "\n", "a ", "a b"])}
    backend = Tokenizer(models.BPE(letters, [("a", " "), ("a ", "b")]))
    tokenizer = TokenizersBackend(tokenizer_object=backend)
    text = f"{'c' * 120}\na b{'c' * 120}\nb c" * 6
    assert len(Sections(("", text, ""), 8).needed) > 20
    assert encoded(Encoder(Vocabulary(tokenizer), 0, 8), text) == tokenizer.encode(text)


def test_a_token_that_depends_on_text_before_the_context_is_right():
    backend = Tokenizer(models.BPE({"a": 0, "aa": 1, " ": 2, "\n": 3}, [("a", "a")]))
    backend.pre_tokenizer = pre_tokenizers.FixedLength(7)
    tokenizer = TokenizersBackend(tokenizer_object=backend)
    text = "".join(f"{'a' * n}\naaaa " for n in range(100, 130))
    assert encoded(Encoder(Vocabulary(tokenizer), 0, 8), text) == tokenizer.encode(text)


def test_a_tokenizer_in_python_gets_the_same():
    own, text = OwnTokenizer(), "".join(f"a lamp of {n} watts\n" for n in range(100))
    assert encoded(Encoder(Vocabulary(own), 0, 8), text) == own.encode(text)


@pytest.mark.parametrize("between", ["\n", ", "])
@pytest.mark.parametrize("place", [0, 150, 300])
def test_one_tool_more_leaves_most_sections_as_they_were(between, place):
    def sections(numbers):
        tools = ({"name": f"tool_{n}", "description": "Does a thing. " * 20} for n in numbers)
        return set(Sections(("", between.join(map(json.dumps, tools)), "")).needed)

    before, after = sections(range(300)), sections([*range(place), 999, *range(place, 300)])
    assert len(before) > 10
    assert len(after - before) <= 4


@pytest.mark.parametrize("word", ["lamp ", "日本語。", "a1+", '{"a":1},', "12 "])
def test_a_text_without_lines_is_never_encoded_at_once(word):
    tokenizer, text, sizes = qwen_on("bytes").tokenizer, word * 3000, []

    def encode(pieces):
        sizes.append(sum(len(piece[1]) for piece in pieces))
        return {p: packed(tokenizer.encode(p[1], add_special_tokens=False)) for p in pieces}

    [ids] = in_sections([("", text, "")], encode, 32).values()
    assert list(ids) == tokenizer.encode(text, add_special_tokens=False)
    assert max(sizes) < len(text) / 3
