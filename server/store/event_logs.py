"""The events of background responses, which any front end can follow and end.

A log is a ledger named after its response. Its head is a JSON object with `version` and `state`,
and each entry is a batch of events as they are sent. Whoever first writes an ending decides how the
response ends: its server, a client that cancels, or a reader that finds the log abandoned. The
server learns of that when its own next write is refused.
"""

import json
import time
from collections import deque
from typing import Literal

from toolwire.models.request.conversation import Json
from toolwire.models.request.errors import UnavailableError
from toolwire.server.dialects.responses.endings import Replay, last_response
from toolwire.server.store import records
from toolwire.server.store.access import not_found
from toolwire.server.store.backend import Change, Page
from toolwire.server.store.responses import ResponseStore, is_response_id

State = Literal["running", "storing", "ended"]
"""While its response is being stored, it is too late to cancel."""
ABANDONED_SECONDS = 15
_KEPT_SECONDS = 3600
"""Once a stored response says the same, in a fiftieth of the room."""
PAGE_ENTRIES = 256


class EventLog:
    """These methods block."""

    def __init__(self, store: ResponseStore, key: str, response_id: str, name: str) -> None:
        self._store, self._access = store, store.access
        self._key, self.id, self._name = key, response_id, name

    @staticmethod
    def find(store: ResponseStore, key: str, response_id: str) -> "EventLog | None":
        found = is_response_id(response_id) and store.access.find(key, response_id, most=0)
        return EventLog(store, key, response_id, found[0]) if found else None

    def events(self, start: int) -> tuple[list[bytes], bool]:
        """Some batches from that place on, and whether they are the last."""
        page = self._page(start, PAGE_ENTRIES)
        if self._is_abandoned(page):
            self._end()
            page = self._page(start, PAGE_ENTRIES)
        is_all = start + len(page.entries) >= page.length
        return list(page.entries), is_all and self._state(page) == "ended"

    def response(self) -> Json:
        page = self._page(0, 1)
        if self._is_abandoned(page):
            self._end()
            page = self._page(0, 1)
        if self._state(page) == "ended":
            page = self._page(page.length - 1, 1)
        return last_response(page.entries[0])

    def cancel(self) -> bool:
        """Say whether the response has ended by now, in whatever way."""
        return self._end(is_cancelled=True)

    def _end(self, is_cancelled: bool = False) -> bool:
        replay, length = Replay(), 0
        while (state := self._state(page := self._page(length, None))) != "ended":
            replay.read(page.entries)
            length, stored = page.length, None
            if not self._is_abandoned(page):
                if not (is_cancelled and state == "running"):
                    return False
                ending = replay.cancelled()
            elif stored := self._store.find(self._key, self.id):
                ending = replay.ended(json.loads(stored))
            else:
                message = "the server that ran this response has stopped, or has lost its store"
                ending = replay.failed(UnavailableError(message, code="server_lost"))
            if self._write(page.stamp, "ended", ending, bool(stored)):
                break
        return True

    def _write(self, seen: str, state: State, events: bytes, is_stored: bool) -> str | None:
        seconds = min(self._access.expiry, _KEPT_SECONDS) if is_stored else self._access.expiry
        if state != "ended":
            seconds = max(seconds, _KEPT_SECONDS)
        head, added = records.dump({"state": state}), [events] if events else []
        change = Change(seconds, head, added, is_pinned=state != "ended")
        return self._access.change(self._name, seen, change)

    def _page(self, start: int, most: int | None) -> Page:
        if page := self._access.read(self._name, start, most):
            return page
        raise not_found("response", self.id, None, "response_not_found")

    def _state(self, page: Page) -> State:
        with self._access.failing_as("the response could not be read"):
            state: State = records.load(page.head)["state"]
        return state

    def _is_abandoned(self, page: Page) -> bool:
        return page.age > ABANDONED_SECONDS and self._state(page) != "ended"


class OwnLog(EventLog):
    """That of a response which this process runs."""

    def __init__(self, store: ResponseStore, key: str, opening: bytes) -> None:
        self.opened = last_response(opening)
        super().__init__(store, key, self.opened["id"], f"{key}:{self.opened['id']}")
        self.unwritten = deque([opening])
        """The event loop adds to this, while a thread may be writing."""
        self._stamp, self._written = "", time.monotonic()

    @property
    def silent_seconds(self) -> float:
        return time.monotonic() - self._written

    def write(self, state: State = "running", is_stored: bool = False) -> bool:
        """False if another has ended or deleted the response."""
        events = list(self.unwritten)
        if not (stamp := self._write(self._stamp, state, b"".join(events), is_stored)):
            return False
        self._stamp, self._written = stamp, time.monotonic()
        for _ in events:
            self.unwritten.popleft()
        return True

    def take_back(self) -> None:
        """For a response that was stored just as another deleted it, or gave it up."""
        if not self._access.read(self._name, most=0) or self.response()["status"] == "failed":
            self._store.take_back(self._key, self.id)
