"""Run several front ends on one socket, and replace one that dies."""

import argparse
import json
import logging
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from prometheus_client.multiprocess import mark_process_dead

from toolwire.models.peers import Journal, Peers
from toolwire.models.prompt.escaping import GUARD, GUARD_VARIABLE
from toolwire.models.request.errors import LoadError

logger = logging.getLogger(__name__)

_PLACE = "TOOLWIRE_FRONT_END"
_LOOK_SECONDS, _RESTART_SECONDS = 0.1, 1.0


def own_place() -> tuple[Peers, socket.socket] | None:
    """What a supervisor has handed to this process, if one has started it."""
    if _PLACE not in os.environ:
        return None
    index, count, folder, started, descriptor = json.loads(os.environ.pop(_PLACE))
    return Peers(index, count, Path(folder), started), socket.socket(fileno=descriptor)


def default_count(engine_flags: Sequence[str]) -> int:
    """One for each replica that this server balances, as in vLLM, but no more than it has cores."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    parser.add_argument("--data-parallel-size", "-dp", type=int, default=1, dest="all")
    parser.add_argument("--data-parallel-size-local", "-dpl", type=int, default=1, dest="local")
    parser.add_argument("--data-parallel-rank", "-dpn", dest="external")
    parser.add_argument(
        "--data-parallel-external-lb", "-dpe", action="store_const", const=1, dest="external"
    )
    parser.add_argument("--data-parallel-start-rank", "-dpr", dest="hybrid")
    parser.add_argument(
        "--data-parallel-hybrid-lb", "-dph", action="store_const", const=1, dest="hybrid"
    )
    try:
        given = parser.parse_known_args(engine_flags)[0]
    except argparse.ArgumentError:  # The engine will name it.
        return 1
    replicas = 1 if given.external else given.local if given.hybrid else given.all
    return max(1, min(replicas, os.cpu_count() or 1))


def leave_word(peers: Peers, failure: str) -> None:
    """For the supervisor: a new front end would fare no better."""
    assert peers.folder
    (peers.folder / f"failure-{peers.index}").write_text(failure, "utf-8")


class Supervisor:
    def __init__(self, argv: list[str], listener: socket.socket, peers: Peers) -> None:
        assert peers.folder
        self._argv, self._listener, self._peers, self._folder = argv, listener, peers, peers.folder
        self._metrics, self._signals = peers.folder / "metrics", 0
        self._metrics.mkdir()
        Journal.create(peers.folder)
        # The front ends file conversations under Python's hashes, so they need the same seed.
        shared = {"PYTHONHASHSEED": str(1 + secrets.randbelow(2**32 - 1)), GUARD_VARIABLE: GUARD}
        self._environment = os.environ | shared | {"PROMETHEUS_MULTIPROC_DIR": str(self._metrics)}
        self._processes = [self._start(index) for index in range(peers.count)]

    def run(self) -> int:
        """The exit status. Raises LoadError if the model does not load."""
        for number in signal.SIGINT, signal.SIGTERM:
            signal.signal(number, self._pass_on)
        while not (self._signals or (failures := list(self._folder.glob("failure-*")))):
            time.sleep(_LOOK_SECONDS)
            self._replace_the_dead()
        has_failed = not self._signals
        if has_failed:
            self._pass_on()
        for process in self._processes:
            process.wait()
        if has_failed and not self._peers.is_ready():
            raise LoadError(failures[0].read_text("utf-8"))
        return int(has_failed)

    def _replace_the_dead(self) -> None:
        for index, process in enumerate(self._processes):
            failure = self._folder / f"failure-{index}"
            if process.poll() is not None and not (self._signals or failure.exists()):
                if not self._peers.is_ready():
                    leave_word(
                        self._peers, "a front end ended while it started; the log has the cause"
                    )
                    return
                logger.error(
                    "Front end %d ended with status %d; starting another", index, process.returncode
                )
                mark_process_dead(process.pid, str(self._metrics))  # type: ignore[no-untyped-call]
                self._processes[index] = self._start(index)
                time.sleep(_RESTART_SECONDS)

    def _start(self, index: int) -> subprocess.Popen[bytes]:
        peers, descriptor = self._peers, self._listener.fileno()
        place = json.dumps([index, peers.count, str(peers.folder), peers.started, descriptor])
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "toolwire.cli", "serve", *self._argv],
            env=self._environment | {_PLACE: place},
            pass_fds=[descriptor],
            start_new_session=True,  # Ctrl-C would count twice, and so end the wait for requests.
        )

    def _pass_on(self, *_: object) -> None:
        self._signals += 1
        for process in self._processes:
            process.send_signal(signal.SIGINT if self._signals > 1 else signal.SIGTERM)
