"""Count a Messages prompt as its context edits would leave it. Counting never compacts."""

from functools import partial

import fastapi
from fastapi import Response

from toolwire.models.chat import Model
from toolwire.models.request.conversation import Json
from toolwire.models.request.request import Request
from toolwire.models.request.trace import Trace
from toolwire.server.departures import departure_headers
from toolwire.server.dialects.messages.request import CountTokensRequest
from toolwire.server.dialects.messages.web_search import serve_web_search
from toolwire.server.exchange import Exchange
from toolwire.server.turns.fitting.fitter import edited
from toolwire.server.turns.fitting.scale import Scale
from toolwire.server.turns.mcp.source import McpSource
from toolwire.server.turns.pipeline import Later
from toolwire.server.turns.turn import Turn
from toolwire.server.wire import json_response


def count(
    http: fastapi.Request, body: CountTokensRequest, model: Model, exchange: Exchange
) -> Response | Later:
    turn = Turn(model, http, is_streamed=False)
    if turn.service.settings.web_search_url:
        serve_web_search(body)
    request, servers = body.request(exchange.key), body.mcp()

    async def with_listed_tools() -> Response:
        offer = await McpSource(servers[0], turn).offer(request)
        return await turn.off_loop(partial(_counted, body, offer.request, model, turn.trace))

    return with_listed_tools if servers else _counted(body, request, model, turn.trace)


def _counted(body: CountTokensRequest, request: Request, model: Model, trace: Trace) -> Response:
    scale, original = Scale(model, request, trace), request.conversation.messages
    messages, _ = edited(original, body.fitting(), scale, trace)
    tokens = len(model.prompt_ids(scale.request(messages), trace))
    counts: Json = {"input_tokens": tokens}
    if body.context_management:
        before = tokens if messages is original else scale.count(original)
        counts["context_management"] = {"original_input_tokens": before}
    reply = json_response(counts)
    reply.headers.update(departure_headers(trace.departures))
    return reply
