"""POST /responses, and GET and DELETE /responses/{response_id}."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from toolwire.models.request.conversation import Json
from toolwire.models.request.errors import RequestError
from toolwire.server.delivery import StreamedReply, WholeReply
from toolwire.server.dialects.content import report_left_out
from toolwire.server.dialects.history import join_turns
from toolwire.server.dialects.responses.items import Item
from toolwire.server.dialects.responses.reply import ResponsesReply
from toolwire.server.dialects.responses.request import ResponsesRequest
from toolwire.server.dialects.responses.store import Past, Store, Stored
from toolwire.server.errors import fields_called
from toolwire.server.exchange import exchange_of
from toolwire.server.runtime.service import Served
from toolwire.server.wire import documented, json_response, to_json

router = APIRouter()


async def _store(http: Request) -> Store:
    if not hasattr(http.app.state, "responses"):
        http.app.state.responses = Store()
    store: Store = http.app.state.responses
    return store


Responses = Annotated[Store, Depends(_store)]


@router.post("/responses", openapi_extra=documented(ResponsesRequest))
async def create_response(http: Request, service: Served, store: Responses) -> Response:
    body, key = await service.read(http, ResponsesRequest), service.key_of(http)
    model = service.model_called(body.model)
    request, toolbox, past = await model.off_loop(partial(body.read, key, store))
    try:
        with fields_called(messages="input", response_format="text.format"):
            job = await model.prepare(request)
    except RequestError as error:
        if not body.stream or error.code != "context_length_exceeded":
            raise
        exchange_of(http.scope).error = error
        return _overflow(ResponsesReply(body, model.name, request.sampling, {}, None), error)
    keep = partial(_keep, store, key, past) if body.store else None
    writer = ResponsesReply(body, model.name, job.task.sampling, toolbox.callees, keep)
    batches = model.generate(job)
    reply = StreamedReply(batches, writer) if body.stream else WholeReply(batches, writer.whole)
    reply.headers.update(report_left_out(toolbox.left_out))
    return reply


@router.get("/responses/{response_id}")
async def get_response(
    response_id: str, http: Request, service: Served, store: Responses
) -> Response:
    if http.query_params.get("stream") == "true":
        raise RequestError(
            "a stored response cannot be streamed", "stream", "unsupported_parameter"
        )
    stored = store.get(service.key_of(http), response_id)
    return Response(stored.response, media_type="application/json")


@router.delete("/responses/{response_id}")
async def delete_response(
    response_id: str, http: Request, service: Served, store: Responses
) -> Response:
    store.delete(service.key_of(http), response_id)
    return json_response({"id": response_id, "object": "response", "deleted": True})


@router.post("/responses/{operation}", include_in_schema=False)
async def other_operation(operation: str) -> Response:
    """Clients take a 404 here, and not a 405, to mean that they must compact by themselves."""
    raise RequestError(f"/responses/{operation:.60} is not served", status=404)


def _overflow(writer: ResponsesReply, error: RequestError) -> Response:
    """Codex compacts only after a stream that fails. There, LangChain looks for other words."""
    error.message += "; the input exceeds the context window"
    return Response(writer.begin() + writer.fail(error), media_type="text/event-stream")


def _keep(store: Store, key: str, past: Past, response: Json) -> None:
    pieces = {item["id"]: Item.model_validate(item).piece("output") for item in response["output"]}
    past = past.then(list(join_turns(pieces.values())))
    store.put(key, response["id"], Stored(to_json(response), past, pieces))
