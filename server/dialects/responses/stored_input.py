"""Put what is stored into a request's input, so that all items are read by the same code."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache

from toolwire.models.request.conversation import Json
from toolwire.models.request.errors import RequestError
from toolwire.models.request.trace import Trace
from toolwire.server.dialects.responses.conversations import ReadItems, as_kept
from toolwire.server.dialects.responses.items import Item
from toolwire.server.dialects.responses.request import ResponsesRequest
from toolwire.server.dialects.shared.body import validated
from toolwire.server.store.access import not_found
from toolwire.server.store.conversations import KeptConversation
from toolwire.server.store.responses import ResponseStore, response_of

_PLACE = re.compile(r"^input\[(\d+)\]")


class StoredInput:
    def __init__(self, store: ResponseStore, body: ResponsesRequest, key: str) -> None:
        self._store, self._key, self.body = store, key, body
        """The request, with its conversation before its input, and with no references."""
        self._conversation: KeptConversation | None = None
        if body.conversation_id is not None:
            self._conversation = kept = store.conversations.get(
                key, body.conversation_id, "conversation"
            )
            given, items = body.given_input, body.input
            if isinstance(items, str):
                items = [Item.model_validate((given := [{"role": "user", "content": items}])[0])]
            found = _referred(store, key, items, "input", kept)
            self._new = as_kept([found.get(at, item) for at, item in enumerate(given)])
            store.conversations.check_room(kept, self._new)
            self._read([item.read for item in kept.items.values()], items, found)
        elif not isinstance(body.input, str) and (found := _referred(store, key, body.input)):
            self._read([], body.input, found)

    @contextmanager
    def own_places(self) -> Iterator[None]:
        """An error counts the request's own items, and names a conversation's by their ids."""
        try:
            yield
        except RequestError as error:
            if self._conversation and (place := _PLACE.match(error.param or "")):
                at, ids = int(place[1]), list(self._conversation.items)
                is_own = at >= len(ids)
                name = f"input[{at - len(ids)}]" if is_own else f"conversation[{ids[at]!r:.100}]"
                error.message = error.message.replace(place[0], name, 1)
                error.param = name + place.string[place.end() :] if is_own else "conversation"
            raise

    async def join(self, response: Json, trace: Trace) -> None:
        """Add the turn to its conversation. If that fails, its response is not kept either."""
        if conversation := self._conversation:
            await self._store.run(lambda: self._join(conversation.id, response, trace))

    def _join(self, conversation_id: str, response: Json, trace: Trace) -> None:
        items = [*self._new, *as_kept(response["output"])]
        try:
            self._store.conversations.add(self._key, conversation_id, items, is_checked=True)
        except RequestError as error:
            if error.code == "conversation_not_found":
                return trace.depart("ignored", "conversation", "it was deleted meanwhile")
            with suppress(RequestError):
                self._store.take_back(self._key, response["id"])
            raise

    def _read(self, earlier: list[Item], own: Sequence[Item], found: dict[int, Json]) -> None:
        items = [validated(found[at], Item) if at in found else one for at, one in enumerate(own)]
        self.body = self.body.model_copy(update={"input": [*earlier, *items]})


def read_items(store: ResponseStore, key: str, given: Sequence[Json]) -> list[Json]:
    """An item that a turn could not read is refused now, or it would fail every later turn."""
    items = validated({"items": given}, ReadItems).items
    found = _referred(store, key, items, "items")
    for at, item in enumerate(items):
        if item.is_shown and at not in found:
            item.piece(f"items[{at}]")
    return as_kept([found.get(at, item) for at, item in enumerate(given)])


def _referred(
    store: ResponseStore,
    key: str,
    items: Sequence[Item],
    field: str = "input",
    conversation: KeptConversation | None = None,
) -> dict[int, Json]:
    """What each `item_reference` or emptied item stands for, by its place."""
    output_of, found = cache(store.output), {}
    for at, item in enumerate(items):
        stub = item.mcp.id if item.mcp and item.mcp.is_stub else ""
        if stub and (stored := output_of(key, response_of(stub)).get(stub)):
            found[at] = stored
        if item.kind != "item_reference":
            continue
        if conversation and item.id in conversation.items:
            found[at] = conversation.items[item.id].shown
        elif stored := output_of(key, response_of(item.id)).get(item.id):
            found[at] = stored
        else:
            raise not_found("item", item.id, f"{field}[{at}]", "item_not_found")
    return found
