"""Write to all connections together, at the end of the event loop's turn.

A step of the engine gives each stream a few bytes. Written one by one between the parsers' work,
each write would wake its reader anew, which costs more than the parsing.
"""

import asyncio
from typing import Any, ClassVar
from weakref import WeakKeyDictionary


class BatchedTransport:
    _waiting: ClassVar["WeakKeyDictionary[Any, list[BatchedTransport]]"] = WeakKeyDictionary()

    def __init__(self, transport: asyncio.Transport, loop: asyncio.AbstractEventLoop) -> None:
        self._transport, self._loop = transport, loop
        self._batch = self._waiting.setdefault(loop, [])
        self._pieces: list[bytes] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._pieces:
            if not self._batch:
                self._loop.call_soon(_flush_all, self._batch)
            self._batch.append(self)
        self._pieces.append(data)

    def flush(self) -> None:
        pieces, self._pieces = self._pieces, []
        if pieces and not self._transport.is_closing():
            self._transport.write(b"".join(pieces))

    def close(self) -> None:
        self.flush()
        self._transport.close()


def _flush_all(batch: list[BatchedTransport]) -> None:
    waiting = batch.copy()
    batch.clear()
    for transport in waiting:
        transport.flush()
