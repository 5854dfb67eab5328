"""Long plain text is encoded in slices, to the ids that the tokenizer gives for the whole."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors
from transformers import TokenizersBackend

from tests.models.prompt.tiktoken_tokenizer import OwnTokenizer
from tests.models.prompt.vocabularies import KINDS, NOT_SPECIAL, SPECIAL, qwen_on
from toolwire.models.encoding.raw_prompts import PlainText
from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import PlainPrompt
from toolwire.models.vocabulary import Vocabulary

WORDS = [*SPECIAL, *NOT_SPECIAL, "toolwire", "tool", " the", "don't", "a", "1", "42", "_", "=", "."]
WORDS += [
    " ",
    "\n",
    "\r\n",
    "\t",
    "▁",
    "e",
    "\u0301",
    "ﬁ",
    "日本語",
    "。",
    "😀",
    "ᄀ",
    "ᅡ",
    "<",
    "|>",
]
RUNS = st.tuples(
    st.sampled_from(WORDS) | st.text(st.characters(codec="utf-8"), max_size=4),
    st.sampled_from([1, 1, 1, 1, 2, 3, 7, 40, 301]),
)
TEXTS = st.lists(RUNS, min_size=10, max_size=40).map(
    lambda runs: "".join((word * times)[:700] for word, times in runs)
)


def encoded(vocabulary, text, size, add_special_tokens=True):
    prompt = PlainPrompt(text, add_special_tokens)
    return list(PlainText(vocabulary, size).encode(prompt, 10**6))


@pytest.mark.parametrize("kind", KINDS)
@settings(max_examples=settings.default.max_examples // 2)
@given(text=TEXTS, size=st.integers(4, 60))
@example(text="a" * 300 + " " * 600 + "<|im_end|>" + " " * 600 + "1" * 601 + " b" * 200, size=16)
def test_slices_give_the_ids_of_the_whole(kind, text, size):
    model = qwen_on(kind)
    assert encoded(model.vocabulary, text, size) == model.tokenizer.encode(text)


@pytest.mark.parametrize("kind", ["bytes", "pieces-first"])
@given(data=st.data())
def test_ids_give_the_tokenizers_own_text(kind, data):
    model = qwen_on(kind)
    size = model.vocabulary.size
    ids = data.draw(st.lists(st.integers(0, 300) | st.integers(size - 9000, size - 1)))
    assert PlainText(model.vocabulary).decode(ids, "tokens") == model.tokenizer.decode(ids)


def tiny(**options):
    words = ["[UNK]", "<s>", "</s>", "a", "b", "c", "(", ")", "."]
    backend = Tokenizer(models.WordLevel({word: at for at, word in enumerate(words)}, "[UNK]"))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    ends = [("<s>", 1), ("</s>", 2)]
    backend.post_processor = processors.TemplateProcessing("<s> $A </s>", special_tokens=ends)
    backend.enable_truncation(8)
    return Vocabulary(TokenizersBackend(tokenizer_object=backend, **options))


@pytest.mark.parametrize("add", [False, True])
def test_special_tokens_stand_only_around_the_whole(add):
    assert encoded(tiny(), "b c " * 500, 50, add) == [1] * add + [4, 5] * 500 + [2] * add


def test_a_tokenizer_that_looks_far_ahead_gets_the_whole_text():
    vocabulary, text = tiny(), "b " * 50 + "c " * 400 + "."
    vocabulary.tokenizer.backend_tokenizer.normalizer = normalizers.Replace("c " * 200, "a ")
    assert encoded(vocabulary, text, 300) == vocabulary.tokenizer.encode(text)


def test_a_tokenizers_own_steps_are_kept():
    tidy = tiny(clean_up_tokenization_spaces=True)
    assert PlainText(tidy).decode([3, 8], "tokens") == "a."
    own, text = Vocabulary(OwnTokenizer()), "a lamp<|sep|> " * 30
    assert encoded(own, text, 20) == own.tokenizer.encode(text)


@pytest.mark.parametrize("wrong", [-1, 9, 10**30])
def test_a_wrong_id_is_found_anywhere(wrong):
    with pytest.raises(RequestError, match="ids from 0 to 8"):
        PlainText(tiny()).decode([3] * 70_000 + [wrong], "tokens")
