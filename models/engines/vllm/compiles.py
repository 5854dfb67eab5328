"""Threads for xgrammar, which compiles the grammars that clients write, and may take minutes."""

import os
from collections.abc import Callable, Hashable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")
_THREADS_PER_LANE = 4


class Compiles:
    def __init__(self) -> None:
        self._lanes: WeakValueDictionary[Hashable, ThreadPoolExecutor] = WeakValueDictionary()

    def submit(
        self, compile: Callable[[], T], lane: Hashable, is_dropped: Callable[[], bool]
    ) -> Future[T | None]:
        """It waits only for others in its own lane."""
        if (pool := self._lanes.get(lane)) is None:
            pool = self._lanes[lane] = ThreadPoolExecutor(_THREADS_PER_LANE, "grammar", _give_way)
        # A lane lives as long as work in it holds it.
        return pool.submit(lambda _: None if is_dropped() else compile(), pool)


def _give_way() -> None:
    """On Linux this holds for one thread, and for those that xgrammar starts from it."""
    os.nice(10)
