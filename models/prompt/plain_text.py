"""Text that goes through no template and no parser, as base models and scripts use it."""

import copy
from collections.abc import Sequence
from functools import cached_property

from toolwire.models.prompt.encoder import refuse_huge
from toolwire.models.prompt.plain import whole_characters
from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import PlainPrompt
from toolwire.models.vocabulary import Vocabulary
from toolwire.parsers import Event, Text


class PlainText:
    """Here the client writes the whole prompt, so markers in it do become control tokens."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary

    def encode(self, prompt: PlainPrompt, max_length: int) -> list[int]:
        if not isinstance(prompt.given, str):
            self._check(prompt.given, "prompt")
            return prompt.given
        text = whole_characters(prompt.given)
        refuse_huge(text, lambda piece: len(self._encode(piece, False)), max_length)
        return self._encode(text, prompt.add_special_tokens)

    def decode(self, ids: Sequence[int], param: str) -> str:
        """Unlike joined token bytes, this undoes the space that some tokenizers put first."""
        self._check(ids, param)
        return str(self._vocabulary.tokenizer.decode(ids))

    def _check(self, ids: Sequence[int], param: str) -> None:
        size = self._vocabulary.size
        if ids and not 0 <= min(ids) <= max(ids) < size:
            raise RequestError(f"{param} takes token ids from 0 to {size - 1}", param)

    @cached_property
    def bytes_without_special(self) -> dict[int, bytes]:
        vocabulary = self._vocabulary
        table = copy.copy(vocabulary.token_bytes)
        table.update(dict.fromkeys(vocabulary.ids_of(vocabulary.special), b""))
        return table

    def _encode(self, text: str, add_special_tokens: bool) -> list[int]:
        tokenizer = self._vocabulary.tokenizer
        return list(tokenizer.encode(text, add_special_tokens=add_special_tokens, verbose=False))


class Unparsed:
    def feed(self, text: str) -> list[Event]:
        return [Text(text)] if text else []

    def finish(self, cut: bool = False) -> list[Event]:
        return []
