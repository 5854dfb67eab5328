"""The store without `--store`: SQLite within a size, in memory or in the front ends' folder.

When it is full, the key that holds most loses its least recently used responses. History is
charged once, however many responses share it. A ledger counts as a response, unless it is pinned.
Pinned ones are never evicted, so a key may pin only as much as then stays unpinned for everyone.
"""

import json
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
from toolwire.server.store.sqlite_backend import TABLES, UNUSED, SqliteBackend
from toolwire.server.store.sqlite_ledgers import LEDGER_TABLES, ROW_BYTES

_SLACK_BYTES = 256 << 10
_USED = """
    SELECT (page_count - freelist_count) * page_size
    FROM pragma_page_count, pragma_freelist_count, pragma_page_size
"""
_CHARGE = "INSERT INTO holdings VALUES (?, ?) ON CONFLICT DO UPDATE SET size = size + excluded.size"
_TWO_LARGEST = """
    SELECT owner, size + :coming * (owner = :owner) AS held FROM holdings ORDER BY held DESC LIMIT 2
"""
_OLDEST = """
    SELECT name FROM (
        SELECT name, sum(size) OVER (ORDER BY used, name) - size AS before FROM (
            SELECT * FROM uses WHERE owner = :owner AND name != :kept ORDER BY used LIMIT :count)
    ) WHERE before <= :size
"""
_COUNT_LEDGER = """
    INSERT INTO pins SELECT {owner}, {sign}{row}.size WHERE {row}.is_pinned
        ON CONFLICT DO UPDATE SET size = size + excluded.size;
    INSERT INTO holdings SELECT {owner}, {sign}{row}.size WHERE NOT {row}.is_pinned
        ON CONFLICT DO UPDATE SET size = size + excluded.size;
"""
_OWNER = "substr({0}.name, 1, instr({0}.name, ':') - 1)"
_LEDGER_CAME = f"""
    {_COUNT_LEDGER.format(owner=_OWNER.format("new"), sign="+", row="new")}
    INSERT INTO uses SELECT new.name, {_OWNER.format("new")}, new.changed, new.size
        WHERE NOT new.is_pinned;
"""
_LEDGER_WENT = f"""
    {_COUNT_LEDGER.format(owner=_OWNER.format("old"), sign="-", row="old")}
    DELETE FROM uses WHERE name = old.name;
"""
_PINNED_WITH_SHARE = """
    SELECT (SELECT total(size) FROM pins) + size FROM pins
    WHERE owner = ? AND (SELECT is_pinned FROM ledgers WHERE name = ?)
"""


class BoundedBackend(SqliteBackend):
    _SCHEMA = (
        *SqliteBackend._SCHEMA,
        "CREATE TABLE holdings (owner TEXT PRIMARY KEY, size)",
        "CREATE TABLE uses (name TEXT PRIMARY KEY, owner, used, size) WITHOUT ROWID",
        "CREATE INDEX uses_by_owner ON uses (owner, used)",
    )
    _ON_DELETE = f"""
        UPDATE holdings SET size = size - length(old.record) - {ROW_BYTES}
            - (SELECT total(length(data) + {ROW_BYTES}) FROM segments WHERE id IN ({UNUSED}))
        WHERE owner = (SELECT owner FROM uses WHERE name = old.name);
        DELETE FROM uses WHERE name = old.name;
        {SqliteBackend._ON_DELETE}
    """
    _LEDGER_SCHEMA = (
        *LEDGER_TABLES,
        "CREATE TABLE IF NOT EXISTS pins (owner TEXT PRIMARY KEY, size)",
        *(
            f"CREATE TRIGGER IF NOT EXISTS on_{event} AFTER {event} ON ledgers BEGIN {body} END"
            for event, body in [
                ("insert", _LEDGER_CAME),
                ("update", _LEDGER_WENT + _LEDGER_CAME),
                ("delete", _LEDGER_WENT),
            ]
        ),
    )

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
        owner, size = _owner(name), size + ROW_BYTES * rows
        database.execute("INSERT INTO uses VALUES (?, ?, ?, ?)", [name, owner, time.time(), size])
        database.execute(_CHARGE, [owner, size])
        _evict(database, name, self._max_bytes)

    def _ledger_changed(self, database: sqlite3.Connection, name: str, needs_room: bool) -> None:
        super()._ledger_changed(database, name, needs_room)
        if needs_room:
            pinned = database.execute(_PINNED_WITH_SHARE, [_owner(name), name]).fetchone()
            if pinned and pinned[0] > self._max_bytes:
                raise BeyondShareError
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
        values = {"owner": owner, "kept": kept, "size": size, "count": 1 + size // ROW_BYTES}
        if not (names := [name for (name,) in database.execute(_OLDEST, values).fetchall()]):
            raise BeyondShareError
        for table in TABLES:
            query = f"DELETE FROM {table} WHERE name IN (SELECT value FROM json_each(?))"
            database.execute(query, [json.dumps(names)])


def _used(database: sqlite3.Connection) -> int:
    return int(database.execute(_USED).fetchone()[0])


def _owner(name: str) -> str:
    return name.partition(":")[0]
