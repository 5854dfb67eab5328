"""The cache behind the size flags, in which one API key cannot flush another's entries."""

import threading
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterator, MutableMapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from toolwire.models.keyed_threads import current_key

K = TypeVar("K")
V = TypeVar("V")


@dataclass(eq=False, slots=True)
class _Entry(Generic[V]):
    value: V
    size: int
    owner: str
    by_use: "OrderedDict[_Entry[V], Any]"
    """The keys of all the owner's entries."""


class BoundedCache(MutableMapping[K, V]):
    """When full, drops the least recently used entry of the owner that holds most.

    Skips a value larger than the whole cache, so a size of 0 turns it off. Safe for threads.
    """

    def __init__(self, maxsize: int, getsizeof: Callable[[V], int]) -> None:
        self.maxsize, self.currsize, self._size_of = maxsize, 0, getsizeof
        self._entries: dict[K, _Entry[V]] = {}
        self._by_use: defaultdict[str, OrderedDict[_Entry[V], K]] = defaultdict(OrderedDict)
        self._held: Counter[str] = Counter()
        self._lock = threading.Lock()

    def put(self, key: K, value: V, owner: str) -> None:
        """`owner` stands for an API key. It is never something that a client can choose."""
        if (size := self._size_of(value)) > self.maxsize:
            return
        with self._lock:
            self._remove(key)
            entry = _Entry(value, size, owner, self._by_use[owner])
            self._entries[key], entry.by_use[entry] = entry, key
            self._held[owner] += size
            self.currsize += size
            while self.currsize > self.maxsize:
                most = max(self._held, key=self._held.__getitem__)
                self._remove(self._by_use[most].popitem(last=False)[1])

    def get(self, key: K, default: V | None = None) -> V | None:  # type: ignore[override]
        """It takes no lock: threads that read by the thousand would queue at it."""
        if (entry := self._entries.get(key)) is None:
            return default
        try:
            entry.by_use.move_to_end(entry)
        except KeyError:  # It has just been dropped.
            return default
        return entry.value

    def pop(self, key: K, default: V | None = None) -> V | None:  # type: ignore[override]
        with self._lock:
            return entry.value if (entry := self._remove(key)) else default

    def __setitem__(self, key: K, value: V) -> None:
        self.put(key, value, current_key.get())

    def __getitem__(self, key: K) -> V:
        return self.get(key, self._entries[key].value)  # type: ignore[return-value]

    def __delitem__(self, key: K) -> None:
        with self._lock:
            if not self._remove(key):
                raise KeyError(key)

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def __iter__(self) -> Iterator[K]:
        return iter(list(self._entries))

    def __len__(self) -> int:
        return len(self._entries)

    def _remove(self, key: K) -> _Entry[V] | None:
        if entry := self._entries.pop(key, None):
            entry.by_use.pop(entry, None)
            self._held[entry.owner] -= entry.size
            self.currsize -= entry.size
            if not entry.by_use:
                del self._by_use[entry.owner], self._held[entry.owner]
        return entry
