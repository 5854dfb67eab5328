"""What is kept of a response, so that a request can go on from it, and the store in memory."""

import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from toolwire.models.bounded_cache import BoundedCache
from toolwire.models.request.conversation import Message
from toolwire.server.dialects.history import Piece
from toolwire.server.dialects.responses.items import Item
from toolwire.server.errors import Refusal

T = TypeVar("T")

STORE_BYTES = 256 << 20
_OBJECT_OVERHEAD = 400
_ARGUMENT_BYTES_PER_CHARACTER = 10


@dataclass(frozen=True, slots=True)
class Segment:
    """A stretch of a conversation, which all the responses that follow it share."""

    id: str
    messages: Sequence[Message]
    changes: Sequence[Item]


@dataclass(frozen=True, slots=True)
class Past:
    messages: Sequence[Message] = ()
    changes: Sequence[Item] = ()
    """The items that brought tools or changed settings, which stay in effect."""
    size: int = 0
    segments: Sequence[Segment] = ()
    """Its beginning, as a durable store already has it."""

    def then(
        self, messages: Sequence[Message], changes: Sequence[Item] = (), is_kept: bool = True
    ) -> "Past":
        size = self.size + (size_of(messages, changes) if is_kept else 0)
        return Past((*self.messages, *messages), (*self.changes, *changes), size, self.segments)


@dataclass(frozen=True, slots=True)
class Stored:
    response: bytes
    past: Past
    """The whole conversation, so that it outlives the responses before it."""
    items: Mapping[str, Piece]


class ResponseStore(ABC):
    """`key` stands for the API key. These methods may block: from the event loop, use `run`."""

    @abstractmethod
    async def run(self, work: Callable[[], T]) -> T: ...

    @abstractmethod
    def put(self, key: str, response_id: str, stored: Stored) -> None: ...

    def get(self, key: str, response_id: str) -> bytes:
        if (response := self._response(key, response_id)) is None:
            raise _not_found("response", response_id, None, "response_not_found")
        return response

    def past(self, key: str, response_id: str, param: str) -> Past:
        if (past := self._past(key, response_id)) is None:
            raise _not_found("response", response_id, param, "previous_response_not_found")
        return past

    def item(self, key: str, item_id: str, param: str) -> Piece:
        """An item's id holds that of its response: see `item_id`."""
        items = self._items(key, "resp_" + item_id.partition("_")[2].partition("_")[0])
        if item_id not in items:
            raise _not_found("item", item_id, param, "item_not_found")
        return items[item_id]

    def delete(self, key: str, response_id: str) -> None:
        if not self._remove(key, response_id):
            raise _not_found("response", response_id, None, "response_not_found")

    @abstractmethod
    def _response(self, key: str, response_id: str) -> bytes | None: ...

    @abstractmethod
    def _past(self, key: str, response_id: str) -> Past | None: ...

    @abstractmethod
    def _items(self, key: str, response_id: str) -> Mapping[str, Piece]: ...

    @abstractmethod
    def _remove(self, key: str, response_id: str) -> bool: ...


class Store(ResponseStore):
    """The least recently used go first. Each is charged in full for the history that it shares."""

    def __init__(self, max_bytes: int = STORE_BYTES) -> None:
        self._entries: BoundedCache[tuple[str, str], Stored] = BoundedCache(max_bytes, _stored_size)
        self._lock = threading.Lock()

    async def run(self, work: Callable[[], T]) -> T:
        return work()

    def put(self, key: str, response_id: str, stored: Stored) -> None:
        with self._lock:
            self._entries[key, response_id] = stored

    def _response(self, key: str, response_id: str) -> bytes | None:
        stored = self._find(key, response_id)
        return stored.response if stored else None

    def _past(self, key: str, response_id: str) -> Past | None:
        stored = self._find(key, response_id)
        return stored.past if stored else None

    def _items(self, key: str, response_id: str) -> Mapping[str, Piece]:
        stored = self._find(key, response_id)
        return stored.items if stored else {}

    def _remove(self, key: str, response_id: str) -> bool:
        with self._lock:
            return self._entries.pop((key, response_id), None) is not None

    def _find(self, key: str, response_id: str) -> Stored | None:
        with self._lock:
            return self._entries.get((key, response_id))


def item_id(prefix: str, response_id: str, index: int) -> str:
    return f"{prefix}_{response_id.removeprefix('resp_')}_{index}"


def size_of(messages: Sequence[Message], changes: Sequence[Item]) -> int:
    """In memory, estimated from above."""
    written = sum(len(repr(change)) for change in changes)
    return sum(map(_size, messages)) + _ARGUMENT_BYTES_PER_CHARACTER * written


def _not_found(kind: str, name: str, param: str | None, code: str) -> Refusal:
    cause = "it was never stored here under this key, has expired, or has been deleted or evicted"
    return Refusal(404, f"the {kind} {name!r:.100} was not found: {cause}", param, code)


def _stored_size(stored: Stored) -> int:
    return 2 * len(stored.response) + stored.past.size + _OBJECT_OVERHEAD


def _size(message: Message) -> int:
    texts = message.content, message.reasoning, message.call_id
    images = (image.source for image in message.images)
    calls = sum(len(repr(call)) for call in message.calls)
    own = sum(map(sys.getsizeof, [*texts, *images]))
    return own + _ARGUMENT_BYTES_PER_CHARACTER * calls + _OBJECT_OVERHEAD
