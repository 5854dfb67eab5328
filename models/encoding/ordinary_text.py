"""Encode text as the model's tokenizer does, but never to a control token."""

import itertools
from collections.abc import Iterable, Sequence

from tokenizers import AddedToken, Tokenizer

from toolwire.models.encoding.ranks import ranked_bpe
from toolwire.models.ids import Ids, packed
from toolwire.models.prompt.escaping import GUARD, reveal
from toolwire.models.vocabulary import Vocabulary

Piece = tuple[str, str, str]
"""A text between the anchors that stand for the control tokens around it."""

# A control token changes the text beside it: it may swallow whitespace, and SentencePiece-style
# tokenizers treat the very start of a prompt specially. So a piece is encoded between private
# tokens of the same kind, which are then dropped.
_LEFT_ANCHORS = {
    (normalized, strips): f"<{GUARD}{normalized:d}{strips:d}>"
    for normalized, strips in itertools.product([False, True], repeat=2)
}
_RIGHT_ANCHOR = f"<{GUARD}>"
_STRIPPING = {_LEFT_ANCHORS[False, True], _LEFT_ANCHORS[True, True], _RIGHT_ANCHOR}


def whole_characters(text: str) -> str:
    """JSON can carry half of a surrogate pair, which is no character."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


class PlainTokenizer:
    def __init__(self, vocabulary: Vocabulary) -> None:
        is_fast = hasattr(vocabulary.tokenizer, "backend_tokenizer")
        self._backend = _RustBackend(vocabulary) if is_fast else _PythonBackend(vocabulary)
        self._control = {token_id: marker for marker, token_id in vocabulary.control.items()}
        self._control.pop(vocabulary.tokenizer.unk_token_id, None)
        added = vocabulary.tokenizer.added_tokens_decoder.values()
        self._left = {t.content: _LEFT_ANCHORS[t.normalized, t.rstrip] for t in added}
        self._right = {token.content: _RIGHT_ANCHOR for token in added if token.lstrip}

    def pieces(self, texts: Sequence[str], markers: Sequence[str]) -> list[Piece]:
        """One of the markers stands between each two texts."""
        left = map(self._left.get, ["", *markers], itertools.repeat(""))
        right = map(self._right.get, [*markers, ""], itertools.repeat(""))
        return list(zip(left, texts, right, strict=True))

    def encode(self, pieces: Sequence[Piece]) -> list[Ids]:
        whole = [(left, whole_characters(reveal(text)), right) for left, text, right in pieces]
        return [self._without_control(ids) for ids in self._backend.encode(whole)]

    def _without_control(self, ids: Ids) -> Ids:
        """Some vocabularies reach a control token from plain text. Spell those out."""
        if self._control.keys().isdisjoint(ids):
            return ids
        reached = self._control.keys() & set(ids)
        spelled = {token_id: self._backend.spell(self._control[token_id]) for token_id in reached}
        return packed(itertools.chain.from_iterable(spelled.get(each, (each,)) for each in ids))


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
        anchors = [
            AddedToken(text, normalized=normalized, rstrip=strips)
            for (normalized, strips), text in _LEFT_ANCHORS.items()
        ]
        anchors.append(AddedToken(_RIGHT_ANCHOR, normalized=False, lstrip=True))
        plain.add_tokens([*words.values(), *anchors])
        real = {token.content: token_id for token_id, token in words.items()}
        # The added words are numbered anew here. Every other id is the original's.
        self._real_ids = {
            own_id: real.get(token.content, own_id)
            for own_id, token in plain.get_added_tokens_decoder().items()
        }
        self._ranked = ranked_bpe(vocabulary, real)

    def encode(self, pieces: Sequence[Piece]) -> Iterable[Ids]:
        made: dict[Piece, Ids] = {}
        if ranked := self._ranked:
            usual = [p for p in pieces if _STRIPPING.isdisjoint(p[::2]) and ranked.takes(p[1])]
            made.update(zip(usual, ranked.encode([text for _, text, _ in usual]), strict=True))
        others = [piece for piece in pieces if piece not in made]
        made.update(zip(others, self._between_anchors(others), strict=True))
        return map(made.__getitem__, pieces)

    def _between_anchors(self, pieces: Sequence[Piece]) -> Iterable[Ids]:
        texts = ["".join(piece) for piece in pieces]
        encodings = (
            self._tokenizer.encode_batch_fast(texts, add_special_tokens=False) if texts else []
        )
        for (left, _, right), encoding in zip(pieces, encodings, strict=True):
            ids = encoding.ids[1 if left else 0 : -1 if right else None]
            is_real = self._real_ids.keys().isdisjoint(ids)
            yield packed(ids if is_real else (self._real_ids.get(each, each) for each in ids))

    def spell(self, marker: str) -> list[int]:
        model = self._tokenizer.model
        return [token.id for character in marker for token in model.tokenize(character)]


class _PythonBackend:
    """A tokenizer without a tokenizer.json. These encode each text between markers by itself."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self._tokenizer, self._markers = vocabulary.tokenizer, vocabulary.control.keys()

    def encode(self, pieces: Sequence[Piece]) -> Iterable[Ids]:
        for left, text, right in pieces:
            if left in _STRIPPING:
                text = text.lstrip()
            if right:
                text = text.rstrip()
            # Added words count too, unless a marker would then be found along with them.
            tokens = self._tokenizer.tokenize(text)
            if not self._markers.isdisjoint(tokens):
                tokens = self._tokenizer.tokenize(text, split_special_tokens=True)
            yield packed(self._tokenizer.convert_tokens_to_ids(tokens))

    def spell(self, marker: str) -> list[int]:
        return list(itertools.chain.from_iterable(self.encode([("", each, "") for each in marker])))
