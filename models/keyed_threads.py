"""Threads that are shared out by API key, so that no key waits for another's work."""

import asyncio
import sys
import threading
from collections import OrderedDict
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")

current_key: ContextVar[str] = ContextVar("current_key", default="")
"""Stands for the API key whose work this task or thread does."""
current_model: ContextVar[str] = ContextVar("current_model", default="")
"""Of several models, the one whose work it does. The log names it."""


@dataclass
class _Lane:
    queue: OrderedDict[Future[Any], Callable[[], Any]] = field(default_factory=OrderedDict)
    running: int = 0
    waiting: int = 0


class _Own(threading.local):
    place: "tuple[KeyedThreads, str] | None" = None


_own = _Own()


class KeyedThreads:
    """Each key has its own queue, and runs `per_key` pieces of work at once."""

    def __init__(self, per_key: int, name: str, most_waiting: int = 128) -> None:
        """So many more of a key's threads may be `waiting`."""
        self._per_key, self._most_waiting = per_key, most_waiting
        self._pool = ThreadPoolExecutor(sys.maxsize, name)
        self._lanes: dict[str, _Lane] = {}
        self._lock = threading.Lock()

    def submit(self, key: str, work: Callable[[], T]) -> Future[T]:
        """Cancelling the future drops work that has not begun."""
        future: Future[T] = Future()
        context = copy_context()
        context.run(current_key.set, key)
        future.add_done_callback(partial(self._drop, key))
        with self._lock:
            self._lanes.setdefault(key, _Lane()).queue[future] = partial(context.run, work)
        self._change(key)
        return future

    def run(self, key: str, work: Callable[[], T]) -> asyncio.Future[T]:
        return asyncio.wrap_future(self.submit(key, work))

    def _drop(self, key: str, future: Future[Any]) -> None:
        with self._lock:
            if lane := self._lanes.get(key):
                lane.queue.pop(future, None)

    def _change(self, key: str, running: int = 0, waiting: int = 0) -> None:
        """Count, and start what there is room for."""
        with self._lock:
            lane = self._lanes.setdefault(key, _Lane())
            lane.running += running
            lane.waiting += waiting
            room = self._per_key - lane.running + min(lane.waiting, self._most_waiting)
            starting = [lane.queue.popitem(last=False) for _ in range(min(room, len(lane.queue)))]
            lane.running += len(starting)
            if not lane.running:
                del self._lanes[key]
        for future, work in starting:
            self._pool.submit(self._do, key, future, work)

    def _do(self, key: str, future: Future[T], work: Callable[[], T]) -> None:
        _own.place = self, key
        try:
            if future.set_running_or_notify_cancel():
                future.set_result(work())
        except BaseException as error:
            future.set_exception(error)
        finally:
            del future, work  # An error's traceback holds this frame.
            self._change(key, running=-1)


def in_background(work: Callable[..., object], *arguments: object) -> threading.Thread:
    """On a thread of its own, which works for the same model as this one."""
    thread = threading.Thread(target=copy_context().run, args=(work, *arguments), daemon=True)
    thread.start()
    return thread


@contextmanager
def waiting() -> Iterator[None]:
    """While a thread waits for another process or host, its key's next work may begin."""
    if not _own.place:
        yield
        return
    (threads, key), _own.place = _own.place, None  # One wait within another counts once.
    threads._change(key, waiting=1)
    try:
        yield
    finally:
        _own.place = threads, key
        threads._change(key, waiting=-1)
