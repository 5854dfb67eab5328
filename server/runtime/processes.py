"""Keep the engine's processes alive for as long as the server, and no longer.

Run as a script, this is the reaper: nothing in a server that gets SIGKILL can end its engine.
"""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from toolwire.models.processes import kill, kill_children

_LOOK_SECONDS = 0.5


@contextmanager
def leaving_no_children() -> Iterator[None]:
    # A session of its own keeps the reaper from signals that are sent to the server's group.
    reaper = subprocess.Popen(
        [sys.executable, "-P", __file__, str(os.getpid())],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        yield
    finally:
        kill_children()
        reaper.wait()


def _reap_after(server: int) -> None:
    """Orphans cannot be traced to their parent, so they are listed while it lives."""
    me, known = psutil.Process(), set[psutil.Process]()
    with suppress(psutil.Error):
        while (parent := me.parent()) and parent.pid == server:
            known = set(filter(psutil.Process.is_running, known))
            known.update(parent.children(recursive=True))
            time.sleep(_LOOK_SECONDS)
    for process in list(known):
        with suppress(psutil.Error):
            known.update(process.children(recursive=True))
    kill(known - {me})


if __name__ == "__main__":
    _reap_after(int(sys.argv[1]))
