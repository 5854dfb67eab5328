"""Connections to a SQLite file or to one in memory, and transactions that a full disk cannot jam.

A change goes to the write-ahead log, and is later copied into the file. If the file could then not
grow, the log would fill up for good, and not even a deletion would pass. So the file's room is
taken before each commit: the copy always succeeds, and the log can begin again.
"""

import errno
import logging
import os
import sqlite3
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TypeVar

from toolwire.server.store.backend import BackendError, BackendFullError

logger = logging.getLogger(__name__)

T = TypeVar("T")
_PATIENCE_SECONDS = 5
_LOG_BYTES = 4 << 20
_NO_ROOM = "SQLITE_FULL", "SQLITE_IOERR_WRITE", "SQLITE_IOERR_SHMSIZE"


class Database:
    def __init__(
        self, path: Path | None, set_up: Callable[[sqlite3.Connection], None], on_connect: str
    ) -> None:
        """Without a path, it lies in memory. Later connections first run `on_connect`."""
        self._path, self._on_connect = path and path.absolute(), on_connect
        self._idle: SimpleQueue[sqlite3.Connection] = SimpleQueue()
        with _translated():
            if not self._path:
                self._idle.put(connection := _open(":memory:"))
                set_up(connection)
                return
            # Never closed, since that would drop this process's locks. It will hold conversations.
            self._file = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
            # Closed again, since a connection must not be open when an engine forks.
            with closing(self._connect()) as connection:
                set_up(connection)
                _use_write_ahead_log(connection)

    @contextmanager
    def connected(self) -> Iterator[sqlite3.Connection]:
        """A file has a connection for each use, so that no reader waits behind a writer."""
        with _translated():
            try:
                connection = self._idle.get(block=not self._path)
            except Empty:
                connection = self._connect().executescript(self._on_connect).connection
                log = Path(f"{self._path}-wal")
                with suppress(OSError, BackendFullError), log.open("r+b") as file:
                    _reserve(file.fileno(), _LOG_BYTES)
            try:
                yield connection
            finally:
                self._idle.put(connection)

    def change(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """In one transaction. It is tried again with an empty log if the disk is full."""
        try:
            return self._change(work)
        except BackendFullError:
            with self.connected() as connection:
                connection.execute("PRAGMA wal_checkpoint(RESTART)").fetchall()
            return self._change(work)

    def delete(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Overwriting what is deleted takes as much room in the log."""
        try:
            return self.change(work)
        except BackendFullError:
            logger.warning("The store's disk is full: deleted text is overwritten only later")
            return self._change(work, overwrite="FAST")

    def _change(self, work: Callable[[sqlite3.Connection], T], overwrite: str = "ON") -> T:
        with self.connected() as connection, connection:
            connection.execute(f"PRAGMA secure_delete = {overwrite if self._path else 'OFF'}")
            # A reader that turns writer would fail without waiting for the lock.
            connection.execute("BEGIN IMMEDIATE")
            result = work(connection)
            if self._path:
                query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
                _reserve(self._file, connection.execute(query).fetchone()[0])
            return result

    def _connect(self) -> sqlite3.Connection:
        assert self._path
        connection = _open(f"{self._path.as_uri()}?mode=rw")
        connection.executescript("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON")
        return connection


def _open(address: str) -> sqlite3.Connection:
    return sqlite3.connect(
        address, _PATIENCE_SECONDS, isolation_level=None, check_same_thread=False, uri=True
    )


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, sqlite3.Error) as error:
        is_full = getattr(error, "sqlite_errorname", None) in _NO_ROOM
        raise (BackendFullError if is_full else BackendError)(str(error)) from None


def _reserve(file: int, size: int) -> None:
    if sys.platform == "linux" and size > (held := os.fstat(file).st_size):
        try:
            os.posix_fallocate(file, held, size - held)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise BackendFullError(f"its file cannot grow: {error.strerror}") from None


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """This change does not wait for its lock, which processes that start together contend for."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL").fetchall()
            return
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                raise
            time.sleep(0.01)
