"""Encode text as the model's tokenizer does, but never to a control token."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

from tokenizers import AddedToken, Tokenizer

from toolwire.models.prompt.escaping import GUARD
from toolwire.models.vocabulary import Vocabulary

Ids = tuple[int, ...]
Piece = tuple[str, str]
"""An anchor, or none at the start of a prompt, and the text after it."""

# SentencePiece-style tokenizers treat the very start of a text specially. So a piece that follows a
# control token is encoded after a private token of the same kind, which is then dropped.
ANCHORS = {False: f"<{GUARD}a>", True: f"<{GUARD}b>"}


class PlainTokenizer:
    def __init__(self, vocabulary: Vocabulary) -> None:
        is_fast = hasattr(vocabulary.tokenizer, "backend_tokenizer")
        self._backend = (
            _RustBackend(vocabulary) if is_fast else _PythonBackend(vocabulary.tokenizer)
        )
        self._control = {token_id: marker for marker, token_id in vocabulary.control.items()}
        self._control.pop(vocabulary.tokenizer.unk_token_id, None)

    def encode(self, pieces: Sequence[Piece]) -> list[Ids]:
        # JSON can carry half of a surrogate pair, which is no character.
        whole = [
            (anchor, text.encode("utf-16", "surrogatepass").decode("utf-16", "replace"))
            for anchor, text in pieces
        ]
        return [self._without_control(ids) for ids in self._backend.encode(whole)]

    def _without_control(self, ids: Ids) -> Ids:
        """Some vocabularies reach a control token from plain text. Spell those out."""
        if self._control.keys().isdisjoint(ids):
            return ids
        reached = self._control.keys() & set(ids)
        spelled = {token_id: self._backend.spell(self._control[token_id]) for token_id in reached}
        return tuple(itertools.chain.from_iterable(spelled.get(each, (each,)) for each in ids))


class _RustBackend:
    """A tokenizer.json without its control tokens. It works in parallel, and outside the GIL."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        original = vocabulary.tokenizer.backend_tokenizer
        self._tokenizer = plain = Tokenizer(original.model)
        plain.normalizer, plain.pre_tokenizer = original.normalizer, original.pre_tokenizer
        words = {
            token_id: token
            for token_id, token in original.get_added_tokens_decoder().items()
            if token.content not in vocabulary.control
        }
        anchors = [AddedToken(text, normalized=kind) for kind, text in ANCHORS.items()]
        plain.add_tokens([*words.values(), *anchors])
        # Looking ids up here also lets all cached pieces share one object per id.
        self._real_ids = list(
            range(max(vocabulary.size, max(plain.get_added_tokens_decoder()) + 1))
        )
        for token_id, token in words.items():
            self._real_ids[plain.token_to_id(token.content)] = token_id

    def encode(self, pieces: Sequence[Piece]) -> Iterable[Ids]:
        texts = [anchor + text for anchor, text in pieces]
        encodings = (
            self._tokenizer.encode_batch_fast(texts, add_special_tokens=False) if texts else []
        )
        for (anchor, _), encoding in zip(pieces, encodings, strict=True):
            yield tuple(map(self._real_ids.__getitem__, encoding.ids[bool(anchor) :]))

    def spell(self, marker: str) -> list[int]:
        model = self._tokenizer.model
        return [token.id for character in marker for token in model.tokenize(character)]


class _PythonBackend:
    """A tokenizer without a tokenizer.json. These encode each text between markers by itself."""

    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer

    def encode(self, pieces: Sequence[Piece]) -> Iterable[Ids]:
        for _, text in pieces:
            tokens = self._tokenizer.tokenize(text, split_special_tokens=True)
            yield tuple(self._tokenizer.convert_tokens_to_ids(tokens))

    def spell(self, marker: str) -> list[int]:
        return list(itertools.chain.from_iterable(self.encode([("", each) for each in marker])))
