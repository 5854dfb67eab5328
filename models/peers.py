"""The front ends that act as one server, and what they share through a private folder."""

import pickle
import sqlite3
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy

_JOURNAL_ROWS, _TRIM_EVERY = 20_000, 500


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


ALONE = Peers()


class Tally:
    """Counts to which each front end adds. One that starts clears what its forerunner left."""

    def __init__(self, peers: Peers, name: str, size: int) -> None:
        shape = peers.count, size
        self._all: Any = numpy.zeros(shape, numpy.int64)
        if peers.folder:
            with (peers.folder / name).open("a+b") as file:
                file.truncate(self._all.nbytes)
                self._all = numpy.asarray(numpy.memmap(file, numpy.int64, "r+", shape=shape))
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
    """What each front end has learnt, for the others to learn too. It ends with the server."""

    def __init__(self, folder: Path) -> None:
        self._file = sqlite3.connect(
            folder / "journal", 30, isolation_level=None, check_same_thread=False
        )
        self._file.execute("PRAGMA synchronous = OFF")
        self._lock, self._seen = threading.Lock(), 0

    @staticmethod
    def create(folder: Path) -> None:
        """Before any front end starts, since two cannot switch a file's mode at once."""
        file = sqlite3.connect(folder / "journal")
        file.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE entries (id INTEGER PRIMARY KEY, entry BLOB)"
        )
        file.close()

    def write(self, entry: object) -> None:
        with self._lock:
            row = self._file.execute(
                "INSERT INTO entries (entry) VALUES (?)", [pickle.dumps(entry)]
            ).lastrowid
            if row and row % _TRIM_EVERY == 0:
                self._file.execute("DELETE FROM entries WHERE id < ?", [row - _JOURNAL_ROWS])

    def unread(self) -> list[Any]:
        """In the order in which they were written, this front end's own included."""
        with self._lock:
            rows = self._file.execute(
                "SELECT id, entry FROM entries WHERE id > ? ORDER BY id", [self._seen]
            ).fetchall()
            self._seen = rows[-1][0] if rows else self._seen
        return [pickle.loads(entry) for _, entry in rows]
