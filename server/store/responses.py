"""Keep responses, so that a request can go on from one.

A response is a small record at the end of a chain of segments. Segments never change, so a turn
writes only its own, and a process reads each once. Records are always read from the database,
since another process may have deleted them.
"""

import logging
import re
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

from toolwire.models.bounded_cache import BoundedCache
from toolwire.models.keyed_threads import KeyedThreads, current_key
from toolwire.models.request.conversation import Message
from toolwire.models.request.errors import UnavailableError
from toolwire.server.dialects.shared.history import Piece
from toolwire.server.errors import Refusal
from toolwire.server.store import records
from toolwire.server.store.backend import (
    BackendError,
    BackendFullError,
    BeyondShareError,
    StoreBackend,
)
from toolwire.server.store.records import Past, Segment, Stored

__all__ = ["Past", "ResponseStore", "Stored", "item_id"]

logger = logging.getLogger(__name__)

T = TypeVar("T")
_CACHE_BYTES, _OBJECT_OVERHEAD, _ARGUMENT_BYTES_PER_CHARACTER = 64 << 20, 500, 10
_THREADS_PER_KEY = 4
_USUALLY_NEW = 2  # A turn's messages, and its changes.
_RESPONSE_ID = re.compile(r"resp_[0-9a-f]{32}")


class ResponseStore:
    """`key` stands for the API key. These methods block: from the event loop, use `run`."""

    def __init__(self, backend: StoreBackend) -> None:
        self._backend = backend
        self._known: BoundedCache[str, Segment] = BoundedCache(_CACHE_BYTES, _segment_size)
        self._threads = KeyedThreads(_THREADS_PER_KEY, "store")
        self._has_failed, self._is_full, self._trial = False, False, threading.Lock()

    @property
    def is_failing(self) -> bool:
        """As far as this process has seen."""
        return self._has_failed or self._is_full

    async def run(self, work: Callable[[], T]) -> T:
        return await self._threads.run(current_key.get(), work)

    def put(self, key: str, response_id: str, stored: Stored) -> bool:
        """False if it is, with its history, larger than all that its key may hold."""
        segments = [*stored.past.segments, *records.new_segments(key, stored.past)]
        chain, record = [segment.id for segment in segments], records.write_record(stored)
        # More is missing if the history is new here, or was deleted while the model wrote.
        missing: int | None = max(len(stored.past.segments), len(segments) - _USUALLY_NEW)
        while missing is not None:
            new = segments[missing:]
            offered = {one.id: records.write_segment(one.messages, one.changes) for one in new}
            try:
                with self._failing_as("the response could not be stored"):
                    missing = self._backend.write(f"{key}:{response_id}", record, chain, offered)
            except BeyondShareError:
                logger.warning("A response is not stored: it passes its share of --store-max-mb")
                return False
        self._is_full = False
        self._remember(key, new)
        return True

    def get(self, key: str, response_id: str) -> bytes:
        if (response := self._record(key, response_id)[0]) is None:
            raise _not_found("response", response_id, None, "response_not_found")
        return response

    def past(self, key: str, response_id: str, param: str) -> Past:
        if (past := self._past(key, response_id)) is None:
            raise _not_found("response", response_id, param, "previous_response_not_found")
        return past

    def item(self, key: str, item_id: str, param: str) -> Piece:
        """An item's id holds that of its response: see `item_id`."""
        items = self._record(key, "resp_" + item_id.partition("_")[2].partition("_")[0])[1]
        if item_id not in items:
            raise _not_found("item", item_id, param, "item_not_found")
        return items[item_id]

    def delete(self, key: str, response_id: str) -> None:
        if _RESPONSE_ID.fullmatch(response_id):
            with self._failing_as("the stored response could not be deleted"):
                if self._backend.remove(f"{key}:{response_id}"):
                    return
        raise _not_found("response", response_id, None, "response_not_found")

    def _past(self, key: str, response_id: str) -> Past | None:
        if not _RESPONSE_ID.fullmatch(response_id):
            return None
        with self._failing_as("the stored response could not be read"):
            if not (chain := self._backend.chain(f"{key}:{response_id}")):
                return None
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

    def _record(self, key: str, response_id: str) -> tuple[bytes | None, Mapping[str, Piece]]:
        if not _RESPONSE_ID.fullmatch(response_id):
            return None, {}
        with self._failing_as("the stored response could not be read"):
            record = self._backend.record(f"{key}:{response_id}")
            return records.read_record(record) if record else (None, {})

    def _remember(self, key: str, segments: Iterable[Segment]) -> None:
        for segment in segments:
            self._known.put(segment.id, segment, key)

    @contextmanager
    def _failing_as(self, outcome: str) -> Iterator[None]:
        """After a failure, one call at a time tries, so a frozen store cannot hold every thread."""
        is_trial = self._has_failed
        if is_trial and not self._trial.acquire(blocking=False):
            raise _unavailable(outcome)
        try:
            yield
            self._has_failed = False
        except BackendError as error:
            self._has_failed = not isinstance(error, BackendFullError)
            self._is_full |= not self._has_failed
            logger.error("The store failed: %s", error)
            raise _unavailable(outcome) from None
        except records.StoreVersionError as error:
            raise UnavailableError(f"{outcome}: {error}", code="store_version_unknown") from None
        finally:
            if is_trial:
                self._trial.release()


def item_id(prefix: str, response_id: str, index: int) -> str:
    return f"{prefix}_{response_id.removeprefix('resp_')}_{index}"


def _unavailable(outcome: str) -> UnavailableError:
    message = f"{outcome}: the store failed; the server's log has the cause"
    return UnavailableError(message, code="store_unavailable")


def _not_found(kind: str, name: str, param: str | None, code: str) -> Refusal:
    cause = "it was never stored here under this key, has expired, or has been deleted or evicted"
    return Refusal(404, f"the {kind} {name!r:.100} was not found: {cause}", param, code)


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
