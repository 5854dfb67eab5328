"""Count a Messages prompt as its context edits would leave it. Counting never compacts."""

from fastapi import Response

from toolwire.models.chat import Model
from toolwire.models.request.conversation import Json
from toolwire.server.departures import departure_headers
from toolwire.server.dialects.messages.request import CountTokensRequest
from toolwire.server.dialects.messages.web_search import serve_web_search
from toolwire.server.exchange import Exchange
from toolwire.server.settings import Settings
from toolwire.server.turns.fitting.fitter import edited
from toolwire.server.turns.fitting.scale import Scale
from toolwire.server.wire import json_response


def count(
    settings: Settings, body: CountTokensRequest, model: Model, exchange: Exchange
) -> Response:
    if settings.web_search_url:
        serve_web_search(body)
    request, trace = body.request(exchange.key), exchange.trace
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
