"""The cache behind the size flags, in which one API key cannot flush another's entries."""

import threading
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Callable, Iterator, MutableMapping
from dataclasses import dataclass
from typing import Generic, TypeVar

from toolwire.models.keyed_threads import current_key

K = TypeVar("K")
V = TypeVar("V")


@dataclass(eq=False, slots=True)
class _Entry(Generic[V]):
    value: V
    size: int
    owner: str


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
        entry = _Entry(value, self._size_of(value), owner)
        if entry.size > self.maxsize:
            return
        with self._lock:
            self._remove(key)
            self._entries[key], self._by_use[owner][entry] = entry, key
            self._held[owner] += entry.size
            self.currsize += entry.size
            while self.currsize > self.maxsize:
                most = max(self._held, key=self._held.__getitem__)
                self._remove(next(iter(self._by_use[most].values())))

    def get(self, key: K, default: V | None = None) -> V | None:  # type: ignore[override]
        with self._lock:
            if (entry := self._entries.get(key)) is None:
                return default
            self._by_use[entry.owner].move_to_end(entry)
            return entry.value

    def pop(self, key: K, default: V | None = None) -> V | None:  # type: ignore[override]
        with self._lock:
            return entry.value if (entry := self._remove(key)) else default

    def __setitem__(self, key: K, value: V) -> None:
        self.put(key, value, current_key.get())

    def __getitem__(self, key: K) -> V:
        with self._lock:
            entry = self._entries[key]
            self._by_use[entry.owner].move_to_end(entry)
            return entry.value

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
            del self._by_use[entry.owner][entry]
            self._held[entry.owner] -= entry.size
            self.currsize -= entry.size
            if not self._by_use[entry.owner]:
                del self._by_use[entry.owner], self._held[entry.owner]
        return entry
