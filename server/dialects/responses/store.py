"""Keep recent responses in memory, so that a request can go on from one."""

import sys
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from toolwire.models.bounded_cache import BoundedCache
from toolwire.models.request.conversation import Message
from toolwire.server.dialects.history import Piece
from toolwire.server.dialects.responses.items import Item
from toolwire.server.errors import Refusal

STORE_BYTES = 256 << 20
_OBJECT_OVERHEAD = 400
_ARGUMENT_BYTES_PER_CHARACTER = 10


@dataclass(frozen=True, slots=True)
class Past:
    messages: Sequence[Message] = ()
    changes: Sequence[Item] = ()
    """The items that brought tools or changed settings, which stay in effect."""
    size: int = 0

    def then(
        self, messages: Sequence[Message], changes: Sequence[Item] = (), is_kept: bool = True
    ) -> "Past":
        size = self.size
        if is_kept:
            written = sum(len(repr(change)) for change in changes)
            size += sum(map(_size, messages)) + _ARGUMENT_BYTES_PER_CHARACTER * written
        return Past((*self.messages, *messages), (*self.changes, *changes), size)


@dataclass(frozen=True, slots=True)
class Stored:
    response: bytes
    past: Past
    """The whole conversation, so that it outlives the responses before it."""
    items: Mapping[str, Piece]


class Store:
    """The least recently used go first. Each is charged in full for the history that it shares."""

    def __init__(self, max_bytes: int = STORE_BYTES) -> None:
        self._entries: BoundedCache[tuple[str, str], Stored] = BoundedCache(max_bytes, _stored_size)
        self._lock = threading.Lock()

    def put(self, key: str, response_id: str, stored: Stored) -> None:
        with self._lock:
            self._entries[key, response_id] = stored

    def get(self, key: str, response_id: str, param: str | None = None) -> Stored:
        with self._lock:
            stored = self._entries.get((key, response_id))
        if stored is None:
            code = "previous_response_not_found" if param else "response_not_found"
            raise _not_found(f"the response {response_id!r:.100}", param, code)
        return stored

    def item(self, key: str, item_id: str, param: str) -> Piece:
        """An item's id holds that of its response: see `item_id`."""
        response_id = "resp_" + item_id.partition("_")[2].partition("_")[0]
        with self._lock:
            stored = self._entries.get((key, response_id))
        if stored is None or item_id not in stored.items:
            raise _not_found(f"the item {item_id!r:.100}", param, "item_not_found")
        return stored.items[item_id]

    def delete(self, key: str, response_id: str) -> None:
        self.get(key, response_id)
        with self._lock:
            self._entries.pop((key, response_id), None)


def item_id(prefix: str, response_id: str, index: int) -> str:
    return f"{prefix}_{response_id.removeprefix('resp_')}_{index}"


def _not_found(what: str, param: str | None, code: str) -> Refusal:
    cause = "it was never stored on this server under this key, or has been deleted or evicted"
    return Refusal(404, f"{what} was not found: {cause}", param, code)


def _stored_size(stored: Stored) -> int:
    return 2 * len(stored.response) + stored.past.size + _OBJECT_OVERHEAD


def _size(message: Message) -> int:
    texts = message.content, message.reasoning, message.call_id
    calls = sum(len(repr(call)) for call in message.calls)
    return sum(map(sys.getsizeof, texts)) + _ARGUMENT_BYTES_PER_CHARACTER * calls + _OBJECT_OVERHEAD
