"""The front end's side of the line: start the launcher, and call on it.

All that needs torch runs in the launcher or below it. Calls go through a socket in a folder that
only this user can enter. Each has a connection and a thread of its own there.
"""

import json
import logging
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Literal

from toolwire.models.engines.base import Health
from toolwire.models.engines.launcher.adapters import listed_in
from toolwire.models.engines.spawning import spawn
from toolwire.models.keyed_threads import KeyedThreads, current_key, in_background, waiting
from toolwire.models.options import ModelOptions
from toolwire.models.peers import ALONE, Peers
from toolwire.models.processes import kill_group
from toolwire.models.prompt.images.expansion import Expansion, Picture
from toolwire.models.request.errors import EngineUnavailableError, LoadError
from toolwire.models.request.request import Adapter
from toolwire.parsers.grammar import OwnTag

logger = logging.getLogger(__name__)

SOCKET_NAME = "launcher"
_STOP_SECONDS, _METRICS_SECONDS = 8, 5
_BEAT_SECONDS, _SILENT_SECONDS, _LOOK_SECONDS = 1.0, 10, 0.25


class Link:
    def __init__(self, folder: Path, patience: float = 0) -> None:
        """`patience` is how many seconds a call may wait for a launcher that is started again."""
        self.folder, self.patience, self._path = folder, patience, str(folder / SOCKET_NAME)

    def open(self, method: str, *arguments: object) -> Connection:
        with socket.socket(socket.AF_UNIX) as line:
            line.connect(self._path)
            connection = Connection(line.detach())
        connection.send((method, arguments, current_key.get()))
        return connection

    def call(self, method: str, *arguments: object, timeout: float | None = None) -> Any:
        try:
            with waiting(), self.open(method, *arguments) as connection:
                if not connection.poll(timeout):
                    raise EngineUnavailableError("it does not answer")
                return received(connection)
        except (EOFError, OSError):
            raise EngineUnavailableError("it has stopped") from None

    def close(self) -> None:
        """Only the process that started the launcher ends it."""


class Launcher(Link):
    """It ends when its standard input does, and so never outlives this process."""

    def __init__(self, model: str, options: ModelOptions, peers: Peers = ALONE) -> None:
        self._own_folder = None if peers.folder else tempfile.TemporaryDirectory(prefix="toolwire-")
        super().__init__(peers.folder or Path(self._own_folder.name))  # type: ignore[union-attr]
        Path(self._path).unlink(missing_ok=True)  # Its forerunner's.
        with socket.create_server(self._path, family=socket.AF_UNIX, backlog=4096) as listener:
            self.process = spawn(
                [sys.executable, "-P", "-m", "toolwire.models.engines.launcher.process"],
                model,
                options,
                {k: v for k, v in os.environ.items() if k != "PROMETHEUS_MULTIPROC_DIR"},
                stdin=subprocess.PIPE,
                pass_fds=[listener.fileno()],
                start_new_session=True,  # Ctrl-C must not end the engine under open requests.
            )
            order = {
                "model": model,
                "engine": options.engine,
                "drafts": options.drafts,
                "engine_flags": [*map(str, options.engine_flags)],
                "vllm_flags": [*map(str, options.vllm_flags)],
                "inherited": list(options.inherited),
                "names": list(options.served_model_names),
                "adapters": [(name, str(path)) for name, path in options.adapters],
                "engine_timeout": options.engine_timeout,
                "folder": str(self.folder),
                "front_ends": peers.count,
                "listener": listener.fileno(),
                "path": sys.path,
            }
        assert self.process.stdin
        self.process.stdin.write(json.dumps(order).encode() + b"\n")
        self.process.stdin.flush()

    def close(self) -> None:
        assert self.process.stdin
        if self.process.stdin.closed:
            return
        with suppress(BrokenPipeError):
            self.process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self.process.wait(_STOP_SECONDS)
        if self.process.returncode != 0:  # It was killed or hangs, and has not ended its engine.
            kill_group(self.process.pid)
        self.process.wait()
        if self._own_folder:
            self._own_folder.cleanup()


def received(connection: Connection) -> Any:
    answer = connection.recv()
    if isinstance(answer, Exception):
        raise answer
    return answer


def while_loading(link: Link, method: str, *arguments: object) -> Any:
    try:
        return link.call(method, *arguments)
    except EngineUnavailableError:
        raise LoadError(
            "the engine's launcher ended while it loaded; the log has the cause"
        ) from None


