"""A front end's ZeroMQ sockets to the engine cores, read and written on the event loop."""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing import reduction
from typing import Any

import msgspec
import zmq

from toolwire.models.engines.launcher.link import Link, received
from toolwire.models.engines.vllm.report import Report
from toolwire.models.request.errors import EngineUnavailableError, LoadError

logger = logging.getLogger(__name__)

_CONNECT_SECONDS = 120
# As plain numbers: pyzmq's enumerations cost more than the calls that take them.
_EVENTS, _POLLIN, _NOBLOCK = int(zmq.EVENTS), int(zmq.POLLIN), int(zmq.NOBLOCK)


class CoreSockets:
    def __init__(self, link: Link, report: Report, index: int) -> None:
        self._context: zmq.Context[Any] = zmq.Context()
        self._context.setsockopt(zmq.IPV6, "[" in report.addresses[index][0])
        self._identities, self._wave = report.identities, 0
        with link.open("sockets", index) as connection:
            descriptors = [reduction.recv_handle(connection) for _ in range(2)]
            received(connection)
        self._requests, self._outputs = (
            self._bound(*each)
            for each in zip(
                (zmq.ROUTER, zmq.PULL), report.addresses[index], descriptors, strict=True
            )
        )
        self._waves: Any = None
        if report.waves_address:
            self._waves = self._context.socket(zmq.SUB)
            self._waves.setsockopt(zmq.CONFLATE, True)
            self._waves.subscribe(b"")
            self._waves.connect(report.waves_address)

    @property
    def wave(self) -> int:
        """Replicas that step together count their busy spells, and a request names the latest."""
        if self._waves and self._waves.get(_EVENTS) & _POLLIN:
            self._wave = msgspec.msgpack.decode(self._waves.recv())[1]
        return self._wave

    def wait_for_cores(self, harmless: list[bytes]) -> None:
        deadline = time.monotonic() + _CONNECT_SECONDS
        for replica in range(len(self._identities)):
            while not self.try_send(replica, harmless):
                if time.monotonic() > deadline:
                    raise LoadError("vLLM's engine cores did not connect to this front end")
                time.sleep(0.02)

    def send(self, replica: int, frames: Sequence[Any]) -> None:
        if not self.try_send(replica, frames):
            raise EngineUnavailableError("it has stopped")

    def try_send(self, replica: int, frames: Sequence[Any]) -> bool:
        with suppress(zmq.ZMQError):
            self._requests.send_multipart([self._identities[replica], *frames], _NOBLOCK)
            return True
        return False

    def listen(
        self,
        loop: asyncio.AbstractEventLoop,
        take: Callable[[list[bytes]], None],
        give_up: Callable[[], None],
    ) -> None:
        outputs = self._outputs

        def drain() -> None:
            try:
                # The descriptor only signals a change. Asking for the events resets it.
                while outputs.get(_EVENTS) & _POLLIN:
                    take(outputs.recv_multipart(_NOBLOCK))
            except Exception:  # Tokens are lost, and nobody can tell whose.
                logger.exception("The engine's output cannot be read")
                self.stop_listening(loop)
                give_up()

        loop.add_reader(outputs.fileno(), drain)
        loop.call_soon(drain)

    def stop_listening(self, loop: asyncio.AbstractEventLoop) -> None:
        if not loop.is_closed():
            loop.remove_reader(self._outputs.fileno())

    def close(self, loop: asyncio.AbstractEventLoop) -> None:
        self.stop_listening(loop)
        self._context.destroy(linger=0)

    def _bound(self, kind: int, address: str, descriptor: int) -> Any:
        socket = self._context.socket(kind)
        os.set_inheritable(descriptor, False)
        options = {zmq.SNDHWM: 0, zmq.RCVHWM: 0, zmq.LINGER: 0, zmq.USE_FD: descriptor}
        if kind == zmq.ROUTER:
            options |= {zmq.ROUTER_MANDATORY: 1, zmq.ROUTER_HANDOVER: 1}
        for option, value in options.items():
            socket.setsockopt(option, value)
        socket.bind(address)
        return socket
