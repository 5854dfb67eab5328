"""The routes of responses that are stored, or that run in the background."""

import asyncio
import json
from functools import partial

from fastapi import APIRouter, Request, Response
from pydantic import Field

from toolwire.models.request.errors import RequestError
from toolwire.server.dialects.shared.body import Body, validated
from toolwire.server.exchange import exchange_of
from toolwire.server.runtime.service import service_of
from toolwire.server.store.event_logs import EventLog
from toolwire.server.turns.background import FollowedStream, pause
from toolwire.server.wire import json_response, to_json

router = APIRouter(prefix="/responses/{response_id}")


class _Retrieval(Body):
    stream: bool = False
    starting_after: int = Field(-1, ge=-1)


@router.get("")
async def get_response(response_id: str, http: Request) -> Response:
    asked, service = validated(dict(http.query_params), _Retrieval), service_of(http)
    store, key = service.responses, exchange_of(http.scope).key

    def get() -> Response:
        stored = None if asked.stream else store.find(key, response_id)
        if not stored and (log := EventLog.find(store, key, response_id)):
            if asked.stream:
                return FollowedStream(log, service, asked.starting_after + 1)
            stored = to_json(log.response())
        stored = stored or store.get(key, response_id)
        if asked.stream:
            message = "only a background response can be streamed, until an hour after its end"
            raise RequestError(message, "stream", "unsupported_parameter")
        return Response(stored, media_type="application/json")

    return await store.run(get)


@router.delete("")
async def delete_response(response_id: str, http: Request) -> Response:
    store, key = service_of(http).responses, exchange_of(http.scope).key
    await store.run(partial(store.delete, key, response_id))
    return json_response({"id": response_id, "object": "response", "deleted": True})


@router.post("/cancel")
async def cancel_response(response_id: str, http: Request) -> Response:
    service, key = service_of(http), exchange_of(http.scope).key
    store = service.responses
    if log := await store.run(partial(EventLog.find, store, key, response_id)):
        while not await store.run(log.cancel):
            await asyncio.sleep(pause(service))
        return json_response(await store.run(log.response))
    stored = await store.run(partial(store.get, key, response_id))
    if not json.loads(stored).get("background"):
        raise RequestError("only a background response can be cancelled", None, "not_background")
    return Response(stored, media_type="application/json")
