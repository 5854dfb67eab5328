"""What a durable store needs of a database: records, and the chains of segments that they end."""

from collections.abc import Mapping, Sequence
from typing import Protocol


class BackendError(Exception):
    """The database failed. The message is for the operator, and holds no password."""


class BackendFullError(BackendError):
    """It has no room, and still reads and deletes."""


class BeyondShareError(Exception):
    """In a bounded store, only the responses of keys that hold less could make room."""


class StoreBackend(Protocol):
    """A segment lasts for as long as the chain of some record runs through it."""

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
