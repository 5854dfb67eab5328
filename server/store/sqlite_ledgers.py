"""Ledgers in SQLite. Their tables are added to a file of version 1, which stays of that version."""

import json
import sqlite3
import time
from collections.abc import Callable
from itertools import accumulate

from toolwire.server.store.backend import Change, Page
from toolwire.server.store.sqlite_database import Database

ROW_BYTES = 300
LEDGER_TABLES = (
    "CREATE TABLE IF NOT EXISTS ledgers (name TEXT PRIMARY KEY,"
    " stamp TEXT, length, size, is_pinned, changed REAL, expires REAL, head BLOB)",
    "CREATE INDEX IF NOT EXISTS ledgers_by_expiry ON ledgers (expires)",
    "CREATE TABLE IF NOT EXISTS entries (ledger TEXT, place, data BLOB, UNIQUE (ledger, place))",
    "CREATE TRIGGER IF NOT EXISTS ledger_deleted AFTER DELETE ON ledgers"
    " BEGIN DELETE FROM entries WHERE ledger = old.name; END",
)
_STATE = "SELECT stamp, length, size, length(head), is_pinned FROM ledgers WHERE name = ?"
_READ = """
    SELECT stamp, head, length, :now - changed FROM ledgers WHERE name = :name AND expires > :now
"""
_ENTRIES = "SELECT data FROM entries WHERE ledger = ? AND place >= ? ORDER BY place LIMIT ?"
_ADD = """
    INSERT INTO entries SELECT :name, :length + key,
    coalesce(substr(:data, json_extract(value, '$[0]'), json_extract(value, '$[1]')), x'')
    FROM json_each(:rows)
"""
_SET = """
    INSERT INTO ledgers VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
    stamp = excluded.stamp, length = excluded.length, size = excluded.size,
    is_pinned = excluded.is_pinned, changed = excluded.changed, expires = excluded.expires,
    head = coalesce(excluded.head, head)
"""


class SqliteLedgers:
    def __init__(
        self, database: Database, changed: Callable[[sqlite3.Connection, str, bool], None]
    ) -> None:
        """`changed` is called within each transaction, with the name and whether it needs room."""
        self._database, self._changed = database, changed

    def read(self, name: str, start: int, most: int | None) -> Page | None:
        with self._database.connected() as database, database:
            database.execute("BEGIN")
            if not (
                found := database.execute(_READ, {"name": name, "now": time.time()}).fetchall()
            ):
                return None
            rows = database.execute(_ENTRIES, [name, start, -1 if most is None else most])
            return Page._make([*found[0], [data for (data,) in rows.fetchall()]])

    def change(self, name: str, seen: str, stamp: str, change: Change) -> bool:
        sizes = list(map(len, change.added))
        rows = json.dumps(list(zip(accumulate(sizes, initial=1), sizes, strict=False)))
        added = {"name": name, "data": b"".join(change.added), "rows": rows}

        def write(database: sqlite3.Connection) -> bool:
            now = time.time()
            database.execute("DELETE FROM ledgers WHERE name = ? AND expires <= ?", [name, now])
            state = database.execute(_STATE, [name]).fetchone()
            found, length, size, head, was_pinned = state or ("", 0, 0, 0, False)
            if found != seen:
                return False
            growth = sum(sizes) + ROW_BYTES * (len(sizes) + (not seen))
            growth += 0 if change.head is None else len(change.head) - head
            if change.blanked is not None:
                entry, where = (name, change.blanked), "WHERE ledger = ? AND place = ?"
                query = f"SELECT length(data) FROM entries {where}"
                growth -= database.execute(query, entry).fetchone()[0]
                database.execute(f"UPDATE entries SET data = x'' {where}", entry)
            database.execute(_ADD, added | {"length": length})
            state = stamp, length + len(sizes), size + growth, change.is_pinned
            database.execute(_SET, [name, *state, now, now + change.seconds, change.head])
            is_freeing = change.blanked is not None or (was_pinned and not change.is_pinned)
            self._changed(database, name, growth > 0 and not is_freeing)
            return True

        return (self._database.change if change.blanked is None else self._database.delete)(write)

    def remove(self, name: str) -> bool:
        query, values = "DELETE FROM ledgers WHERE name = ? AND expires > ?", (name, time.time())
        return bool(self._database.delete(lambda each: each.execute(query, values).rowcount))
