"""End processes that must not outlive this one."""

from collections.abc import Iterable
from contextlib import suppress

import psutil


def kill_children() -> None:
    kill(psutil.Process().children(recursive=True))


def kill(processes: Iterable[psutil.Process]) -> None:
    for process in processes:
        with suppress(psutil.Error):
            # Python's tracker frees the shared memory of the others, and then ends by itself.
            if "resource_tracker" not in " ".join(process.cmdline()):
                process.kill()
