"""Text that goes through no template and no parser, as base models and scripts use it."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Any

from toolwire.models.encoding.ordinary_text import Piece, whole_characters
from toolwire.models.encoding.pieces import refuse_huge
from toolwire.models.encoding.sections import USUAL_CHARACTERS, in_sections
from toolwire.models.ids import Ids, packed
from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import PlainPrompt
from toolwire.models.vocabulary import Vocabulary
from toolwire.parsers import Event, Text

_CHECKED_IDS = 1 << 16  # At a time, so that the event loop gets turns in between.


class PlainText:
    """Here the client writes the whole prompt, so markers in it do become control tokens."""

    def __init__(self, vocabulary: Vocabulary, section_characters: int = USUAL_CHARACTERS) -> None:
        self._vocabulary, self._section_characters = vocabulary, section_characters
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
        if self._backend is None or len(text) <= self._section_characters:
            ids = tokenizer.encode(text, add_special_tokens=add_special_tokens, verbose=False)
            return packed(ids)
        # This call also turns off any truncation and padding that the tokenizer's file asks for.
        sample = tokenizer("a", add_special_tokens=add_special_tokens)
        framed, owners = packed(sample["input_ids"]), sample.sequence_ids()
        first = owners.index(0)
        [bare] = in_sections([("", text, "")], self._encode_bare, self._section_characters).values()
        framed[first : first + owners.count(0)] = bare
        return framed

    def _encode_bare(self, pieces: Sequence[Piece]) -> dict[Piece, Ids]:
        made = self._backend.encode_batch_fast([p[1] for p in pieces], add_special_tokens=False)
        return {piece: packed(each.ids) for piece, each in zip(pieces, made, strict=True)}


def _backend_of(tokenizer: Any) -> Any:
    """The Rust tokenizer, unless there is none or a subclass adds steps of its own."""
    for kind in type(tokenizer).__mro__:
        if "backend_tokenizer" in vars(kind):
            return tokenizer.backend_tokenizer
        if not vars(kind).keys().isdisjoint(["encode", "_encode_plus", "decode", "_decode"]):
            break
    return None


class Unparsed:
    def feed(self, text: str) -> list[Event]:
        return [Text(text)] if text else []

    def finish(self, cut: bool = False) -> list[Event]:
        return []
