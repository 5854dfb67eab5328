"""Count a prompt with the tools that the server would add, once fitted. Counting never compacts."""

from collections.abc import Callable, Sequence
from functools import partial

import fastapi
from fastapi import Response

from toolwire.models.chat import Model
from toolwire.models.request.conversation import Json
from toolwire.models.request.request import Request
from toolwire.server.departures import departure_headers
from toolwire.server.dialects.messages.request import CountTokensRequest
from toolwire.server.dialects.messages.web_search import serve_web_search
from toolwire.server.dialects.responses import reading as responses
from toolwire.server.dialects.responses.request import ResponsesRequest
from toolwire.server.exchange import Exchange
from toolwire.server.hosted.fitting import Fitting
from toolwire.server.turns.fitting.fitter import edited
from toolwire.server.turns.fitting.scale import Scale
from toolwire.server.turns.fitting.truncation import truncate
from toolwire.server.turns.pipeline import Later
from toolwire.server.turns.rounds import sources_of
from toolwire.server.turns.turn import Turn
from toolwire.server.wire import json_response


def count_response(
    http: fastapi.Request, body: ResponsesRequest, model: Model, exchange: Exchange
) -> Later:
    turn = Turn(model, http, is_streamed=False)
    store, settings = turn.service.responses, turn.service.settings
    reading = responses.read(store, settings, body, model, exchange.key)

    def counts(request: Request) -> Json:
        tokens = _tokens(turn, request, reading.fitting)
        return {"object": "response.input_tokens", "input_tokens": tokens}

    return partial(_reply, turn, reading.requests[0], reading.hosted, counts)


def count_message(
    http: fastapi.Request, body: CountTokensRequest, model: Model, exchange: Exchange
) -> Later:
    turn = Turn(model, http, is_streamed=False)
    if turn.service.settings.web_search_url:
        serve_web_search(body)

    def counts(request: Request) -> Json:
        fitting = body.fitting()
        fields: Json = {"input_tokens": (tokens := _tokens(turn, request, fitting))}
        if body.context_management:
            scale = Scale(model, request, turn.trace)
            before = scale.count_request(request) if fitting.edits else tokens
            fields["context_management"] = {"original_input_tokens": before}
        return fields

    return partial(_reply, turn, body.request(exchange.key), body.mcp(), counts)


async def _reply(
    turn: Turn, request: Request, hosted: Sequence[object], counts: Callable[[Request], Json]
) -> Response:
    for source in sources_of(hosted, turn):
        request = (await source.offer(request)).request
    response = json_response(await turn.off_loop(partial(counts, request)))
    response.headers.update(departure_headers(turn.trace.departures))
    return response


def _tokens(turn: Turn, request: Request, fitting: Fitting) -> int:
    scale = Scale(turn.model, request, turn.trace)
    messages, _ = edited(request.conversation.messages, fitting, scale, turn.trace)
    if fitting.truncates:
        messages, _ = truncate(messages, scale)
    return len(turn.model.prompt_ids(scale.request(messages), turn.trace))
