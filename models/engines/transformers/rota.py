"""One thread that shares its time equally among tasks, so that a short one passes a long one."""

import queue
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass(eq=False)
class _Shift:
    work: Iterator[Any]
    seconds: float
    results: queue.SimpleQueue[Any] = field(default_factory=queue.SimpleQueue)


class Rota:
    def __init__(self) -> None:
        self._shifts: list[_Shift] = []
        self._changed = threading.Condition()
        threading.Thread(target=self._serve, name="engine", daemon=True).start()

    def run(self, work: Iterator[T | None]) -> Iterator[T]:
        """`work` gives way at each `yield`. All that it yields or raises comes out, but None."""
        with self._changed:
            shift = _Shift(work, min((other.seconds for other in self._shifts), default=0))
            self._shifts.insert(0, shift)
            self._changed.notify()
        while not isinstance(result := shift.results.get(), Exception):
            yield result
        if not isinstance(result, StopIteration):
            raise result

    def call(self, function: Callable[[], object]) -> None:
        """Between two steps."""
        list(self.run(function() for _ in range(1)))

    def _serve(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._shifts)
                shift = min(self._shifts, key=lambda each: each.seconds)
            start = time.perf_counter()
            try:
                result = next(shift.work)
            except Exception as error:
                result = error
                with self._changed:
                    self._shifts.remove(shift)
            shift.seconds += time.perf_counter() - start
            if result is not None:
                shift.results.put(result)
