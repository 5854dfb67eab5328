"""Threads for xgrammar, which compiles the grammars that clients write, and may take minutes."""

import os
import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar
from weakref import WeakValueDictionary

from cachetools import LRUCache

T = TypeVar("T")
_THREADS_PER_LANE, _THREADS_FOR_KNOWN, _REMEMBERED = 4, 32, 4096


class Compiles:
    def __init__(self) -> None:
        self._lanes: WeakValueDictionary[Hashable, ThreadPoolExecutor] = WeakValueDictionary()
        self._for_known = ThreadPoolExecutor(_THREADS_FOR_KNOWN, "grammar")
        self._known: LRUCache[int, None] = LRUCache(_REMEMBERED)
        self._lock = threading.Lock()

    def submit(
        self, compile: Callable[[], T], tag: str, lane: Hashable, is_dropped: Callable[[], bool]
    ) -> Future[T | None]:
        """A new tag waits only in its own lane. One that was compiled before waits in none."""
        with self._lock:
            pool = self._for_known if hash(tag) in self._known else self._lanes.get(lane)
        if pool is None:
            pool = self._lanes[lane] = ThreadPoolExecutor(_THREADS_PER_LANE, "grammar", _give_way)

        def run(_: object) -> T | None:
            if is_dropped():
                return None
            compiled = compile()
            with self._lock:
                self._known[hash(tag)] = None
            return compiled

        return pool.submit(run, pool)  # A lane lives as long as work in it holds it.


def _give_way() -> None:
    """On Linux this holds for one thread, and for those that xgrammar starts from it."""
    os.nice(10)
