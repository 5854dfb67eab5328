"""Turn a rendered prompt into ids, one cached piece at a time."""

import itertools
import sys
import threading
from collections.abc import Sequence

from cachetools import LRUCache
from tokenizers import AddedToken, Tokenizer

from toolwire.models.errors import LoadError
from toolwire.models.metrics import CacheCounter
from toolwire.models.prompt.escaping import GUARD, reveal
from toolwire.models.request import Scope
from toolwire.models.vocabulary import Vocabulary

Ids = tuple[int, ...]

_ENTRY_OVERHEAD = 400
_COUNTER = CacheCounter("encoding")


class Encoder:
    def __init__(self, vocabulary: Vocabulary, cache_bytes: int) -> None:
        self._plain = _PlainTokenizer(vocabulary)
        self._marker_ids = {marker: (token_id,) for marker, token_id in vocabulary.control.items()}
        added = vocabulary.tokenizer.added_tokens_decoder.values()
        self._strip_before = {token.content for token in added if token.lstrip}
        self._strip_after = {token.content for token in added if token.rstrip}
        self._anchors = {token.content: _ANCHORS[token.normalized] for token in added}
        self._cache: LRUCache[tuple[Scope, str, str], tuple[Ids, int]] = LRUCache(
            cache_bytes, getsizeof=lambda entry: entry[1]
        )
        self._lock = threading.Lock()

    def encode(self, parts: Sequence[str], fixed: dict[int, Ids], scope: Scope) -> list[Ids]:
        """The ids of each part. `fixed` gives some of them, by their place."""
        ids = [self._marker_ids[part] if at % 2 else () for at, part in enumerate(parts)]
        keys = {
            at: (scope, *self._piece(parts, at))
            for at in range(0, len(parts), 2)
            if parts[at] and at not in fixed
        }
        with self._lock:
            known = {key: self._cache.get(key) for key in keys.values()}
        cold = [key for key, entry in known.items() if entry is None]
        encoded = self._plain.encode([(anchor, reveal(text)) for _, anchor, text in cold])
        with self._lock:
            for key, piece in zip(cold, encoded, strict=True):
                size = sys.getsizeof(key[2]) + sys.getsizeof(piece) + _ENTRY_OVERHEAD
                known[key] = piece, size
                if size <= self._cache.maxsize:
                    self._cache[key] = piece, size
        _COUNTER.hits.inc(len(known) - len(cold))
        _COUNTER.misses.inc(len(cold))
        found = {at: entry[0] for at, key in keys.items() if (entry := known[key])}
        for at, piece in (found | fixed).items():
            ids[at] = piece
        return ids

    def _piece(self, parts: Sequence[str], at: int) -> tuple[str, str]:
        text, before = parts[at], parts[at - 1] if at else ""
        if before in self._strip_after:
            text = text.lstrip()
        if at + 1 < len(parts) and parts[at + 1] in self._strip_before:
            text = text.rstrip()
        return self._anchors.get(before, ""), text


# SentencePiece-style tokenizers treat the very start of a text specially. So a piece that follows a
# control token is encoded after a private token of the same kind, which is then dropped.
_ANCHORS = {False: f"<{GUARD}a>", True: f"<{GUARD}b>"}


class _PlainTokenizer:
    """The model's tokenizer without its control tokens."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        original = getattr(vocabulary.tokenizer, "backend_tokenizer", None)
        if original is None:
            raise LoadError(
                "this tokenizer has no tokenizer.json; name one that has with --tokenizer"
            )
        self._tokenizer = plain = Tokenizer(original.model)
        plain.normalizer, plain.pre_tokenizer = original.normalizer, original.pre_tokenizer
        words = {
            token_id: token
            for token_id, token in original.get_added_tokens_decoder().items()
            if token.content not in vocabulary.control
        }
        anchors = [AddedToken(text, normalized=kind) for kind, text in _ANCHORS.items()]
        plain.add_tokens([*words.values(), *anchors])
        # Looking ids up here also lets all cached pieces share one object per id.
        self._real_ids = list(
            range(max(vocabulary.size, max(plain.get_added_tokens_decoder()) + 1))
        )
        for token_id, token in words.items():
            self._real_ids[plain.token_to_id(token.content)] = token_id
        self._control = {token_id: marker for marker, token_id in vocabulary.control.items()}
        self._control.pop(vocabulary.tokenizer.unk_token_id, None)

    def encode(self, pieces: Sequence[tuple[str, str]]) -> list[Ids]:
        """Encode texts, each after its anchor, in parallel."""
        return [self._without_control(ids) for ids in self._encode(pieces)]

    def _encode(self, pieces: Sequence[tuple[str, str]]) -> list[Ids]:
        # JSON can carry half of a surrogate pair, which is no character.
        texts = [
            (anchor + text).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            for anchor, text in pieces
        ]
        encodings = self._tokenizer.encode_batch_fast(texts, add_special_tokens=False)
        return [
            tuple(map(self._real_ids.__getitem__, encoding.ids[bool(anchor) :]))
            for (anchor, _), encoding in zip(pieces, encodings, strict=True)
        ]

    def _without_control(self, ids: Ids) -> Ids:
        """Some vocabularies reach a control token from plain text. Spell those out."""
        if self._control.keys().isdisjoint(ids):
            return ids
        spelled = (
            self._encode([(_ANCHORS[True], character) for character in self._control[token_id]])
            if token_id in self._control
            else [(token_id,)]
            for token_id in ids
        )
        return tuple(itertools.chain.from_iterable(itertools.chain.from_iterable(spelled)))