class LaunchedEngine:
    """What the engines behind a launcher have in common."""

    def __init__(self, link: Link, timeout: float) -> None:
        self._link, self._timeout = link, timeout or None
        self.dead = self._closed = self._is_away = False
        self._threads = KeyedThreads(per_key=4, name="link")
        self._pid = 0
        self._silences = [0.0]  # For each replica, the seconds for which it has not answered.

    def load(self) -> object:
        raise NotImplementedError

    def reconnect(self) -> None:
        if not (self.dead or self._is_away) and self._is_launcher(self._pid):
            return  # It has found the new one already.
        self._is_away = True
        self._watcher.join()
        self.dead = False
        self._load_again()
        self._is_away = False

    def _load_again(self) -> None:
        self.load()

    def health(self) -> Health:
        is_frozen = self._is_frozen(min(self._silences))
        return "dead" if self.dead or self._is_away else "frozen" if is_frozen else "ready"

    def silent_replicas(self) -> list[int]:
        limit = min(self._timeout or _SILENT_SECONDS, _SILENT_SECONDS)
        return [rank for rank, seconds in enumerate(self._silences) if seconds >= limit]

    def check_grammar(self, grammar: str) -> None:
        if not isinstance(grammar, OwnTag):
            self._call("check_grammar", grammar)

    def to_ebnf(self, syntax: Literal["lark", "regex"], source: str) -> str:
        return str(self._call("to_ebnf", syntax, source))

    def expand(self, picture: Picture) -> Expansion:
        expansion: Expansion = self._call("expand", picture)
        return expansion

    def adapters(self) -> Mapping[str, Adapter] | None:
        return listed_in(self._link.folder)

    def load_adapter(self, name: str, path: str, replaces: bool, is_3d: bool) -> None:
        self.check_running()
        self._link.call("load_adapter", name, path, replaces, is_3d)

    def unload_adapter(self, name: str) -> None:
        self.check_running()
        self._link.call("unload_adapter", name)

    def metrics(self) -> bytes:
        with suppress(EngineUnavailableError):
            if self.health() != "dead":  # A launcher that loads takes calls, but cannot answer.
                return bytes(self._link.call("metrics", timeout=_METRICS_SECONDS))
        return b""

    def close(self) -> None:
        self._closed = True
        self._link.close()

    def trouble(self, replica: int | None = None) -> EngineUnavailableError | None:
        if self.dead or self._closed or self._is_away:
            return EngineUnavailableError("it has stopped")
        if self._is_frozen(self._silences[replica or 0]):
            silence = f"it has not answered for {self._timeout:g} s (--engine-timeout)"
            return EngineUnavailableError(silence)
        return None

    def check_running(self, replica: int | None = None) -> None:
        if trouble := self.trouble(replica):
            raise trouble

    def watch(self, replicas: int, fail_tasks: Callable[[], None]) -> None:
        """`fail_tasks` is called, on another thread, while any replica is in trouble."""
        self._silences, self._pid = [0.0] * replicas, while_loading(self._link, "pid")
        self._watcher = in_background(self._listen, fail_tasks)

    def _call(self, method: str, *arguments: object) -> Any:
        """For work that can be done twice. It outlives one death of a launcher that is kept."""
        pid = self._wait_for_launcher()
        try:
            return self._link.call(method, *arguments, timeout=self._timeout)
        except EngineUnavailableError:
            if not self._link.patience or self.health() == "frozen" or self._is_launcher(pid):
                raise
        self._wait_for_launcher(gone=pid)
        return self._link.call(method, *arguments, timeout=self._timeout)

    def _wait_for_launcher(self, gone: int | None = None) -> int:
        deadline = time.monotonic() + self._link.patience
        with waiting():
            while self.health() == "dead" or self._pid == gone:
                if self._closed or time.monotonic() >= deadline:
                    raise EngineUnavailableError("it has stopped")
                time.sleep(_LOOK_SECONDS)
        return self._pid

    def _is_launcher(self, pid: int) -> bool:
        """It is asked, since a busy front end may take seconds to hear of a death."""
        with suppress(EngineUnavailableError):
            return bool(self._link.call("pid", timeout=self._timeout) == pid)
        return False

    def _listen(self, fail_tasks: Callable[[], None]) -> None:
        """Beats are counted, and no clock is read, so a container that was paused is not frozen."""
        interval = min(_BEAT_SECONDS, (self._timeout or _SILENT_SECONDS) / 10)
        with suppress(EOFError, OSError, ValueError), self._link.open("beats", interval) as beats:
            while not self._is_frozen(min(self._silences) / 2):
                if beats.poll(2 * interval):
                    self._note_answers(received(beats), interval)
                else:
                    self._note_answers([False] * len(self._silences), 2 * interval)
                if self._is_frozen(max(self._silences)):
                    fail_tasks()
            logger.error("The engine has stayed frozen for twice --engine-timeout")
        self.dead = self.dead or not self._closed
        fail_tasks()

    def _note_answers(self, answers: list[bool], seconds: float) -> None:
        before = self.silent_replicas()
        pairs = zip(answers, self._silences, strict=True)
        self._silences = [0 if answered else silence + seconds for answered, silence in pairs]
        for rank in {*before} ^ {*self.silent_replicas()}:
            news = "answers again" if rank in before else "does not answer"
            logger.warning("Replica %d of the engine %s", rank, news)

    def _is_frozen(self, silence: float) -> bool:
        return self._timeout is not None and silence >= self._timeout
