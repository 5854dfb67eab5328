"""Read, prepare, generate, write: once, for every dialect."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from fastapi import Request, Response
from starlette.requests import ClientDisconnect

from toolwire.models.chat import Model
from toolwire.models.prompt.images.viewer import ImageError
from toolwire.models.request.errors import RequestError
from toolwire.server.compression import decompress, encoding_of
from toolwire.server.dialects.reading import Reading
from toolwire.server.dialects.shared.body import B, validated
from toolwire.server.dialects.shared.image_places import name_part
from toolwire.server.dialects.shared.options import SamplingFields
from toolwire.server.dialects.shared.unread import report_unread
from toolwire.server.errors import rename_field
from toolwire.server.exchange import Exchange, exchange_of
from toolwire.server.guards.limits import check_body_size, check_choices, check_counts
from toolwire.server.runtime.service import Service, service_of
from toolwire.server.turns.delivery import StreamedReply, WholeReply

_PATIENCE_SECONDS = 0.05
Generating = TypeVar("Generating", bound=SamplingFields)


async def generate(
    http: Request, shape: type[Generating], read: Callable[[Generating, Model, str], Reading]
) -> Response:
    """`read` takes the body, the model, and what stands for the request's key."""
    interval = service_of(http).settings.sse_keep_alive_interval

    def prepare(body: Generating, model: Model, exchange: Exchange) -> Response:
        reading = read(body, model, exchange.key)
        if details := exchange.trace.details:
            exchange.trace.passed("read")
            details.model, details.requests = model.name, reading.requests
        try:
            run = model.run(reading.requests, exchange.trace, body.stream)
        except RequestError as error:
            if not (body.stream and reading.overflow and error.code == "context_length_exceeded"):
                raise
            rename_field(error, shape.FIELD_NAMES)
            exchange.error = error
            return Response(reading.overflow(error), media_type="text/event-stream")
        parts = run.batches, reading.writer(run.starts)
        return StreamedReply(*parts, interval) if body.stream else WholeReply(*parts)

    return await answer(http, shape, prepare)


async def answer(
    http: Request, shape: type[B], work: Callable[[B, Model, Exchange], Response]
) -> Response:
    """All that can be refused is done in one trip off the event loop, before a reply begins."""
    service, exchange = service_of(http), exchange_of(http.scope)
    raw = await _receive(http, service, exchange)
    exchange.trace.passed("receive")
    if service.settings.enable_log_requests:
        exchange.body_text = raw.decode(errors="replace")[: service.settings.max_log_len]

    def off_loop() -> Response:
        body = _parse(raw, shape, service, exchange)
        try:
            return work(body, service.catalog.called(getattr(body, "model", None)), exchange)
        except ImageError as error:
            name_part(error, body)
            raise
        except RequestError as error:
            rename_field(error, shape.FIELD_NAMES)
            raise

    working = service.preparing.run(exchange.key, off_loop)
    # Most requests are prepared at once, and need no task to watch their client.
    if not (await asyncio.wait([working], timeout=_PATIENCE_SECONDS))[0]:
        await _unless_client_leaves(http, working, exchange)
    return working.result()


async def _receive(http: Request, service: Service, exchange: Exchange) -> bytearray:
    encoding, raw = encoding_of(http.headers.get("content-encoding", "")), bytearray()
    async for chunk in http.stream():
        check_body_size(len(raw) + len(chunk), service.settings)
        service.requests.add_body(exchange, len(chunk))
        raw += chunk
    if encoding:
        work, size = partial(decompress, raw, encoding, service.settings), len(raw)
        raw = await service.preparing.run(exchange.key, work)
        service.requests.add_body(exchange, len(raw) - size)
        if exchange.trace.details:
            exchange.trace.details.decompressed = raw
    return raw


async def _unless_client_leaves(
    http: Request, work: asyncio.Future[Response], exchange: Exchange
) -> None:
    """Work that still waits for a thread is dropped. Work on one ends at its next stage."""
    leaving: asyncio.Future[Any] = asyncio.ensure_future(http.receive())
    try:
        await asyncio.wait([work, leaving], return_when=asyncio.FIRST_COMPLETED)
    finally:
        leaving.cancel()
        exchange.trace.is_abandoned = work.cancel()
    if work.cancelled():
        raise ClientDisconnect


def _parse(raw: bytearray, shape: type[B], service: Service, exchange: Exchange) -> B:
    parsed = service.histories.parse(raw, shape, exchange.key, exchange.trace)
    given, settings = parsed.given, service.settings
    check_counts(given, settings)
    options = given.get("stream_options") or {}
    if settings.enable_force_include_usage and isinstance(options, dict):
        given["stream_options"] = options | {"include_usage": True}
    body = validated(given, shape)
    check_choices(given, getattr(body, "n", 1), settings)
    report_unread(given, body, exchange.trace)
    service.histories.keep(parsed, body)
    return body
