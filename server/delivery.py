"""Deliver a generation, streamed or whole. A client that leaves aborts it."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import aclosing
from typing import Any, Protocol

from fastapi import Response
from starlette.types import Receive, Scope, Send

from toolwire.models.output.events import Batch, Event, Finish
from toolwire.models.request.errors import RequestError
from toolwire.server.errors import as_request_error
from toolwire.server.exchange import Exchange, exchange_of
from toolwire.server.wire import json_response

logger = logging.getLogger(__name__)

_BODY = "http.response.body"
_STREAM_HEADERS = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}


class StreamWriter(Protocol):
    """One dialect's server-sent events, as ready-made bytes."""

    def begin(self) -> bytes: ...

    def write(self, choice: int, events: list[Event]) -> bytes: ...

    def keep_alive(self) -> bytes: ...

    def end(self) -> bytes: ...

    def fail(self, error: RequestError) -> bytes: ...


class WholeReply(Response):
    def __init__(
        self, batches: AsyncGenerator[Batch], fold: Callable[[list[list[Event]]], object]
    ) -> None:
        """`fold` makes the body from the events of each choice."""
        self._batches, self._fold = batches, fold
        self.raw_headers, self.background = [], None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = exchange_of(scope)
        choices: dict[int, list[Event]] = defaultdict(list)

        async def collect() -> None:
            async with aclosing(self._batches):
                async for choice, events in self._batches:
                    if not choices:
                        exchange.note_first_output()
                    choices[choice] += events

        if await _unless_client_leaves(receive, collect()):
            ordered = [choices[index] for index in sorted(choices)]
            exchange.finishes = [last for each in ordered if type(last := each[-1]) is Finish]
            response = json_response(self._fold(ordered))
            response.raw_headers += self.raw_headers
            await response(scope, receive, send)


class StreamedReply(Response):
    """Headers wait for the first output or keep-alive, so that an early error has its status."""

    media_type = "text/event-stream"

    def __init__(self, batches: AsyncGenerator[Batch], writer: StreamWriter) -> None:
        self._batches, self._writer = batches, writer
        self._begun = self._active = False
        self.status_code, self.background = 200, None
        self.init_headers(_STREAM_HEADERS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = exchange_of(scope)
        exchange.last_words = self._writer.fail
        interval = scope["app"].state.service.settings.sse_keep_alive_interval
        await _unless_client_leaves(receive, self._stream(send, exchange, interval))

    async def _stream(self, send: Send, exchange: Exchange, interval: float) -> None:
        writer, send_chunk, is_first = self._writer, exchange.send_chunk, True
        pinging = asyncio.create_task(self._keep_alive(send, interval))
        try:
            async with aclosing(self._batches):
                async for choice, events in self._batches:
                    if is_first:
                        is_first = False
                        exchange.note_first_output()
                        await self._begin(send)
                    if events and type(last := events[-1]) is Finish:
                        exchange.finishes.append(last)
                    if data := writer.write(choice, events):
                        self._active = True  # Hidden reasoning is silence to a client.
                        # This waits for a slow reader, while the engine collects only ids.
                        await send_chunk({"type": _BODY, "body": data, "more_body": True})
            ending = writer.end()
        except Exception as error:
            if not self._begun:
                raise
            if not isinstance(error, RequestError):
                logger.exception("Request %s failed", exchange.id)
            exchange.error = as_request_error(error)
            ending = writer.fail(exchange.error)
        finally:
            pinging.cancel()
        await send({"type": _BODY, "body": ending})

    async def _begin(self, send: Send) -> None:
        if not self._begun:
            self._begun = True
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            await send({"type": _BODY, "body": self._writer.begin(), "more_body": True})

    async def _keep_alive(self, send: Send, interval: float) -> None:
        while interval:
            self._active = False
            await asyncio.sleep(interval)
            await self._begin(send)
            if not self._active:
                await send({"type": _BODY, "body": self._writer.keep_alive(), "more_body": True})


async def _unless_client_leaves(receive: Receive, work: Coroutine[Any, Any, None]) -> bool:
    """Say whether the work was done."""

    async def watch() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass

    working, watching = asyncio.create_task(work), asyncio.create_task(watch())
    try:
        await asyncio.wait([working, watching], return_when=asyncio.FIRST_COMPLETED)
    finally:
        working.cancel()
        watching.cancel()
        await asyncio.wait([working])
    if working.cancelled():
        return False
    working.result()
    return True
