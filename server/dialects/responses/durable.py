"""A store that outlives its process, and that several processes share.

A response is a small record at the end of a chain of segments. Segments never change, so a turn
writes only its own, and a process reads each once. Records are always read from the database,
since another process may have deleted them.
"""

import asyncio
import logging
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from toolwire.models.bounded_cache import BoundedCache
from toolwire.models.request.errors import UnavailableError
from toolwire.server.dialects.history import Piece
from toolwire.server.dialects.responses import records
from toolwire.server.dialects.responses.backend import BackendError, StoreBackend
from toolwire.server.dialects.responses.store import (
    Past,
    ResponseStore,
    Segment,
    Stored,
    T,
    size_of,
)

logger = logging.getLogger(__name__)

_CACHE_BYTES, _ENTRY_OVERHEAD = 64 << 20, 500
_THREADS = 8
_USUALLY_NEW = 2  # A turn's messages, and its changes.
_RESPONSE_ID = re.compile(r"resp_[0-9a-f]{32}")


class DurableStore(ResponseStore):
    def __init__(self, backend: StoreBackend) -> None:
        self._backend = backend
        self._known: BoundedCache[str, Segment] = BoundedCache(_CACHE_BYTES, _segment_size)
        self._lock = threading.Lock()
        self._threads = ThreadPoolExecutor(_THREADS, "store")
        self._has_failed, self._trial = False, threading.Lock()

    async def run(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._threads, work)

    def put(self, key: str, response_id: str, stored: Stored) -> None:
        segments = [*stored.past.segments, *records.new_segments(key, stored.past)]
        chain, record = [segment.id for segment in segments], records.write_record(stored)
        # More is missing if the history is new here, or was deleted while the model wrote.
        missing: int | None = max(len(stored.past.segments), len(segments) - _USUALLY_NEW)
        while missing is not None:
            new = segments[missing:]
            offered = {one.id: records.write_segment(one.messages, one.changes) for one in new}
            with self._failing_as("the response could not be stored"):
                missing = self._backend.write(f"{key}:{response_id}", record, chain, offered)
        self._remember(new)

    def _response(self, key: str, response_id: str) -> bytes | None:
        return self._record(key, response_id)[0]

    def _items(self, key: str, response_id: str) -> Mapping[str, Piece]:
        return self._record(key, response_id)[1]

    def _past(self, key: str, response_id: str) -> Past | None:
        if not _RESPONSE_ID.fullmatch(response_id):
            return None
        with self._failing_as("the stored response could not be read"):
            if not (chain := self._backend.chain(f"{key}:{response_id}")):
                return None
            with self._lock:
                found = {one.id: one for one in map(self._known.get, chain) if one}
            cold = [name for name in chain if name not in found]
            for name, data in zip(cold, self._backend.segments(cold), strict=True):
                if data is None:
                    return None
                found[name] = records.read_segment(name, data)
        self._remember(found[name] for name in cold)
        segments = [found[name] for name in chain]
        messages = [message for segment in segments for message in segment.messages]
        changes = [change for segment in segments for change in segment.changes]
        return Past(messages, changes, segments=segments)

    def _remove(self, key: str, response_id: str) -> bool:
        if not _RESPONSE_ID.fullmatch(response_id):
            return False
        with self._failing_as("the stored response could not be deleted"):
            return self._backend.remove(f"{key}:{response_id}")

    def _record(self, key: str, response_id: str) -> tuple[bytes | None, Mapping[str, Piece]]:
        if not _RESPONSE_ID.fullmatch(response_id):
            return None, {}
        with self._failing_as("the stored response could not be read"):
            record = self._backend.record(f"{key}:{response_id}")
            return records.read_record(record) if record else (None, {})

    def _remember(self, segments: Iterable[Segment]) -> None:
        for segment in segments:
            with self._lock:
                self._known[segment.id] = segment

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
            self._has_failed = True
            logger.error("The store failed: %s", error)
            raise _unavailable(outcome) from None
        except records.StoreVersionError as error:
            raise UnavailableError(f"{outcome}: {error}", code="store_version_unknown") from None
        finally:
            if is_trial:
                self._trial.release()


def _unavailable(outcome: str) -> UnavailableError:
    message = f"{outcome}: the store failed; the server's log has the cause"
    return UnavailableError(message, code="store_unavailable")


def _segment_size(segment: Segment) -> int:
    return size_of(segment.messages, segment.changes) + _ENTRY_OVERHEAD
