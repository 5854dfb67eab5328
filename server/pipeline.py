"""Read, prepare, generate, write: once, for every dialect."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from fastapi import Request, Response
from starlette.requests import ClientDisconnect

from toolwire.models.images.viewer import ImageError
from toolwire.models.model import Model
from toolwire.models.request.errors import RequestError
from toolwire.models.request.trace import Trace
from toolwire.server.delivery import StreamedReply, WholeReply
from toolwire.server.dialects.body import B, validated
from toolwire.server.dialects.content import name_part, report_left_out
from toolwire.server.dialects.options import SamplingFields
from toolwire.server.dialects.reading import Reading
from toolwire.server.errors import rename_field
from toolwire.server.exchange import Exchange, exchange_of
from toolwire.server.guards.limits import check_body_size, check_choices, check_counts
from toolwire.server.runtime.service import Service, service_of

_PATIENCE_SECONDS = 0.05
Generating = TypeVar("Generating", bound=SamplingFields)


async def generate(
    http: Request, shape: type[Generating], read: Callable[[Generating, Model, str], Reading]
) -> Response:
    """`read` takes the body, the model, and what stands for the request's key."""
    interval = service_of(http).settings.sse_keep_alive_interval

    def prepare(body: Generating, model: Model, exchange: Exchange) -> Response:
        reading = read(body, model, exchange.key)
        if exchange.trace.details:
            reading = _noted(reading, model, exchange.trace)
        try:
            jobs = [model.prepare(request, exchange.trace) for request in reading.requests]
        except RequestError as error:
            if not (body.stream and reading.overflow and error.code == "context_length_exceeded"):
                raise
            rename_field(error, shape.FIELD_NAMES)
            exchange.error = error
            return Response(reading.overflow(error), media_type="text/event-stream")
        jobs = jobs if body.stream else [replace(job, is_streamed=False) for job in jobs]
        parts = model.generate(*jobs), reading.writer(jobs)
        reply = StreamedReply(*parts, interval) if body.stream else WholeReply(*parts)
        reply.headers.update(report_left_out(reading.left_out, exchange.trace))
        return reply

    return await answer(http, shape, prepare)


async def answer(
    http: Request, shape: type[B], work: Callable[[B, Model, Exchange], Response]
) -> Response:
    """All that can be refused is done in one trip off the event loop, before a reply begins."""
    service, exchange, raw = service_of(http), exchange_of(http.scope), bytearray()
    async for chunk in http.stream():
        check_body_size(len(raw) + len(chunk), service.settings)
        service.requests.add_body(exchange, len(chunk))
        raw += chunk
    exchange.trace.passed("receive")
    if service.settings.enable_log_requests:
        exchange.body_text = raw.decode(errors="replace")[: service.settings.max_log_len]

    def off_loop() -> Response:
        body = _parse(raw, shape, service, exchange)
        try:
            return work(body, service.model_called(getattr(body, "model", None)), exchange)
        except ImageError as error:
            name_part(error, body)
            raise
        except RequestError as error:
            rename_field(error, shape.FIELD_NAMES)
            raise

    working = asyncio.get_running_loop().run_in_executor(service.threads, off_loop)
    # Most requests are prepared at once, and need no task to watch their client.
    if not (await asyncio.wait([working], timeout=_PATIENCE_SECONDS))[0]:
        await _unless_client_leaves(http, working, exchange)
    return working.result()


def _noted(reading: Reading, model: Model, trace: Trace) -> Reading:
    assert trace.details
    trace.passed("read")
    trace.details.model, trace.details.requests = model.name, reading.requests
    trace.details.left_out = list(reading.left_out)
    return reading._replace(left_out=trace.details.left_out)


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
    if details := exchange.trace.details:
        known = {*shape.model_fields, *getattr(shape, "NOT_BUILT", ())}
        details.ignored = [name for name in given if name not in known and given[name] is not None]
    options = given.get("stream_options") or {}
    if settings.enable_force_include_usage and isinstance(options, dict):
        given["stream_options"] = options | {"include_usage": True}
    body = validated(given, shape)
    check_choices(given, getattr(body, "n", 1), settings)
    service.histories.keep(parsed, body)
    return body
