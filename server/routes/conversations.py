"""The routes of the Conversations API."""

from collections.abc import Callable

from fastapi import APIRouter, Request, Response

from toolwire.models.chat import Model
from toolwire.models.request.conversation import Json
from toolwire.server.departures import departure_headers
from toolwire.server.dialects.responses.conversations import (
    ConversationUpdate,
    NewConversation,
    NewItems,
    Paging,
    item_list,
)
from toolwire.server.dialects.responses.stored_input import read_items
from toolwire.server.dialects.shared.body import B, documented, validated
from toolwire.server.exchange import Exchange, exchange_of
from toolwire.server.runtime.service import service_of
from toolwire.server.store.responses import ResponseStore
from toolwire.server.turns import pipeline
from toolwire.server.wire import json_response

router = APIRouter(prefix="/conversations")
_ITEM = "/{conversation_id}/items/{item_id:path}"


@router.post("", openapi_extra=documented(NewConversation))
async def create_conversation(http: Request) -> Response:
    def create(body: NewConversation, store: ResponseStore, key: str) -> Json:
        items = read_items(store, key, body.items)
        return store.conversations.create(key, body.metadata, items).shown

    return await _with_body(http, NewConversation, create)


@router.get("/{conversation_id}")
async def get_conversation(conversation_id: str, http: Request) -> Response:
    return await _reply(
        http, lambda store, key: store.conversations.get(key, conversation_id).shown
    )


@router.post("/{conversation_id}", openapi_extra=documented(ConversationUpdate))
async def update_conversation(conversation_id: str, http: Request) -> Response:
    def update(body: ConversationUpdate, store: ResponseStore, key: str) -> Json:
        return store.conversations.update(key, conversation_id, body.metadata).shown

    return await _with_body(http, ConversationUpdate, update)


@router.delete("/{conversation_id}")
async def delete_conversation(conversation_id: str, http: Request) -> Response:
    def delete(store: ResponseStore, key: str) -> Json:
        store.conversations.delete(key, conversation_id)
        return {"id": conversation_id, "object": "conversation.deleted", "deleted": True}

    return await _reply(http, delete)


@router.post("/{conversation_id}/items", openapi_extra=documented(NewItems))
async def create_items(conversation_id: str, http: Request) -> Response:
    def add(body: NewItems, store: ResponseStore, key: str) -> Json:
        items = read_items(store, key, body.items)
        return item_list(store.conversations.add(key, conversation_id, items))

    return await _with_body(http, NewItems, add)


@router.get("/{conversation_id}/items")
async def list_items(conversation_id: str, http: Request) -> Response:
    paging = validated(dict(http.query_params), Paging)

    def page(store: ResponseStore, key: str) -> Json:
        kept = store.conversations.get(key, conversation_id)
        items = list(kept.items.values())[:: 1 if paging.order == "asc" else -1]
        start = items.index(kept.item(paging.after, "after")) + 1 if paging.after else 0
        end = start + paging.limit
        return item_list([item.shown for item in items[start:end]], end < len(items))

    return await _reply(http, page)


@router.get(_ITEM)
async def get_item(conversation_id: str, item_id: str, http: Request) -> Response:
    return await _reply(
        http, lambda store, key: store.conversations.get(key, conversation_id).item(item_id).shown
    )


@router.delete(_ITEM)
async def delete_item(conversation_id: str, item_id: str, http: Request) -> Response:
    return await _reply(
        http,
        lambda store, key: store.conversations.delete_item(key, conversation_id, item_id).shown,
    )


async def _reply(http: Request, work: Callable[[ResponseStore, str], Json]) -> Response:
    store, key = service_of(http).responses, exchange_of(http.scope).key
    return await store.run(lambda: json_response(work(store, key)))


async def _with_body(
    http: Request, shape: type[B], work: Callable[[B, ResponseStore, str], Json]
) -> Response:
    def answer(body: B, _: Model, exchange: Exchange) -> Response:
        reply = json_response(work(body, service_of(http).responses, exchange.key))
        reply.headers.update(departure_headers(exchange.trace.departures))
        return reply

    return await pipeline.answer(http, shape, answer)
