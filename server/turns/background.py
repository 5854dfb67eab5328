"""Run a response without its client, and follow one from any front end.

It runs in its request's own task, after the reply. So limits, a shutdown, the log and the console
treat it as any open request. Every client, the first one too, reads its events from the store.
"""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from functools import partial

from fastapi import Response
from starlette.types import Receive, Scope, Send

from toolwire.models.output.events import Batch
from toolwire.models.request.errors import RequestError, UnavailableError
from toolwire.server.departures import departure_headers
from toolwire.server.dialects.reading import Keeper, Writer
from toolwire.server.dialects.responses.endings import EVENT_END, error_fields
from toolwire.server.dialects.shared.blocks import named_event
from toolwire.server.exchange import Exchange, exchange_of
from toolwire.server.guards.admission import shutting_down
from toolwire.server.runtime.reports import note_first_output
from toolwire.server.runtime.service import Service
from toolwire.server.store.event_logs import (
    ABANDONED_SECONDS,
    PAGE_ENTRIES,
    EventLog,
    OwnLog,
    State,
)
from toolwire.server.turns.delivery import STREAM_HEADERS, noted, unless_client_leaves
from toolwire.server.wire import json_response

_SHORTEST_PAUSE, _LONGEST_PAUSE, _TRIPS_PER_SECOND = 0.1, 2.0, 200
_HEARTBEAT_SECONDS = 1


class _EndedElsewhereError(Exception):
    """The response was cancelled, deleted or given up."""


class BackgroundReply(Response):
    def __init__(
        self, batches: AsyncGenerator[Batch], writer: Writer, service: Service, is_streamed: bool
    ) -> None:
        self._batches, self._writer, self._is_streamed = batches, writer, is_streamed
        self._service, self._store, self.background = service, service.responses, None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange = exchange_of(scope)
        self._log = log = OwnLog(self._store, exchange.key, self._writer.begin())
        await self._store.run(log.write)
        exchange.outlives_reply = True
        reply = (
            FollowedStream(log, self._service) if self._is_streamed else json_response(log.opened)
        )
        reply.headers.update(departure_headers(exchange.trace.departures))
        replying = asyncio.create_task(reply(scope, receive, send))
        generating = asyncio.create_task(self._generate(exchange))
        keeping = asyncio.create_task(self._keep(generating, exchange))
        try:
            await asyncio.shield(keeping)
        except asyncio.CancelledError:
            generating.cancel()
            await keeping  # It says why the response ends.
            if not (exchange.interrupted and (task := asyncio.current_task())) or task.uncancel():
                replying.cancel()
                raise
        await replying

    async def _generate(self, exchange: Exchange) -> None:
        async with aclosing(self._batches):
            async for choice, events in self._batches:
                if exchange.trace.first_output_seconds is None:
                    note_first_output(exchange)
                if data := self._writer.write(choice, events):
                    self._log.unwritten.append(data)

    async def _keep(self, generating: asyncio.Task[None], exchange: Exchange) -> None:
        try:
            self._log.unwritten.append(await self._ending(generating, exchange))
            await self._write("ended", is_stored=exchange.complete)
        except _EndedElsewhereError:
            if exchange.complete:
                with suppress(RequestError):
                    await self._store.run(self._log.take_back)
        except RequestError as error:  # Its readers will find the log abandoned, and end it.
            exchange.error = exchange.error or error

    async def _ending(self, generating: asyncio.Task[None], exchange: Exchange) -> bytes:
        log, writer = self._log, self._writer
        assert isinstance(writer, Keeper)
        try:
            while not (await asyncio.wait([generating], timeout=pause(self._service)))[0]:
                if log.unwritten or log.silent_seconds > _HEARTBEAT_SECONDS:
                    await self._write("running")
            if generating.cancelled():
                raise exchange.error or shutting_down()
            generating.result()
            await self._write("storing")
            await writer.keep(exchange.trace)
            exchange.complete, exchange.error = True, None
            return writer.end()
        except _EndedElsewhereError:
            raise
        except Exception as error:
            return writer.fail(noted(error, exchange))
        finally:
            generating.cancel()
            await asyncio.gather(generating, return_exceptions=True)

    async def _write(self, state: State, is_stored: bool = False) -> None:
        """A store that fails is tried again, until readers would give the response up."""
        while True:
            try:
                if await self._store.run(partial(self._log.write, state, is_stored)):
                    return
                raise _EndedElsewhereError
            except UnavailableError:
                if self._log.silent_seconds > ABANDONED_SECONDS or self._service.requests.closed:
                    raise
                await asyncio.sleep(_HEARTBEAT_SECONDS)


class FollowedStream(Response):
    media_type = "text/event-stream"

    def __init__(self, log: EventLog, service: Service, skipped: int = 0) -> None:
        self._log, self._service, self._skipped = log, service, skipped
        self.status_code, self.background = 200, None
        self.init_headers(STREAM_HEADERS)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange_of(scope).last_words = _error_event
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        await unless_client_leaves(receive, self._follow(send, exchange_of(scope)))

    async def _follow(self, send: Send, exchange: Exchange) -> None:
        service, place, is_last, sent = self._service, 0, False, time.monotonic()
        interval, ending = service.settings.sse_keep_alive_interval, b""
        try:
            while not is_last:
                batches, is_last = await service.responses.run(partial(self._log.events, place))
                place += len(batches)
                data = self._after_skipped(b"".join(batches))
                if data or 0 < interval < time.monotonic() - sent:
                    body, sent = data or b":" + EVENT_END, time.monotonic()
                    await send({"type": "http.response.body", "body": body, "more_body": True})
                if not is_last and len(batches) < PAGE_ENTRIES:
                    await asyncio.sleep(pause(service))
        except RequestError as error:
            # The request that runs the response is reported by how the response ends.
            ending = _error_event(error if exchange.outlives_reply else noted(error, exchange))
        await send({"type": "http.response.body", "body": ending})

    def _after_skipped(self, events: bytes) -> bytes:
        *skipped, rest = events.split(EVENT_END, min(self._skipped, len(events)))
        self._skipped -= len(skipped)
        return rest


def pause(service: Service) -> float:
    """Between two trips to the store. The more requests are open, the larger the batches."""
    return min(max(len(service.requests) / _TRIPS_PER_SECOND, _SHORTEST_PAUSE), _LONGEST_PAUSE)


def _error_event(error: RequestError) -> bytes:
    """It ends one client's stream and not the response, so it has no sequence number."""
    return named_event("error", error_fields(error))
