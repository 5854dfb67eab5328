"""Read, prepare, generate, write: once, for every dialect."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from fastapi import Request, Response
from starlette.requests import ClientDisconnect

from toolwire.models.chat import Model, Run
from toolwire.models.prompt.images.viewer import ImageError
from toolwire.models.request.errors import RequestError
from toolwire.models.served import Ability
from toolwire.server.compression import decompress, encoding_of
from toolwire.server.dialects.reading import Reading
from toolwire.server.dialects.shared.body import B, Body, validated
from toolwire.server.dialects.shared.image_places import name_part
from toolwire.server.dialects.shared.options import SamplingFields
from toolwire.server.dialects.shared.unread import report_unread
from toolwire.server.errors import rename_field
from toolwire.server.exchange import Exchange, exchange_of
from toolwire.server.guards.limits import check_body_size, check_choices, check_counts
from toolwire.server.hosted.credentials import without_secrets
from toolwire.server.runtime.service import Service, service_of
from toolwire.server.turns.background import BackgroundReply
from toolwire.server.turns.delivery import StreamedReply, WholeReply
from toolwire.server.turns.rounds import has_rounds, run_rounds
from toolwire.server.turns.turn import Turn

_PATIENCE_SECONDS = 0.05
Generating = TypeVar("Generating", bound=SamplingFields)
T = TypeVar("T")
Later = Callable[[], Awaitable[Response]]
"""For a reply that must wait for something on the event loop, such as a list of tools."""


async def generate(
    http: Request, shape: type[Generating], read: Callable[[Generating, Model, str], Reading]
) -> Response:
    """`read` takes the body, the model, and what stands for the request's key."""
    service, exchange = service_of(http), exchange_of(http.scope)

    def prepare(body: Generating, model: Model, _: Exchange) -> Response | Later:
        reading = read(body, model, exchange.key)
        if details := exchange.trace.details:
            exchange.trace.passed("read")
            details.requests = reading.requests

        def reply(run: Run) -> Response:
            parts = run.batches, reading.writer(run.starts)
            if reading.in_background:
                return BackgroundReply(*parts, service, body.stream)
            interval = service.settings.sse_keep_alive_interval
            return StreamedReply(*parts, interval) if body.stream else WholeReply(*parts)

        def overflowed(error: RequestError) -> Response:
            if not (body.stream and reading.overflow and error.code == "context_length_exceeded"):
                raise error
            rename_field(error, shape.FIELD_NAMES)
            exchange.error = error
            return Response(reading.overflow(error), media_type="text/event-stream")

        async def in_rounds() -> Response:
            try:
                return reply(await run_rounds(Turn(model, http, body.stream), reading))
            except RequestError as error:
                return overflowed(error)

        if has_rounds(reading):
            return in_rounds
        try:
            return reply(model.run(reading.requests, exchange.trace, body.stream))
        except RequestError as error:
            return overflowed(error)

    return await answer(http, shape, prepare)


async def answer(
    http: Request,
    shape: type[B],
    work: Callable[[B, Any, Exchange], Response | Later],
    ability: Ability = "generate",
) -> Response:
    """All that can be refused is done before a reply begins, mostly in one trip off the loop."""
    service, exchange = service_of(http), exchange_of(http.scope)
    raw = await _receive(http, service, exchange)
    exchange.trace.passed("receive")
    if service.settings.enable_log_requests:
        shown = await service.preparing.run(exchange.key, partial(without_secrets, raw))
        exchange.body_text = shown.decode(errors="replace")[: service.settings.max_log_len]

    def off_loop() -> tuple[B, Response | Later]:
        body = _parse(raw, shape, service, exchange)
        with _in_own_words(body):
            model = service.find(exchange, getattr(body, "model", None), ability).served(ability)
            if exchange.trace.details:
                exchange.trace.details.model = model.name
            result = work(body, model, exchange)
            exchange.trace.passed("read")
            return body, result

    body, result = await _awaited(http, service.preparing.run(exchange.key, off_loop), exchange)
    if isinstance(result, Response):
        return result
    with _in_own_words(body):
        return await _awaited(http, asyncio.ensure_future(result()), exchange)


@contextmanager
def _in_own_words(body: Body) -> Iterator[None]:
    """Errors name fields and parts as the request's dialect does."""
    try:
        yield
    except ImageError as error:
        name_part(error, body)
        raise
    except RequestError as error:
        rename_field(error, body.FIELD_NAMES)
        raise


async def _awaited(http: Request, work: asyncio.Future[T], exchange: Exchange) -> T:
    # Most requests are prepared at once, and need no task to watch their client.
    if not (await asyncio.wait([work], timeout=_PATIENCE_SECONDS))[0]:
        await _unless_client_leaves(http, work, exchange)
    return work.result()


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
    http: Request, work: asyncio.Future[Any], exchange: Exchange
) -> None:
    """Work that still waits for a thread is dropped. Work on one ends at its next stage."""
    leaving: asyncio.Future[Any] = asyncio.ensure_future(http.receive())
    try:
        await asyncio.wait([work, leaving], return_when=asyncio.FIRST_COMPLETED)
    finally:
        leaving.cancel()
        exchange.trace.is_abandoned = work.cancel()
    if exchange.trace.is_abandoned:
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
