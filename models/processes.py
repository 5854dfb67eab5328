"""End processes that must not outlive this one."""

import os
import signal
from collections.abc import Iterable
from contextlib import suppress

import psutil


def kill_children() -> None:
    kill(psutil.Process().children(recursive=True))


def kill_group(leader: int) -> None:
    """A process that began a session, and all that it started, even if it has ended itself."""
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


def kill(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            # Python's tracker frees the shared memory of the others, and then ends by itself.
            if "resource_tracker" not in " ".join(process.cmdline()):
                process.kill()
