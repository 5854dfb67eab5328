"""One thread that shares its time equally among keys, and a key's time among its tasks."""

import queue
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextvars import Context, copy_context
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, TypeVar

T = TypeVar("T")
_SECONDS = attrgetter("seconds")


@dataclass(eq=False)
class _Shift:
    work: Iterator[Any]
    seconds: float = 0
    context: Context = field(default_factory=copy_context)
    results: queue.SimpleQueue[Any] = field(default_factory=queue.SimpleQueue)


@dataclass(eq=False)
class _Share:
    """One key's."""

    key: Hashable
    seconds: float
    running: list[_Shift] = field(default_factory=list)
    waiting: list[_Shift] = field(default_factory=list)


class TimeSlices:
    def __init__(self, places: int) -> None:
        """So many tasks run at once. A key that has none running never waits for a place."""
        self._places, self._changed = places, threading.Condition()
        self._shares: dict[Hashable, _Share] = {}
        threading.Thread(target=self._serve, name="engine", daemon=True).start()

    def run(self, work: Iterator[T | None], key: Hashable) -> Iterator[T]:
        """`work` gives way at each `yield`. All that it yields or raises comes out, but None."""
        shift = _Shift(work)
        with self._changed:
            least = min(map(_SECONDS, self._shares.values()), default=0)
            self._shares.setdefault(key, _Share(key, least)).waiting.append(shift)
            self._changed.notify()
        while not isinstance(result := shift.results.get(), Exception):
            yield result
        if not isinstance(result, StopIteration):
            raise result

    def call(self, function: Callable[[], object]) -> None:
        """Between two steps."""
        list(self.run((function() for _ in range(1)), function))

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._shares)
                self._fill_places()
                share = min(reversed(self._shares.values()), key=_SECONDS)
            shift, start = min(share.running, key=_SECONDS), time.perf_counter()
            try:
                result = shift.context.run(next, shift.work)
            except Exception as error:
                result = error
                with self._changed:
                    share.running.remove(shift)
                    if not (share.running or share.waiting):
                        del self._shares[share.key]
            for payer in shift, share:
                payer.seconds += time.perf_counter() - start
            if result is not None:
                shift.results.put(result)

    def _fill_places(self) -> None:
        while wanting := [share for share in self._shares.values() if share.waiting]:
            share = min(wanting, key=lambda each: len(each.running))
            taken = sum(len(each.running) for each in self._shares.values())
            if share.running and taken >= self._places:
                return
            shift = share.waiting.pop(0)
            shift.seconds = min(map(_SECONDS, share.running), default=0)
            share.running.insert(0, shift)
