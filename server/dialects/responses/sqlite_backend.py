"""Records and segments in a SQLite file, which the processes of one machine share."""

import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from toolwire.server.dialects.responses.backend import BackendError
from toolwire.server.dialects.responses.records import VERSION, check_version

_APPLICATION_ID = int.from_bytes(b"twrs")
_PATIENCE_SECONDS = 5
_SWEPT_AT_ONCE = 32  # Few, since all other writers wait meanwhile.
_SCHEMA = (
    "CREATE TABLE segments (id TEXT PRIMARY KEY, parent TEXT, data BLOB NOT NULL)",
    "CREATE INDEX segments_by_parent ON segments (parent)",
    "CREATE TABLE responses"
    " (name TEXT PRIMARY KEY, last TEXT NOT NULL, expires REAL NOT NULL, record BLOB NOT NULL)",
    "CREATE INDEX responses_by_last ON responses (last)",
    "CREATE INDEX responses_by_expiry ON responses (expires)",
    f"PRAGMA application_id = {_APPLICATION_ID}",
    f"PRAGMA user_version = {VERSION}",
)
_CHAIN = """
    WITH RECURSIVE chain (id, depth) AS (
        SELECT last, 0 FROM responses WHERE name = ? AND expires > ?
        UNION ALL
        SELECT parent, depth + 1 FROM segments JOIN chain USING (id) WHERE parent IS NOT NULL
    ) SELECT id FROM chain ORDER BY depth DESC
"""
_PARENT_IF_UNUSED = """
    SELECT parent FROM segments WHERE id = :id
    AND NOT EXISTS (SELECT 1 FROM responses WHERE last = :id)
    AND NOT EXISTS (SELECT 1 FROM segments WHERE parent = :id)
"""


class SqliteBackend:
    def __init__(self, path: Path, expiry: int) -> None:
        self._path, self._expiry = path.absolute(), expiry
        self._own = threading.local()
        try:
            with suppress(FileExistsError):
                self._path.touch(0o600, exist_ok=False)  # It will hold conversations.
            # Closed again, since a connection must not be open when an engine forks.
            with closing(self._connect()) as database:
                _set_up(database)
        except (OSError, ValueError, sqlite3.Error) as error:
            raise BackendError(str(error)) from None

    def write(
        self, name: str, record: bytes, chain: Sequence[str], offered: Mapping[str, bytes]
    ) -> int | None:
        with self._connected() as database, _writing(database):
            known, query = len(chain), "SELECT 1 FROM segments WHERE id = ?"
            # A segment that is there has all those before it.
            while known and not database.execute(query, [chain[known - 1]]).fetchone():
                known -= 1
            if not all(map(offered.__contains__, chain[known:])):
                return known
            for at in range(known, len(chain)):
                row = chain[at], chain[at - 1] if at else None, offered[chain[at]]
                database.execute("INSERT INTO segments VALUES (?, ?, ?)", row)
            values = name, chain[-1], time.time() + self._expiry, record
            database.execute("INSERT INTO responses VALUES (?, ?, ?, ?)", values)
            _sweep(database)
        return None

    def record(self, name: str) -> bytes | None:
        with self._connected() as database:
            query = "SELECT record FROM responses WHERE name = ? AND expires > ?"
            return _blob(database.execute(query, [name, time.time()]))

    def chain(self, name: str) -> list[str] | None:
        with self._connected() as database:
            return [each for (each,) in database.execute(_CHAIN, [name, time.time()])] or None

    def segments(self, ids: Sequence[str]) -> list[bytes | None]:
        with self._connected() as database:
            query = "SELECT data FROM segments WHERE id = ?"
            return [_blob(database.execute(query, [each])) for each in ids]

    def remove(self, name: str) -> bool:
        with self._connected() as database, _writing(database):
            query = "SELECT name, last FROM responses WHERE name = ? AND expires > ?"
            found = database.execute(query, [name, time.time()]).fetchall()
            _delete(database, found)
            return bool(found)

    @contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        """Each thread has its own connection, so no reader waits behind a writer."""
        try:
            if not hasattr(self._own, "database"):
                self._own.database = self._connect()
            yield self._own.database
        except sqlite3.Error as error:
            raise BackendError(str(error)) from None

    def _connect(self) -> sqlite3.Connection:
        address = f"{self._path.as_uri()}?mode=rw"
        database = sqlite3.connect(address, _PATIENCE_SECONDS, isolation_level=None, uri=True)
        database.execute("PRAGMA synchronous = NORMAL")
        database.execute("PRAGMA secure_delete = ON")
        return database


@contextmanager
def _writing(database: sqlite3.Connection) -> Iterator[None]:
    """Takes the lock first: a reader that turns writer would fail without waiting for it."""
    with database:
        database.execute("BEGIN IMMEDIATE")
        yield


def _set_up(database: sqlite3.Connection) -> None:
    with _writing(database):
        if not database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
            for statement in _SCHEMA:
                database.execute(statement)
        if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
            raise BackendError("the file is a database of something else")
        check_version(database.execute("PRAGMA user_version").fetchone()[0])
    _use_write_ahead_log(database)
    swept = True
    while swept:
        with _writing(database):
            swept = _sweep(database)


def _use_write_ahead_log(database: sqlite3.Connection) -> None:
    """This change does not wait for its lock, which processes that start together contend for."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            database.execute("PRAGMA journal_mode = WAL").fetchall()
            return
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


def _sweep(database: sqlite3.Connection) -> bool:
    query = "SELECT name, last FROM responses WHERE expires <= ? LIMIT ?"
    expired = database.execute(query, [time.time(), _SWEPT_AT_ONCE]).fetchall()
    _delete(database, expired)
    return bool(expired)


def _delete(database: sqlite3.Connection, responses: Iterable[tuple[str, str]]) -> None:
    for name, segment in responses:
        database.execute("DELETE FROM responses WHERE name = ?", [name])
        while unused := database.execute(_PARENT_IF_UNUSED, {"id": segment}).fetchone():
            database.execute("DELETE FROM segments WHERE id = ?", [segment])
            segment = unused[0]


def _blob(rows: sqlite3.Cursor) -> bytes | None:
    return next((data for (data,) in rows.fetchall()), None)
