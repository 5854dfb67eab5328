"""Embeddings and reranking. They are served both with and without /v1."""

from collections.abc import Callable
from functools import partial

from fastapi import APIRouter, Request, Response

from toolwire.models.embedder import Embedder
from toolwire.models.request.trace import Trace
from toolwire.models.served import Ability
from toolwire.server.departures import departure_headers
from toolwire.server.dialects import pooling
from toolwire.server.dialects.shared.body import B, documented
from toolwire.server.exchange import Exchange
from toolwire.server.runtime.service import service_of
from toolwire.server.turns import pipeline

_WRITTEN_AT_ONCE = 8
"""A reply to so few inputs takes less time to write than a trip off the event loop does."""

router = APIRouter()


@router.post("/embeddings", openapi_extra=documented(pooling.EmbeddingsRequest))
async def embeddings(http: Request) -> Response:
    return await _answer(http, pooling.EmbeddingsRequest, pooling.read_embeddings, "embed")


@router.post("/rerank", openapi_extra=documented(pooling.RerankRequest))
async def rerank(http: Request) -> Response:
    return await _answer(http, pooling.RerankRequest, pooling.read_rerank, "rerank")


async def _answer(
    http: Request,
    shape: type[B],
    read: Callable[[B, Embedder, Trace], pooling.PoolingReading],
    ability: Ability,
) -> Response:
    def prepare(body: B, model: Embedder, exchange: Exchange) -> pipeline.Later:
        inputs, write = read(body, model, exchange.trace)
        exchange.trace.reserve(sum(len(each.ids) for each in inputs), ())

        async def reply() -> Response:
            writing = partial(write, await model.run(inputs, exchange.key, exchange.trace))
            if len(inputs) <= _WRITTEN_AT_ONCE:
                written = writing()
            else:
                written = await service_of(http).preparing.run(exchange.key, writing)
            headers = departure_headers(exchange.trace.departures)
            return Response(written, headers=headers, media_type="application/json")

        return reply

    return await pipeline.answer(http, shape, prepare, ability)
