"""Keep a process small, and its collections of garbage short."""

import ctypes
import functools
import gc
import math
import platform
import threading
import time

import psutil

GROWTH_BYTES = 16 << 20
"""How much a process grows before it looks for memory to return."""
_LONG_COLLECTION_SECONDS = 0.01
_THAW_BYTES, _THAW_SECONDS = 32 << 20, 120
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@functools.cache
def return_freed_memory() -> None:
    """glibc otherwise keeps it apart for each thread that freed it.

    It costs a process that does not grow one look at its size each second.
    """
    if _glibc():
        threading.Thread(target=_trim_on_growth, name="trim", daemon=True).start()


def trim() -> None:
    """Return it now, as after work that took gigabytes for a moment."""
    if libc := _glibc():
        libc.malloc_trim(ctypes.c_size_t(0))


@functools.cache
def _glibc() -> ctypes.CDLL | None:
    if platform.libc_ver()[0] != "glibc":
        return None
    libc = ctypes.CDLL(None)
    # `malloc_trim` spares the end of a thread's heap, which may otherwise keep 64 MiB.
    libc.mallopt(_M_TRIM_THRESHOLD, 4 << 20)
    libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # The call above would leave it at 128 KiB.
    return libc


def _trim_on_growth() -> None:
    process, least = psutil.Process(), 0
    while True:
        if process.memory_info().rss > least + GROWTH_BYTES:
            trim()
            least = process.memory_info().rss
        time.sleep(1)
        least = min(least, process.memory_info().rss)


@functools.cache
def keep_collections_short() -> None:
    """A collection stops all streams, and would walk the libraries and caches again and again.

    So what has survived a long one is frozen, and left out of the next. It is still freed with its
    last reference. Only its cycles need a thaw, which comes after some growth or some minutes.
    """
    gc.callbacks.append(_Freezer().watch)
    gc.collect()


class _Freezer:
    def __init__(self) -> None:
        self._process, self._start, self._is_thawed = psutil.Process(), 0.0, False
        self._least, self._due = 0, math.inf

    def watch(self, phase: str, info: dict[str, int]) -> None:
        if phase == "start":
            self._start = time.thread_time()
            self._is_thawed = info["generation"] == 2 and self._thaw_if_due()
        elif self._is_thawed:
            gc.freeze()
        elif time.thread_time() - self._start > _LONG_COLLECTION_SECONDS:
            gc.freeze()
            self._due = min(self._due, time.monotonic() + _THAW_SECONDS)

    def _thaw_if_due(self) -> bool:
        size = self._process.memory_info().rss
        if size <= self._least + _THAW_BYTES and time.monotonic() < self._due:
            self._least = min(self._least, size)
            return False
        self._least, self._due = size, math.inf
        gc.unfreeze()
        return True
