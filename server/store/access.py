"""What all that is stored has in common: threads, failures, and the scopes of a key."""

import logging
import secrets
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from toolwire.models.keyed_threads import KeyedThreads, current_key
from toolwire.models.request.errors import UnavailableError
from toolwire.server.errors import Refusal
from toolwire.server.store import records
from toolwire.server.store.backend import (
    FOREVER,
    BackendError,
    BackendFullError,
    BeyondShareError,
    Change,
    Page,
    StoreBackend,
)

logger = logging.getLogger(__name__)

T = TypeVar("T")
_THREADS_PER_KEY = 4


class StoreAccess:
    """`key` stands for the API key. These methods block: from the event loop, use `run`."""

    def __init__(self, backend: StoreBackend, expiry: int) -> None:
        self.backend, self.expiry = backend, expiry
        self._threads = KeyedThreads(_THREADS_PER_KEY, "store")
        self._has_failed, self.is_full, self._trial = False, False, threading.Lock()

    @property
    def is_failing(self) -> bool:
        """As far as this process has seen."""
        return self._has_failed or self.is_full

    async def run(self, work: Callable[[], T]) -> T:
        return await self._threads.run(current_key.get(), work)

    def adopt(self, key: str, earlier: Iterable[str]) -> None:
        """From now on, `key` also opens what was stored under these, on every server."""
        name, wanted = f"{key}:earlier", {each.encode() for each in earlier} - {key.encode()}
        while True:
            page = self.read(name)
            new = sorted(wanted.difference(page.entries if page else ()))
            change = Change(FOREVER, records.dump({}), new, is_pinned=True)
            if not new or self.change(name, page.stamp if page else "", change):
                return

    def names(self, key: str, name: str) -> Iterator[str]:
        """Where to look for something of the key's. It is written under the first."""
        yield f"{key}:{name}"
        if key and (page := self.read(f"{key}:earlier")):
            yield from (f"{earlier.decode()}:{name}" for earlier in page.entries)

    def find(
        self, key: str, name: str, start: int = 0, most: int | None = None
    ) -> tuple[str, Page] | None:
        """A ledger of the key's, with its whole name."""
        pages = ((each, self.read(each, start, most)) for each in self.names(key, name))
        return next(((each, page) for each, page in pages if page), None)

    def read(self, name: str, start: int = 0, most: int | None = None) -> Page | None:
        with self.failing_as("nothing could be read"):
            return self.backend.ledgers.read(name, start, most)

    def change(self, name: str, seen: str, change: Change) -> str | None:
        """The ledger's new stamp, or None if it has changed since it was `seen`."""
        stamp = secrets.token_hex(8)
        try:
            with self.failing_as("nothing could be stored"):
                is_changed = self.backend.ledgers.change(name, seen, stamp, change)
        except BeyondShareError:
            message = "this key's share of --store-max-mb is full: delete some conversations"
            raise Refusal(400, message, code="store_full") from None
        self.is_full &= not is_changed
        return stamp if is_changed else None

    def remove(self, name: str) -> bool:
        with self.failing_as("nothing could be deleted"):
            return self.backend.ledgers.remove(name)

    @contextmanager
    def failing_as(self, outcome: str) -> Iterator[None]:
        """After a failure, one call at a time tries, so a frozen store cannot hold every thread."""
        is_trial = self._has_failed
        if is_trial and not self._trial.acquire(blocking=False):
            raise _unavailable(outcome)
        try:
            yield
            self._has_failed = False
        except BackendError as error:
            self._has_failed = not isinstance(error, BackendFullError)
            self.is_full |= not self._has_failed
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


def not_found(kind: str, name: str, param: str | None, code: str) -> Refusal:
    cause = "it was never stored here under this key, has expired, or has been deleted or evicted"
    return Refusal(404, f"the {kind} {name!r:.100} was not found: {cause}", param, code)
