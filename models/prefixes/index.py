"""Keep each conversation's last prompt, so that the next is split and looked up only from there.

A prompt is kept up to its last stop token, which no piece and no turn reaches across.
"""

import sys
import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from toolwire.models.bounded_cache import BoundedCache
from toolwire.models.ids import NO_IDS, Ids
from toolwire.models.metrics import CacheCounter
from toolwire.models.request.conversation import Message
from toolwire.models.request.request import Scope
from toolwire.models.vocabulary import Vocabulary

_Key = tuple[Scope, int]
_ENTRY_OVERHEAD = 600
_COUNTER = CacheCounter("prompt")


@dataclass(frozen=True, slots=True)
class Beginning:
    """All that comes before a stop token."""

    text: str
    stop: str
    ids: Ids
    hash: int
    """Where `chain` has got to."""


NO_BEGINNING = Beginning("", "", NO_IDS, 0)


class Beginnings:
    def __init__(
        self, vocabulary: Vocabulary, split: Callable[[str], list[str]], max_bytes: int
    ) -> None:
        self._control, self._split = vocabulary.control, split
        self._known: BoundedCache[_Key, Beginning] = BoundedCache(max_bytes, _size)
        self._lock = threading.Lock()

    def resume(
        self, messages: Sequence[Message], rendered: str, scope: Scope
    ) -> tuple[Beginning, list[str]]:
        """A prompt's known beginning and its parts, of which an empty first stands for that."""
        keys = (_key(messages, at, scope) for at in reversed(range(len(messages))))
        with self._lock:
            key = next(filter(self._known.__contains__, keys), None)
            known = self._known.pop(key) if key else None
        # The messages only suggest a prompt: a template may have rewritten its earlier turns.
        if known and rendered.startswith(known.text):
            parts = self._split(rendered[len(known.text) :])
            if parts[:2] == ["", known.stop]:
                _COUNTER.hits.inc()
                return known, parts
        _COUNTER.misses.inc()
        return NO_BEGINNING, self._split(rendered)

    def keep(self, messages: Sequence[Message], scope: Scope, beginning: Beginning) -> None:
        with self._lock:
            self._known[_key(messages, len(messages) - 1, scope)] = beginning

    def last_stop(self, parts: Sequence[str], stop_ids: Collection[int]) -> int | None:
        markers = range(len(parts) - 2, 0, -2)
        return next((at for at in markers if self._control[parts[at]] in stop_ids), None)


def _key(messages: Sequence[Message], at: int, scope: Scope) -> _Key:
    return scope, hash((at, messages[at].content, messages[at].call_id))


def _size(beginning: Beginning) -> int:
    return sys.getsizeof(beginning.text) + sys.getsizeof(beginning.ids) + _ENTRY_OVERHEAD
