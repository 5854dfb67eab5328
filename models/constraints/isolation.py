"""Run a check in a process of its own, where it holds no lock of the server's and can be ended.

Run as a module, this is the parent of those processes. It has the checks imported, forks for
each socket that it is sent, and ends when the server does.
"""

import gc
import os
import pickle
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import TypeVar

T = TypeVar("T")

MAX_BYTES = 512 << 20
_WAIT_SECONDS = 120
_MAX_FRAMES = 10_000


class EndedError(Exception):
    """The process went past its time or its memory, or could not be had."""


class _Forker:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def fork(self, theirs: socket.socket) -> None:
        with self._lock:
            if self._running and self._running[0].poll() is not None:
                self._running[1].close()
                self._running = None
            self._running = self._running or self._start()
            socket.send_fds(self._running[1], [b"."], [theirs.fileno()])

    def _start(self) -> tuple[subprocess.Popen[bytes], socket.socket]:
        ours, theirs = socket.socketpair()
        ours.settimeout(_WAIT_SECONDS)
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
                start_new_session=True,  # Ctrl-C must not end the checks of open requests.
            )
        return process, ours


_forker = _Forker()


def isolated(work: Callable[[], T], seconds: float) -> T:
    """Blocks until `work`, which is pickled, has returned or used `seconds` of processor time."""
    try:
        ours, theirs = socket.socketpair()
        with ours, theirs, ours.makefile("rb") as reader:
            _forker.fork(theirs)
            theirs.close()
            ours.settimeout(_WAIT_SECONDS + seconds)
            ours.sendall(pickle.dumps((work, seconds)))
            result: T = pickle.load(reader)
    except (EOFError, pickle.UnpicklingError):
        raise EndedError(f"it takes over {seconds:.0f} s or {MAX_BYTES >> 20} MiB") from None
    except OSError as error:
        raise EndedError(f"no process could be had for it: {error}") from None
    return result


def _work(connection: socket.socket) -> None:
    import resource

    os.nice(10)  # Other keys' streams go first.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # The dying words of a library are no log lines.
    sys.setrecursionlimit(_MAX_FRAMES)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        with suppress(ValueError):  # The operator's own limit is lower.
            resource.setrlimit(resource.RLIMIT_AS, (MAX_BYTES, MAX_BYTES))
    work, seconds = pickle.load(connection.makefile("rb"))
    signal.setitimer(signal.ITIMER_PROF, seconds)
    connection.sendall(pickle.dumps(work()))


def _serve() -> None:
    import_module("toolwire.parsers.schema.checker")
    gc.freeze()  # Or a collection in a child would copy every page.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    server = socket.socket(fileno=0)
    while descriptors := socket.recv_fds(server, 1, 1)[1]:
        with socket.socket(fileno=descriptors[0]) as connection:
            if not os.fork():
                try:
                    server.close()
                    _work(connection)
                finally:
                    os._exit(0)


if __name__ == "__main__":
    _serve()
