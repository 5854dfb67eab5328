"""Byte-level BPE on tiktoken, which is several times as fast, where it must give the same ids.

The tokenizer merges the pairs on its list, in that order. tiktoken merges any pair that spells a
token, the lowest id first. Merges inside a token's span happen as they would in that token alone.
So the two agree if the list is in the order of the ids, and each token's own bytes merge into it.
"""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy
import orjson
import tiktoken

from toolwire.models.ids import Ids, packed
from toolwire.models.vocabulary import Vocabulary

_SEPARATOR = "\0"
_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_SUFFIX, _LEAD = "(?i:'s|'t|'re|'ve|'m|'ll|'d)", r"[^\r\n\p{L}\p{N}]?"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_WORDS_AND_SIGNS = [
    (rf"{_SUFFIX}|{_LEAD}\p{{L}}+", r"[^\s\p{L}\p{N}]+[\r\n]*"),
    (rf"{_SUFFIX}|{_LEAD}[\p{{L}}\p{{M}}]+", r"[^\s\p{L}\p{M}\p{N}]+[\r\n]*"),
    *(
        (
            f"{_LEAD}{_UPPER}*{_LOWER}+{end}|{_LEAD}{_UPPER}+{_LOWER}*{end}",
            r"[^\s\p{L}\p{N}]+[\r\n/]*",
        )
        for end in ("", f"{_SUFFIX}?")
    ),
]
PATTERNS = [
    rf"{words}|{digits}| ?{signs}|\s*[\r\n]+|\s+(?!\S)|\s+"
    for words, signs in _WORDS_AND_SIGNS
    for digits in (r"\p{N}", r"\p{N}{1,3}")
]
"""Llama's, Qwen's, Mistral's and OpenAI's. They skip no text, and mean the same to both."""
_AT_MOST_COMPOSING = [{}, {"type": "NFC"}, {"type": "Sequence", "normalizers": []}]
_LONGEST_TEXT = 50_000  # A far longer run of spaces overflows the stack of tiktoken's regex.


class RankedBpe:
    def __init__(self, pattern: str, ranks: dict[bytes, int], words: Iterable[str]) -> None:
        self._bytes = bytes(byte for byte in range(256) if bytes([byte]) in ranks)
        self._words = re.compile("|".join(re.escape(_composed(word)) for word in words) or r"\A\0")
        self._separator = max(ranks.values()) + 1
        self._encoding = tiktoken.Encoding(
            "", pat_str=pattern, mergeable_ranks=ranks, special_tokens={_SEPARATOR: self._separator}
        )
        ranks.clear()  # It keeps them only to be pickled.

    def takes(self, text: str) -> bool:
        """The libraries may know different versions of Unicode, so nothing unusual goes here."""
        return (
            len(text) <= _LONGEST_TEXT
            and text.replace("\n", " ").replace("\t", " ").replace("\r", " ").isprintable()
            and unicodedata.is_normalized("NFC", text)
            and not text.encode().translate(None, self._bytes)
            and not self._words.search(text)
        )

    def encode(self, texts: Sequence[str]) -> list[Ids]:
        """In one call, since each would wait to get the interpreter's lock back."""
        whole = "".join(text + _SEPARATOR for text in texts)
        ids = self._encoding.encode_to_numpy(whole, allowed_special="all")
        ends, numbers = numpy.flatnonzero(ids == self._separator).tolist(), packed(ids.tobytes())
        return [numbers[before + 1 : end] for before, end in itertools.pairwise([-1, *ends])]


def ranked_bpe(vocabulary: Vocabulary, words: Iterable[str]) -> RankedBpe | None:
    """None for a tokenizer of any other kind. It leaves texts with an added word alone."""
    if vocabulary.tokenizer not in _BUILT:
        _BUILT[vocabulary.tokenizer] = _converted(vocabulary, words)
    return _BUILT[vocabulary.tokenizer]


_BUILT: WeakKeyDictionary[Any, RankedBpe | None] = WeakKeyDictionary()


def _converted(vocabulary: Vocabulary, words: Iterable[str]) -> RankedBpe | None:
    backend = vocabulary.tokenizer.backend_tokenizer
    pattern = _pattern(_settings(backend.pre_tokenizer))
    if not pattern or _settings(backend.normalizer) not in _AT_MOST_COMPOSING:
        return None
    model = _settings(backend.model)
    options = "dropout", "continuing_subword_prefix", "end_of_word_suffix"
    if model["type"] != "BPE" or any(map(model.get, options)):
        return None
    ids, merges = model["vocab"], model["merges"]
    results = [ids[left + right] for left, right in merges]
    if results != sorted(results):
        return None
    if not model["ignore_merges"]:  # A token that its own bytes do not merge into is never made.
        ids = {k: v for k, v in ids.items() if [t.id for t in backend.model.tokenize(k)] == [v]}
    elif len(merges) != sum(k[:at] in ids and k[at:] in ids for k in ids for at in range(len(k))):
        return None  # A whole word then needs no merges, so the list has to hold every pair.
    ranks = {vocabulary.token_bytes[each]: each for each in ids.values()}
    is_spelt_in_bytes = len(ranks) == len(ids) and ranks.get(b" ", -1) == ids.get("Ġ")
    return RankedBpe(pattern, ranks, words) if is_spelt_in_bytes else None


def _pattern(pre_tokenizer: dict[str, Any]) -> str | None:
    match pre_tokenizer.get("pretokenizers", [pre_tokenizer]):
        case [{"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}]:
            return _GPT2
        case [
            {"behavior": "Isolated", "invert": False, "pattern": {"Regex": str(pattern)}}
            | {"behavior": "Removed", "invert": True, "pattern": {"Regex": str(pattern)}},
            {"type": "ByteLevel", "add_prefix_space": False, "use_regex": False},
        ] if pattern in PATTERNS:
            return pattern
    return None


def _settings(step: Any) -> dict[str, Any]:
    settings: dict[str, Any] = orjson.loads(step.__getstate__()) if step is not None else {}
    return settings


def _composed(word: str) -> str:
    return unicodedata.normalize("NFC", word)
