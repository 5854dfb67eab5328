"""Keep responses, so that a request can go on from one.

A response is a small record at the end of a chain of segments. Segments never change, so a turn
writes only its own, and a process reads each once. Records are always read from the database,
since another process may have deleted them.
"""

import json
import logging
import re
import sys
from collections.abc import Callable, Iterable
from typing import TypeVar

from toolwire.models.bounded_cache import BoundedCache
from toolwire.models.request.conversation import Json, Message
from toolwire.models.request.errors import RequestError
from toolwire.server.settings import Limits
from toolwire.server.store import records
from toolwire.server.store.access import StoreAccess, not_found
from toolwire.server.store.backend import BeyondShareError
from toolwire.server.store.conversations import Conversations
from toolwire.server.store.records import Past, Segment, Stored
from toolwire.server.store.tickets import Tickets

__all__ = ["Past", "ResponseStore", "Stored", "item_id"]

logger = logging.getLogger(__name__)

T = TypeVar("T")
_CACHE_BYTES, _OBJECT_OVERHEAD, _ARGUMENT_BYTES_PER_CHARACTER = 64 << 20, 500, 10
_USUALLY_NEW = 2  # A turn's messages, and its changes.
is_response_id = re.compile(r"resp_[0-9a-f]{32}").fullmatch


class ResponseStore:
    """`key` stands for the API key. These methods block: from the event loop, use `run`."""

    def __init__(self, access: StoreAccess, limits: Limits) -> None:
        self.access, self.run, self._backend = access, access.run, access.backend
        self.tickets, self.conversations = Tickets(access), Conversations(access, limits)
        self._known: BoundedCache[str, Segment] = BoundedCache(_CACHE_BYTES, _segment_size)

    @property
    def is_failing(self) -> bool:
        return self.access.is_failing

    def put(self, key: str, response_id: str, stored: Stored) -> bool:
        """False if it is, with its history, larger than all that its key may hold."""
        segments = [*stored.past.segments, *records.new_segments(key, stored.past)]
        chain, record = [segment.id for segment in segments], records.write_record(stored.response)
        # More is missing if the history is new here, or was deleted while the model wrote.
        missing: int | None = max(len(stored.past.segments), len(segments) - _USUALLY_NEW)
        while missing is not None:
            new = segments[missing:]
            offered = {one.id: records.write_segment(one.messages, one.changes) for one in new}
            try:
                with self.access.failing_as("the response could not be stored"):
                    missing = self._backend.write(f"{key}:{response_id}", record, chain, offered)
            except BeyondShareError:
                logger.warning("A response is not stored: it passes its share of --store-max-mb")
                return False
        self.access.is_full = False
        self._remember(key, new)
        return True

    def find(self, key: str, response_id: str) -> bytes | None:
        def read(name: str) -> bytes | None:
            return (record := self._backend.record(name)) and records.read_record(record)

        return self._first(key, response_id, read)

    def get(self, key: str, response_id: str) -> bytes:
        if (response := self.find(key, response_id)) is None:
            raise not_found("response", response_id, None, "response_not_found")
        return response

    def past(self, key: str, response_id: str, param: str) -> Past:
        if (past := self._past(key, response_id)) is not None:
            return past
        if is_response_id(response_id) and self.access.find(key, response_id, most=0):
            message = f"the response {response_id} still runs, was cancelled or has failed"
            raise RequestError(message, param, "previous_response_not_completed")
        raise not_found("response", response_id, param, "previous_response_not_found")

    def output(self, key: str, response_id: str) -> dict[str, Json]:
        """A response's items by their ids, or nothing if it is not there."""
        response = self.find(key, response_id)
        return {item["id"]: item for item in json.loads(response)["output"]} if response else {}

    def delete(self, key: str, response_id: str) -> None:
        """Its log goes first, which tells a server that is storing it to take that back."""
        had_log = self._first(key, response_id, self._backend.ledgers.remove, "deleted")
        if not (self.take_back(key, response_id) or had_log):
            raise not_found("response", response_id, None, "response_not_found")

    def take_back(self, key: str, response_id: str) -> bool:
        """Undo `put`, and say whether there was anything to undo."""
        return bool(self._first(key, response_id, self._backend.remove, "deleted"))

    def _first(
        self, key: str, response_id: str, attempt: Callable[[str], T], verb: str = "read"
    ) -> T | None:
        """What the attempt gives in the first of the key's scopes that has the response."""
        for name in self.access.names(key, response_id) if is_response_id(response_id) else ():
            with self.access.failing_as(f"the stored response could not be {verb}"):
                if found := attempt(name):
                    return found
        return None

    def _past(self, key: str, response_id: str) -> Past | None:
        if not (chain := self._first(key, response_id, self._backend.chain)):
            return None
        with self.access.failing_as("the stored response could not be read"):
            found = {one.id: one for one in map(self._known.get, chain) if one}
            cold = [name for name in chain if name not in found]
            for name, data in zip(cold, self._backend.segments(cold), strict=True):
                if data is None:
                    return None
                found[name] = records.read_segment(name, data)
        self._remember(key, (found[name] for name in cold))
        segments = [found[name] for name in chain]
        messages = [message for segment in segments for message in segment.messages]
        changes = [change for segment in segments for change in segment.changes]
        return Past(messages, changes, segments=segments)

    def _remember(self, key: str, segments: Iterable[Segment]) -> None:
        for segment in segments:
            self._known.put(segment.id, segment, key)


def item_id(prefix: str, response_id: str, index: int) -> str:
    return f"{prefix}_{response_id.removeprefix('resp_')}_{index}"


def response_of(item_id: str) -> str:
    return "resp_" + item_id.partition("_")[2].partition("_")[0]


def _segment_size(segment: Segment) -> int:
    """In memory, estimated from above."""
    changes = _ARGUMENT_BYTES_PER_CHARACTER * sum(len(repr(change)) for change in segment.changes)
    return sum(map(_size, segment.messages)) + changes + _OBJECT_OVERHEAD


def _size(message: Message) -> int:
    texts = message.content, message.reasoning, message.call_id
    images = (image.source for image in message.images)
    calls = sum(len(repr(call)) for call in message.calls)
    own = sum(map(sys.getsizeof, [*texts, *images]))
    return own + _ARGUMENT_BYTES_PER_CHARACTER * calls + _OBJECT_OVERHEAD
