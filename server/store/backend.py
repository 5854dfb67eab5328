"""What a durable store needs of a database: records, their chains of segments, and ledgers."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

FOREVER = 100 * 365 * 24 * 3600  # Redis refuses a time that overflows, in mid-write.


class BackendError(Exception):
    """The database failed. The message is for the operator, and holds no password."""


class BackendFullError(BackendError):
    """It has no room, and still reads and deletes."""


class BeyondShareError(Exception):
    """In a bounded store, only the responses of keys that hold less could make room."""


class Page(NamedTuple):
    """A ledger at one moment, with the entries that were asked for."""

    stamp: str
    head: bytes
    length: int
    age: float
    """Seconds since its last change, by the database's clock."""
    entries: Sequence[bytes]


class Change(NamedTuple):
    seconds: int
    """For which the ledger is kept from now on."""
    head: bytes | None = None
    added: Sequence[bytes] = ()
    blanked: int | None = None
    """The place of an entry that becomes empty."""
    is_pinned: bool = False
    """Whether a bounded store must refuse others before it evicts this."""


class Ledgers(Protocol):
    """A ledger is a head and a growing list of entries. It changes, expires and goes as a whole."""

    def read(self, name: str, start: int, most: int | None) -> Page | None: ...

    def change(self, name: str, seen: str, stamp: str, change: Change) -> bool:
        """Only if its stamp is still `seen`, which is empty for a ledger that does not exist."""

    def remove(self, name: str) -> bool:
        """Say whether it was there. Of several callers, one at most hears that."""


class StoreBackend(Protocol):
    """A segment lasts for as long as the chain of some record runs through it."""

    @property
    def ledgers(self) -> Ledgers: ...

    def write(
        self, name: str, record: bytes, chain: Sequence[str], offered: Mapping[str, bytes]
    ) -> int | None:
        """Keep a record, and those of the `offered` segments that are new, all at once.

        If another of the chain is missing, write nothing and return the place of the first such.
        """

    def record(self, name: str) -> bytes | None: ...

    def chain(self, name: str) -> list[str] | None:
        """The ids of a record's segments, from the conversation's start."""

    def segments(self, ids: Sequence[str]) -> list[bytes | None]: ...

    def remove(self, name: str) -> bool:
        """Say whether the record was there."""
