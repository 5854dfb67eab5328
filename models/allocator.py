"""Have glibc return freed memory, which it otherwise keeps apart for each thread that freed it."""

import ctypes
import functools
import platform
import threading
import time

import psutil

GROWTH_BYTES = 16 << 20
"""How much a process grows before it looks for memory to return."""
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


@functools.cache
def return_freed_memory() -> None:
    """From now on. It costs a process that does not grow one look at its size each second."""
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    # `malloc_trim` spares the end of a thread's heap, which may otherwise keep 64 MiB.
    libc.mallopt(_M_TRIM_THRESHOLD, 4 << 20)
    libc.mallopt(_M_MMAP_THRESHOLD, 32 << 20)  # The call above would leave it at 128 KiB.
    threading.Thread(target=_trim_on_growth, args=(libc,), name="trim", daemon=True).start()


def _trim_on_growth(libc: ctypes.CDLL) -> None:
    process, least = psutil.Process(), 0
    while True:
        if process.memory_info().rss > least + GROWTH_BYTES:
            libc.malloc_trim(ctypes.c_size_t(0))
            least = process.memory_info().rss
        time.sleep(1)
        least = min(least, process.memory_info().rss)
