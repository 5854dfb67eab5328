"""Turn a rendered prompt into ids, one cached piece at a time."""

import sys
import threading
from collections.abc import Sequence

from cachetools import LRUCache

from toolwire.models.metrics import CacheCounter
from toolwire.models.prompt.escaping import reveal
from toolwire.models.prompt.plain import ANCHORS, Ids, PlainTokenizer
from toolwire.models.request import Scope
from toolwire.models.vocabulary import Vocabulary

_ENTRY_OVERHEAD = 400
_COUNTER = CacheCounter("encoding")


class Encoder:
    def __init__(self, vocabulary: Vocabulary, cache_bytes: int) -> None:
        self._plain = PlainTokenizer(vocabulary)
        self._marker_ids = {marker: (token_id,) for marker, token_id in vocabulary.control.items()}
        added = vocabulary.tokenizer.added_tokens_decoder.values()
        self._strip_before = {token.content for token in added if token.lstrip}
        self._strip_after = {token.content for token in added if token.rstrip}
        self._anchors = {token.content: ANCHORS[token.normalized] for token in added}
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
