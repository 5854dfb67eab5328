"""Deliver a generation, streamed or whole. A client that leaves aborts it."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import AsyncGenerator, Coroutine
from contextlib import aclosing
from typing import Any

from fastapi import Response
from starlette.types import Receive, Scope, Send

from toolwire.models.output.events import Batch, Event
from toolwire.models.request.errors import RequestError
from toolwire.server.departures import departure_headers
from toolwire.server.dialects.reading import Keeper, Writer
from toolwire.server.errors import as_request_error
from toolwire.server.exchange import Exchange, exchange_of
from toolwire.server.runtime.reports import note_first_output
from toolwire.server.wire import json_response

logger = logging.getLogger(__name__)

_BODY = "http.response.body"
STREAM_HEADERS = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}


class WholeReply(Response):
    def __init__(self, batches: AsyncGenerator[Batch], writer: Writer) -> None:
        self._batches, self._writer = batches, writer
        self.background = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = exchange_of(scope)
        choices: dict[int, list[Event]] = defaultdict(list)

        async def collect() -> None:
            async with aclosing(self._batches):
                async for choice, events in self._batches:
                    if not choices:
                        note_first_output(exchange)
                    choices[choice] += events

        if await unless_client_leaves(receive, collect()):
            whole = self._writer.whole([choices[at] for at in sorted(choices)])
            if isinstance(self._writer, Keeper):
                await self._writer.keep(exchange.trace)  # The reply may say that this failed.
            response = json_response(whole)
            response.headers.update(departure_headers(exchange.trace.departures))
            await response(scope, receive, send)


class StreamedReply(Response):
    """Headers wait for the first output or keep-alive, so that an early error has its status."""

    media_type = "text/event-stream"

    def __init__(self, batches: AsyncGenerator[Batch], writer: Writer, interval: float) -> None:
        self._batches, self._writer, self._interval = batches, writer, interval
        self._begun = self._active = False
        self._reported: dict[str, str] = {}
        self.status_code, self.background = 200, None
        self.init_headers(STREAM_HEADERS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = exchange_of(scope)
        exchange.last_words = self._writer.fail
        await unless_client_leaves(receive, self._stream(send, exchange))

    async def _stream(self, send: Send, exchange: Exchange) -> None:
        writer, send_chunk, is_first = self._writer, exchange.send_chunk, True
        pinging = asyncio.create_task(self._keep_alive(send, exchange))
        try:
            async with aclosing(self._batches):
                async for choice, events in self._batches:
                    if is_first:
                        is_first = False
                        note_first_output(exchange)
                        await self._begin(send, exchange)
                    if data := writer.write(choice, events):
                        self._active = True  # Hidden reasoning is silence to a client.
                        # This waits for a slow reader, while the engine collects only ids.
                        await send_chunk({"type": _BODY, "body": data, "more_body": True})
            if isinstance(writer, Keeper):
                await writer.keep(exchange.trace)
            ending = writer.end()
        except Exception as error:
            if not self._begun:
                raise
            ending = writer.fail(noted(error, exchange))
        finally:
            pinging.cancel()
        await send({"type": _BODY, "body": self._late_departures(exchange) + ending})

    def _late_departures(self, exchange: Exchange) -> bytes:
        """The headers have gone, so these follow as comments on the last event."""
        late = departure_headers(exchange.trace.departures).items() - self._reported.items()
        return "".join(f": {name}: {listed}\n" for name, listed in sorted(late)).encode()

    async def _begin(self, send: Send, exchange: Exchange) -> None:
        if not self._begun:
            self._begun, self._reported = True, departure_headers(exchange.trace.departures)
            self.headers.update(self._reported)
            await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
            await send({"type": _BODY, "body": self._writer.begin(), "more_body": True})

    async def _keep_alive(self, send: Send, exchange: Exchange) -> None:
        while self._interval:
            self._active = False
            await asyncio.sleep(self._interval)
            await self._begin(send, exchange)
            if not self._active:
                await send({"type": _BODY, "body": self._writer.keep_alive(), "more_body": True})


def noted(error: Exception, exchange: Exchange) -> RequestError:
    """For an error that comes after the reply has begun."""
    if not isinstance(error, RequestError):
        logger.error("Request %s failed", exchange.id, exc_info=error)
    exchange.error = as_request_error(error)
    return exchange.error


async def unless_client_leaves(receive: Receive, work: Coroutine[Any, Any, None]) -> bool:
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
