"""Count a Responses prompt, with the tools that the server would add. Counting never compacts."""

from functools import partial

import fastapi
from fastapi import Response

from toolwire.models.chat import Model
from toolwire.models.request.request import Request
from toolwire.server.departures import departure_headers
from toolwire.server.dialects.responses import reading as responses
from toolwire.server.dialects.responses.request import ResponsesRequest
from toolwire.server.exchange import Exchange
from toolwire.server.runtime.service import service_of
from toolwire.server.turns.fitting.scale import Scale
from toolwire.server.turns.fitting.truncation import truncate
from toolwire.server.turns.pipeline import Later
from toolwire.server.turns.rounds import sources_of
from toolwire.server.turns.turn import Turn
from toolwire.server.wire import json_response


def count(http: fastapi.Request, body: ResponsesRequest, model: Model, exchange: Exchange) -> Later:
    service = service_of(http)
    reading = responses.read(service.responses, service.settings, body, model, exchange.key)
    turn = Turn(model, http, is_streamed=False)

    def tokens(request: Request) -> int:
        if reading.fitting.truncates:
            scale = Scale(model, request, turn.trace)
            request = scale.request(truncate(request.conversation.messages, scale)[0])
        return len(model.prompt_ids(request, turn.trace))

    async def reply() -> Response:
        (request,) = reading.requests
        for source in sources_of(reading, turn):
            request = (await source.offer(request)).request
        counted = await turn.off_loop(partial(tokens, request))
        response = json_response({"object": "response.input_tokens", "input_tokens": counted})
        response.headers.update(departure_headers(turn.trace.departures))
        return response

    return reply
