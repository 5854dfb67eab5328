"""Text that goes through no template and no parser, as base models and scripts use it."""

import copy
import itertools
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

from toolwire.models.encoding.ordinary_text import whole_characters
from toolwire.models.encoding.pieces import refuse_huge
from toolwire.models.ids import Ids, packed
from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import PlainPrompt
from toolwire.models.vocabulary import Vocabulary
from toolwire.parsers import Event, Text

_SLICE_CHARACTERS = 1 << 15
_CONTEXT_CHARACTERS = 256
_TRIED_CUTS = 8
_CHECKED_IDS = 1 << 16  # At a time, so that the event loop gets turns in between.
# Inside a run of letters, digits or spaces, a token can depend on how far away the run ends.
_END_OF_RUN = re.compile(r"(?<=\S)\s|(?<=\w)\W|(?<=[^\W\d])\d")


class PlainText:
    """Here the client writes the whole prompt, so markers in it do become control tokens."""

    def __init__(self, vocabulary: Vocabulary, slice_characters: int = _SLICE_CHARACTERS) -> None:
        self._vocabulary, self._slice_characters = vocabulary, slice_characters
        self._backend = _backend_of(vocabulary.tokenizer)

    def encode(self, prompt: PlainPrompt, max_length: int) -> Sequence[int]:
        if not isinstance(prompt.given, str):
            self._check(prompt.given, "prompt")
            return prompt.given
        text = prompt.given if prompt.given.isascii() else whole_characters(prompt.given)
        refuse_huge(text, lambda piece: len(self._encode(piece, False)), max_length)
        return self._encode(text, prompt.add_special_tokens)

    def decode(self, ids: Sequence[int], param: str) -> str:
        """Unlike joined token bytes, this undoes the space that some tokenizers put first."""
        self._check(ids, param)
        tokenizer = self._vocabulary.tokenizer
        if self._backend is None or tokenizer.clean_up_tokenization_spaces:
            return str(tokenizer.decode(ids))
        # Only the batch form lets go of the interpreter's lock.
        return str(self._backend.decode_batch([ids], skip_special_tokens=False)[0])

    def _check(self, ids: Sequence[int], param: str) -> None:
        size = self._vocabulary.size
        for start in range(0, len(ids), _CHECKED_IDS):
            some = ids[start : start + _CHECKED_IDS]
            if not 0 <= min(some) <= max(some) < size:
                raise RequestError(f"{param} takes token ids from 0 to {size - 1}", param)

    @cached_property
    def bytes_without_special(self) -> dict[int, bytes]:
        vocabulary = self._vocabulary
        table = copy.copy(vocabulary.token_bytes)
        table.update(dict.fromkeys(vocabulary.ids_of(vocabulary.special), b""))
        return table

    def _encode(self, text: str, add_special_tokens: bool) -> Ids:
        tokenizer = self._vocabulary.tokenizer
        if self._backend is None or len(text) <= self._slice_characters:
            ids = tokenizer.encode(text, add_special_tokens=add_special_tokens, verbose=False)
            return packed(ids)
        # This call also turns off any truncation and padding that the tokenizer's file asks for.
        sample = tokenizer("a", add_special_tokens=add_special_tokens)
        framed, owners = packed(sample["input_ids"]), sample.sequence_ids()
        first = owners.index(0)
        framed[first : first + owners.count(0)] = _in_slices(
            text, self._encode_bare, self._slice_characters
        )
        return framed

    def _encode_bare(self, text: str) -> list[int]:
        ids: list[int] = self._backend.encode_batch_fast([text], add_special_tokens=False)[0].ids
        return ids


def _backend_of(tokenizer: Any) -> Any:
    """The Rust tokenizer, unless there is none or a subclass adds steps of its own."""
    for kind in type(tokenizer).__mro__:
        if "backend_tokenizer" in vars(kind):
            return tokenizer.backend_tokenizer
        if not vars(kind).keys().isdisjoint(["encode", "_encode_plus", "decode", "_decode"]):
            break
    return None


def _in_slices(text: str, encode: Callable[[str], list[int]], size: int) -> Ids:
    """The ids of the whole text, which in one piece would take a hundred times its memory.

    Each slice is encoded behind the end of the one before, whose ids are then dropped. So it starts
    as it would in the whole, and a tokenizer that puts a space first does that only once.
    """
    whole, start, reach = packed(), 0, size
    context: list[int] = []
    while start < len(text):
        end, next_context = _cut(text, start + reach, encode, size)
        ids = encode(text[max(0, start - _CONTEXT_CHARACTERS) : end])
        if ids[: len(context)] != context:  # Text far behind the cut has changed what is before it.
            return packed(encode(text))
        tail = next_context[len(next_context) // 2 :]
        if ids[len(ids) - len(tail) :] == tail:
            whole.fromlist(ids[len(context) :])
            start, reach, context = end, size, next_context
        else:  # The context is too short to end as the slice does. Doubling keeps the work linear.
            reach = 2 * (end - start)
    return whole


def _cut(
    text: str, earliest: int, encode: Callable[[str], list[int]], size: int
) -> tuple[int, list[int]]:
    """A place that no token reaches across, and the ids of the context before it."""
    for start in range(earliest, len(text), size):
        for found in itertools.islice(_END_OF_RUN.finditer(text, start, start + size), _TRIED_CUTS):
            cut = found.start()
            first = max(0, cut - _CONTEXT_CHARACTERS)
            context = encode(text[first:cut])
            if (
                context
                and encode(text[first : cut + _CONTEXT_CHARACTERS])[: len(context)] == context
            ):
                return cut, context
    return len(text), []


class Unparsed:
    def feed(self, text: str) -> list[Event]:
        return [Text(text)] if text else []

    def finish(self, cut: bool = False) -> list[Event]:
        return []
