"""Records and segments in SQLite, in a file that the processes of one machine share.

`PRAGMA user_version` is the version, the table `responses` has the records, and `segments` the
segments. A change takes few statements however much it covers: after each, Python may run another
thread while all other writers wait.
"""

import json
import sqlite3
import time
from collections.abc import Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

from toolwire.server.store.backend import BackendError
from toolwire.server.store.records import VERSION, check_version
from toolwire.server.store.sqlite_database import Database
from toolwire.server.store.sqlite_ledgers import LEDGER_TABLES, SqliteLedgers

_APPLICATION_ID = int.from_bytes(b"twrs")
_SWEPT_AT_ONCE = 32  # Few, since all other writers wait meanwhile.
TABLES = "responses", "ledgers"
UNUSED = """
    WITH RECURSIVE unused (id, parent) AS (
        SELECT NULL, old.last
        UNION ALL
        SELECT this.id, this.parent FROM unused JOIN segments this ON this.id = unused.parent
        WHERE NOT EXISTS (SELECT 1 FROM responses WHERE last = this.id)
        AND NOT EXISTS (SELECT 1 FROM segments WHERE parent = this.id AND id IS NOT unused.id)
    ) SELECT id FROM unused
"""
"""The segments that only the deleted response `old` needed."""
_CHAIN = """
    WITH RECURSIVE chain (id, depth) AS (
        SELECT last, 0 FROM responses WHERE name = ? AND expires > ?
        UNION ALL
        SELECT parent, depth + 1 FROM segments JOIN chain USING (id) WHERE parent IS NOT NULL
    ) SELECT group_concat(id, ' ') FROM (SELECT id FROM chain ORDER BY depth DESC)
"""
_LAST_KNOWN = """
    SELECT key FROM json_each(?) WHERE EXISTS (SELECT 1 FROM segments WHERE segments.id = value)
    LIMIT 1
"""
_ADD_SEGMENTS = """
    INSERT INTO segments SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]'),
    substr(:data, json_extract(value, '$[2]'), json_extract(value, '$[3]')) FROM json_each(:rows)
"""


class SqliteBackend:
    _SCHEMA: Sequence[str] = (
        "CREATE TABLE segments (id TEXT PRIMARY KEY, parent TEXT, data BLOB NOT NULL)",
        "CREATE INDEX segments_by_parent ON segments (parent)",
        "CREATE TABLE responses (name TEXT PRIMARY KEY,"
        " last TEXT NOT NULL, expires REAL NOT NULL, record BLOB NOT NULL)",
        "CREATE INDEX responses_by_last ON responses (last)",
        "CREATE INDEX responses_by_expiry ON responses (expires)",
        f"PRAGMA application_id = {_APPLICATION_ID}",
        f"PRAGMA user_version = {VERSION}",
    )
    _ON_DELETE = f"DELETE FROM segments WHERE id IN ({UNUSED});"
    _LEDGER_SCHEMA: Sequence[str] = LEDGER_TABLES

    def __init__(self, path: Path | None, expiry: int) -> None:
        self._expiry = expiry
        self._trigger = f"""PRAGMA temp_store = MEMORY;
            CREATE TEMP TRIGGER deleted AFTER DELETE ON responses BEGIN {self._ON_DELETE} END"""
        self._database = Database(path, self._set_up, self._trigger)
        self.ledgers = SqliteLedgers(self._database, self._ledger_changed)

    def write(
        self, name: str, record: bytes, chain: Sequence[str], offered: Mapping[str, bytes]
    ) -> int | None:
        backwards = json.dumps(chain[::-1])

        def write(database: sqlite3.Connection) -> int | None:
            # A segment that is there has all those before it.
            found = database.execute(_LAST_KNOWN, [backwards]).fetchone()
            known = len(chain) - found[0] if found else 0
            if not all(map(offered.__contains__, new := chain[known:])):
                return known
            sizes, data = [len(offered[each]) for each in new], b"".join(offered[i] for i in new)
            starts, parents = accumulate(sizes, initial=1), [None, *chain][known:]
            rows = json.dumps(list(zip(new, parents, starts, sizes, strict=False)))
            database.execute(_ADD_SEGMENTS, {"data": data, "rows": rows})
            values = name, chain[-1], time.time() + self._expiry, record
            database.execute("INSERT INTO responses VALUES (?, ?, ?, ?)", values)
            _sweep(database)
            self._added(database, name, len(record) + len(data), 1 + len(new))
            return None

        return self._database.change(write)

    def record(self, name: str) -> bytes | None:
        query = "SELECT record FROM responses WHERE name = ? AND expires > ?"
        record: bytes | None = self._find(query, name)
        return record

    def chain(self, name: str) -> list[str] | None:
        found = self._find(_CHAIN, name)
        return found.split() if found else None

    def segments(self, ids: Sequence[str]) -> list[bytes | None]:
        return [self._value("SELECT data FROM segments WHERE id = ?", each) for each in ids]

    def remove(self, name: str) -> bool:
        query = "DELETE FROM responses WHERE name = ? AND expires > ?"
        values = name, time.time()
        return bool(self._database.delete(lambda each: each.execute(query, values).rowcount))

    def _added(self, database: sqlite3.Connection, name: str, size: int, rows: int) -> None:
        """Within the transaction that has written a response, with that many bytes and rows."""

    def _ledger_changed(self, database: sqlite3.Connection, name: str, needs_room: bool) -> None:
        _sweep(database)

    def _find(self, query: str, name: str) -> Any:
        return self._value(query, name, time.time())

    def _value(self, query: str, *values: object) -> Any:
        with self._database.connected() as database:
            return next((value for (value,) in database.execute(query, values).fetchall()), None)

    def _set_up(self, database: sqlite3.Connection) -> None:
        with database:
            database.execute("BEGIN IMMEDIATE")
            if not database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
                for statement in self._SCHEMA:
                    database.execute(statement)
            if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise BackendError("the file is a database of something else")
            check_version(database.execute("PRAGMA user_version").fetchone()[0])
            for statement in self._LEDGER_SCHEMA:
                database.execute(statement)
        database.executescript(self._trigger)
        while _sweep(database):
            pass


def _sweep(database: sqlite3.Connection) -> bool:
    query = "DELETE FROM {0} WHERE name IN (SELECT name FROM {0} WHERE expires <= ? LIMIT ?)"
    values = time.time(), _SWEPT_AT_ONCE
    return bool(sum(database.execute(query.format(table), values).rowcount for table in TABLES))
