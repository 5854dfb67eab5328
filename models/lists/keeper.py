"""Start a listed model's engine, and start it again whenever it ends."""

import itertools
import logging
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress

from toolwire.models.engines.launcher.runs import Runs
from toolwire.models.keyed_threads import current_model, in_background
from toolwire.models.processes import kill_group
from toolwire.models.request.errors import first_line

logger = logging.getLogger(__name__)

Start = Callable[[], AbstractContextManager[subprocess.Popen[bytes] | None]]
"""Gives the leader of the engine's processes. An engine that runs elsewhere has none."""

_FIRST_PAUSE, _LONGEST_PAUSE, _STEADY_SECONDS, _LOOK_SECONDS = 1, 300, 10, 0.1


def pause_after(served_seconds: float, last_pause: float) -> float:
    """A model that fails again and again must not take the machine from the others."""
    if served_seconds >= _STEADY_SECONDS:
        return _FIRST_PAUSE
    return min(max(2 * last_pause, _FIRST_PAUSE), _LONGEST_PAUSE)


class Keeper:
    def __init__(self, name: str, start: Start, runs: Runs, gpus: Sequence[threading.Lock]) -> None:
        """Its `gpus` are held while it loads: vLLM measures their free memory then."""
        self._name, self._start, self._runs, self._gpus = name, start, runs, gpus
        self._stopping = threading.Event()
        self._thread = in_background(self._keep)

    def stop(self) -> None:
        self._stopping.set()

    def wait(self) -> None:
        self._thread.join()

    def _keep(self) -> None:
        current_model.set(self._name)
        pause = 0.0
        for run in itertools.count():
            try:
                served_seconds = self._run(run)
                reason = self._runs.why_ended(run)
            except Exception as error:  # Such as a full disk. It must not end the keeping.
                served_seconds, reason = 0, self._runs.end(run, first_line(error))
            if self._stopping.is_set():
                return
            pause = pause_after(served_seconds, pause)
            logger.error("The model is down, and starts again in %g s: %s", pause, reason)
            if self._stopping.wait(pause):
                return

    def _run(self, run: int) -> float:
        """Gives the seconds for which it has served."""
        runs = self._runs
        with ExitStack() as loading:
            for gpu in self._gpus:
                loading.enter_context(gpu)
            if self._stopping.is_set():
                return 0
            with self._start() as process:
                runs.begin(run)
                since = None
                while not (self._stopping.wait(_LOOK_SECONDS) or runs.why_ended(run)):
                    if process and process.poll() is not None:
                        runs.end(run, _ending(process.returncode))
                    elif since is None and runs.has_served(run):
                        since = time.monotonic()
                        loading.close()
                if process and not self._stopping.is_set():
                    kill_group(process.pid)  # It may be frozen, or have left its workers behind.
        return 0 if since is None else time.monotonic() - since


def _ending(status: int) -> str:
    with suppress(ValueError):
        return f"the engine has died of {signal.Signals(-status).name}"
    return "the engine has died"
