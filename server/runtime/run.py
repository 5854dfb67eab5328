"""Run the app under uvicorn until it is told to stop or cannot go on."""

import asyncio
import faulthandler
import logging
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from types import FrameType
from typing import Any, cast

import uvicorn
from fastapi import FastAPI

from toolwire.models.request.errors import LoadError, UnavailableError
from toolwire.server.guards.admission import shutting_down
from toolwire.server.guards.connection import BoundedProtocol
from toolwire.server.runtime import watchdog
from toolwire.server.runtime.service import Service
from toolwire.server.runtime.tls import Tls

logger = logging.getLogger(__name__)

_LAST_WORDS_SECONDS, _HANG_SECONDS = 2.0, 60


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    shutdown_timeout: float
    client_timeout: float
    max_header_bytes: int
    max_headers: int
    engine_timeout: float


def run(app: FastAPI, listener: socket.socket, tls: Tls | None, options: RunOptions) -> int | None:
    """The exit status, or None if it was stopped while it loaded. Raises LoadError."""
    server = HttpServer(app, tls, options)
    server.hang_seconds = min(options.engine_timeout, _HANG_SECONDS)
    server.run([listener])
    if app.state.service.loaded:
        return 1 if server.failure else 0
    if server.failure:
        raise LoadError(server.failure)
    return None


class HttpServer(uvicorn.Server):
    """It listens until the last request has ended, so that probes and newcomers get an answer."""

    hang_seconds = 0.0
    """After which the whole process is ended. 0 is never."""

    def __init__(self, app: FastAPI, tls: Tls | None, options: RunOptions) -> None:
        self._service: Service = app.state.service
        self._tls, self._options = tls, options
        self._signals = 0
        self.failure: str | None = None
        bounds = {"max_header_bytes": options.max_header_bytes, "max_headers": options.max_headers}
        config = uvicorn.Config(
            app,
            http=cast(Any, partial(BoundedProtocol, **bounds)),
            ws="none",
            log_config=None,
            access_log=False,
            # Longer than clients and proxies keep an idle connection, so that none reuses ours
            # just as it closes.
            timeout_keep_alive=round(options.client_timeout),
        )
        config.load()
        config.ssl = tls.context if tls else None
        super().__init__(config)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # systemd and the supervisor may both send SIGTERM. The supervisor insists with SIGINT.
        is_repeat = self._service.peers.folder and self._signals and sig == signal.SIGTERM
        self._signals += not is_repeat

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        """Among several front ends, one that is not ready leaves the connections to the others."""
        service, peers = self._service, self._service.peers
        service.start()
        if peers.folder and (peers.index or peers.is_ready()):
            await _until(
                lambda: self._signals or service.failure or (service.loaded and peers.is_ready())
            )
        await super().startup(sockets)

    async def on_tick(self, counter: int) -> bool:
        await super().on_tick(counter)
        if counter % 10 == 0:
            now = time.monotonic()
            for connection in self._connections():
                connection.drop_if_stalled(now, self._options.client_timeout)
            if self._tls:
                self._tls.refresh()
        return False

    async def main_loop(self) -> None:
        ticking = asyncio.create_task(super().main_loop())
        service, requests = self._service, self._service.requests
        pulsing = asyncio.create_task(self._keep_pulsing())
        await _until(lambda: self._signals or service.failure or ticking.done())
        requests.closed = True
        if self._signals:
            error, timeout = shutting_down(), self._options.shutdown_timeout
            logger.info("Stopping; %d open requests have %g s to finish", len(requests), timeout)
            await _until(lambda: self._is_idle() or self._signals > 1, timeout)
        else:
            self.failure = service.failure or repr(ticking.exception())
            error = UnavailableError(self.failure, code="engine_error")
            if service.loaded:
                logger.error("Stopping: %s", self.failure)
        requests.interrupt_all(error)
        ticking.cancel()
        pulsing.cancel()

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # uvicorn would wait for ever for a client that no longer reads.
        asyncio.get_running_loop().call_later(_LAST_WORDS_SECONDS, self._drop_connections)
        await super().shutdown(sockets)

    async def _keep_pulsing(self) -> None:
        await _until(lambda: self._service.loaded)
        if not self.hang_seconds:
            return
        faulthandler.register(signal.SIGUSR2)
        command = [
            sys.executable,
            "-IS",
            watchdog.__file__,
            str(os.getpid()),
            f"{self.hang_seconds}",
        ]
        with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as dog, suppress(OSError):
            assert dog.stdin
            os.set_blocking(dog.stdin.fileno(), False)
            while True:
                dog.stdin.write(b".")
                await asyncio.sleep(0.5)

    def _drop_connections(self) -> None:
        for connection in self._connections():
            connection.transport.abort()

    def _connections(self) -> list[BoundedProtocol]:
        return cast(list[BoundedProtocol], list(self.server_state.connections))

    def _is_idle(self) -> bool:
        unsent = (each.transport.get_write_buffer_size() for each in self._connections())
        return not (self.server_state.tasks or any(unsent))


async def _until(is_done: Callable[[], object], timeout: float = float("inf")) -> None:
    deadline = time.monotonic() + timeout
    while not is_done() and time.monotonic() < deadline:
        await asyncio.sleep(0.05)
