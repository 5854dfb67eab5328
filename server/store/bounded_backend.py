"""The store without `--store`: SQLite within a size, in memory or in the front ends' folder.

When it is full, the key that holds most loses its least recently used responses. History is
charged once, however many responses share it.
"""

import sqlite3
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from toolwire.server.store.backend import (
    BackendError,
    BackendFullError,
    BeyondShareError,
)
from toolwire.server.store.sqlite_backend import UNUSED, SqliteBackend

_ROW_BYTES, _SLACK_BYTES = 300, 256 << 10
_USED = """
    SELECT (page_count - freelist_count) * page_size
    FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""
_CHARGE = "INSERT INTO holdings VALUES (?, ?) ON CONFLICT DO UPDATE SET size = size + excluded.size"
_TWO_LARGEST = """
    SELECT owner, size + :coming * (owner = :owner) AS held FROM holdings ORDER BY held DESC LIMIT 2
"""
_EVICT = """
    DELETE FROM responses WHERE name IN (SELECT name FROM (
        SELECT name, sum(size) OVER (ORDER BY used, name) - size AS before FROM (
            SELECT * FROM uses WHERE owner = :owner AND name != :kept ORDER BY used LIMIT :count)
    ) WHERE before <= :size)
"""


class BoundedBackend(SqliteBackend):
    _SCHEMA = (
        *SqliteBackend._SCHEMA,
        "CREATE TABLE holdings (owner TEXT PRIMARY KEY, size)",
        "CREATE TABLE uses (name TEXT PRIMARY KEY, owner, used, size) WITHOUT ROWID",
        "CREATE INDEX uses_by_owner ON uses (owner, used)",
    )
    _ON_DELETE = f"""
        UPDATE holdings SET size = size - length(old.record) - {_ROW_BYTES}
            - (SELECT total(length(data) + {_ROW_BYTES}) FROM segments WHERE id IN ({UNUSED}))
        WHERE owner = (SELECT owner FROM uses WHERE name = old.name);
        DELETE FROM uses WHERE name = old.name;
        {SqliteBackend._ON_DELETE}
    """

    def __init__(self, path: Path | None, expiry: int, max_bytes: int) -> None:
        super().__init__(path, expiry)
        self._max_bytes = max_bytes

    def write(
        self, name: str, record: bytes, chain: Sequence[str], offered: Mapping[str, bytes]
    ) -> int | None:
        def make_room(database: sqlite3.Connection) -> None:
            size = len(record) + sum(map(len, offered.values()))
            _evict(database, name, max(_used(database) - size - _SLACK_BYTES, 0), size)

        try:
            return super().write(name, record, chain, offered)
        except BackendFullError as error:  # Something else has filled the disk.
            try:
                self._database.delete(make_room)
                return super().write(name, record, chain, offered)
            except BeyondShareError:
                raise error from None

    def _added(self, database: sqlite3.Connection, name: str, size: int, rows: int) -> None:
        owner, size = _owner(name), size + _ROW_BYTES * rows
        database.execute("INSERT INTO uses VALUES (?, ?, ?, ?)", [name, owner, time.time(), size])
        database.execute(_CHARGE, [owner, size])
        _evict(database, name, self._max_bytes)

    def _find(self, query: str, name: str) -> Any:
        if found := super()._find(query, name):
            note = "UPDATE uses SET used = ? WHERE name = ?", [time.time(), name]
            with suppress(BackendError):  # On a full disk, it can still be read.
                self._database.change(lambda database: database.execute(*note))
        return found


def _evict(database: sqlite3.Connection, kept: str, max_bytes: int, coming: int = 0) -> None:
    """`coming` is what the key of the response `kept` is about to add."""
    while (excess := _used(database) - max_bytes) > 0:
        largest = database.execute(_TWO_LARGEST, {"coming": coming, "owner": _owner(kept)})
        (owner, most), (_, second), *_ = *largest.fetchall(), ("", 0), ("", 0)
        size = min(excess, max(most - second, most // 16))
        values = {"owner": owner, "kept": kept, "size": size, "count": 1 + size // _ROW_BYTES}
        if not database.execute(_EVICT, values).rowcount:
            raise BeyondShareError


def _used(database: sqlite3.Connection) -> int:
    return int(database.execute(_USED).fetchone()[0])


def _owner(name: str) -> str:
    return name.partition(":")[0]
