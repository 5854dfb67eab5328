"""The front ends that act as one server, and what they share through a private folder."""

import fcntl
import logging
import os
import pickle
import shutil
import sqlite3
import threading
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy

logger = logging.getLogger(__name__)

_JOURNAL_BYTES, _TRIM_EVERY = 32 << 20, 1 << 20
_PATIENCE_SECONDS = 1
_NEARLY_FULL = 1 << 20
_APPEND = "INSERT INTO entries VALUES ((SELECT ifnull(max(id), 0) FROM entries) + ?, ?)"


@dataclass(frozen=True)
class Peers:
    index: int = 0
    count: int = 1
    folder: Path | None = None
    started: int | None = None

    def note_ready(self) -> None:
        """The first front end answers while the server loads, so it says when that is over."""
        if self.folder and not self.index:
            (self.folder / "ready").touch()

    def is_ready(self) -> bool:
        return bool(self.folder and (self.folder / "ready").exists())

    def is_folder_full(self) -> bool:
        return bool(self.folder and shutil.disk_usage(self.folder).free < _NEARLY_FULL)


ALONE = Peers()


class SharedArrays:
    """Arrays that all front ends map. Entering takes a lock, which a death gives back."""

    def __init__(self, peers: Peers, name: str) -> None:
        self._stem = peers.folder and peers.folder / name
        self._lock = self._stem and os.open(self._stem, os.O_RDWR | os.O_CREAT, 0o600)

    def __enter__(self) -> Self:
        if self._lock:
            fcntl.flock(self._lock, fcntl.LOCK_EX)
        return self

    def __exit__(self, *_: object) -> None:
        if self._lock:
            fcntl.flock(self._lock, fcntl.LOCK_UN)

    def zeros(self, name: str, kind: type, length: int) -> Any:
        """Or what others have made of them. Call it with the lock."""
        fresh: Any = numpy.zeros(length, kind)
        if not self._stem:
            return fresh
        # Written out, since a full disk would end whoever first touched a hole in it.
        if not (path := self._stem.with_suffix(f".{name}")).exists():
            path.write_bytes(fresh.tobytes())
        return numpy.asarray(numpy.memmap(path, kind, "r+", shape=length))


class Tally:
    """Counts to which each front end adds. One that starts clears what its forerunner left."""

    def __init__(self, peers: Peers, name: str, size: int) -> None:
        with SharedArrays(peers, name) as shared:
            self._all = shared.zeros("counts", int, peers.count * size).reshape(peers.count, size)
        self._own = self._all[peers.index]
        self._own[:] = 0

    def add(self, place: int, amount: int) -> None:
        self._own[place] += amount

    def total(self, place: int) -> int:
        return sum(self._all[:, place].tolist())

    def totals(self) -> list[int]:
        totals: list[int] = self._all.sum(0).tolist()
        return totals


class Journal:
    """What each front end has learnt, for the others to learn too. It ends with the server.

    It holds only hints, so no failure of its file is a request's. An entry's id is the count of
    bytes up to its end.
    """

    def __init__(self, folder: Path) -> None:
        self._file = sqlite3.connect(
            folder / "journal", _PATIENCE_SECONDS, isolation_level=None, check_same_thread=False
        )
        self._file.execute("PRAGMA synchronous = OFF")
        self._lock, self._seen = threading.Lock(), 0
        self._has_failed = False

    @staticmethod
    def create(folder: Path) -> None:
        """Before any front end starts, since two cannot switch a file's mode at once."""
        file = sqlite3.connect(folder / "journal")
        file.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE entries (id INTEGER PRIMARY KEY, entry BLOB)"
        )
        file.close()

    def write(self, entry: object) -> bool:
        """Say whether it was written."""
        data = pickle.dumps(entry)
        with self._lock:
            try:
                end = self._file.execute(_APPEND, [len(data), data]).lastrowid or 0
                if end % _TRIM_EVERY < len(data):
                    self._file.execute("DELETE FROM entries WHERE id < ?", [end - _JOURNAL_BYTES])
            except sqlite3.Error as error:
                if not self._has_failed:
                    logger.warning("The front ends cannot share cache hints: %s", error)
                self._has_failed = True
            else:
                self._has_failed = False
            return not self._has_failed

    def unread(self) -> list[Any]:
        """In the order in which they were written, this front end's own included."""
        rows = []
        with self._lock, suppress(sqlite3.Error):
            query = "SELECT id, entry FROM entries WHERE id > ? ORDER BY id"
            rows = self._file.execute(query, [self._seen]).fetchall()
            self._seen = rows[-1][0] if rows else self._seen
        return [pickle.loads(entry) for _, entry in rows]
