"""The last requests, within a number and a size. The key that holds most makes room.

They lie in SQLite: in memory, or in the private folder of several front ends. Every method blocks.
"""

import pickle
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from toolwire.models.ids import Ids, packed
from toolwire.models.peers import Peers
from toolwire.server.console.explaining.comparison import Earlier
from toolwire.server.console.explaining.outline import Outline
from toolwire.server.console.recording.bodies import NO_BODY, KeptBody
from toolwire.server.settings import Settings

PLAYGROUND_RECORDS = 50
_MARKS, _LATEST, _ALIKE, _OVERHEAD = 24, 8, 4, 2000
_TABLES = """
PRAGMA synchronous = OFF; PRAGMA foreign_keys = ON; PRAGMA temp_store = MEMORY;
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS records (
    number INTEGER PRIMARY KEY AUTOINCREMENT, name UNIQUE, id, api_key, owner, playground,
    front_end, conversation, model, mark_count DEFAULT 0, input_size DEFAULT 0, size DEFAULT 0,
    revision DEFAULT 0, running, tags, summary);
CREATE INDEX IF NOT EXISTS by_owner ON records (owner, number);
CREATE INDEX IF NOT EXISTS by_pool ON records (playground, api_key, number, size);
CREATE TABLE IF NOT EXISTS inputs (
    number INTEGER PRIMARY KEY REFERENCES records ON DELETE CASCADE, prompt, outline, words, body);
CREATE TABLE IF NOT EXISTS outputs (
    number INTEGER PRIMARY KEY REFERENCES records ON DELETE CASCADE, ids, words, document,
    last_prompt, last_outline);
CREATE TABLE IF NOT EXISTS marks (
    mark, number REFERENCES records ON DELETE CASCADE, PRIMARY KEY (mark, number)) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS marks_of ON marks (number);
CREATE TABLE IF NOT EXISTS beginnings (
    mark, number REFERENCES records ON DELETE CASCADE, length, PRIMARY KEY (mark, number));
CREATE INDEX IF NOT EXISTS beginnings_of ON beginnings (number);
CREATE TABLE IF NOT EXISTS images (digest PRIMARY KEY, data);
CREATE TABLE IF NOT EXISTS uses (
    digest, number REFERENCES records ON DELETE CASCADE, PRIMARY KEY (digest, number));
CREATE INDEX IF NOT EXISTS uses_of ON uses (number);
COMMIT;
"""
_FROM = "FROM records JOIN inputs USING (number) JOIN outputs USING (number)"
_AS_IT_BEGAN = f"""
SELECT name, conversation, running, prompt, iif(last_prompt IS NULL, ids, x''), outline {_FROM}"""
_AS_IT_ENDED = f"""
SELECT name, conversation, running, coalesce(last_prompt, prompt), ids,
    coalesce(last_outline, outline) {_FROM}"""
_DROP_OF_MOST = """
DELETE FROM records WHERE number = (
    SELECT min(number) FROM records WHERE playground = :playground GROUP BY api_key
    ORDER BY count(*) DESC, 1 LIMIT 1)
AND (SELECT count(*) FROM records WHERE playground = :playground) > :most
"""
_DROP_OF_LARGEST = """
DELETE FROM records WHERE number = (SELECT min(number) FROM (
    SELECT api_key, number, size FROM records UNION ALL
    SELECT api_key, min(number), length(data) FROM uses JOIN images USING (digest)
    JOIN records USING (number) GROUP BY api_key, digest
) GROUP BY api_key ORDER BY total(size) DESC LIMIT 1)
"""


class Inputs(NamedTuple):
    """What no longer changes once a request has been prepared."""

    conversation: str
    body: KeptBody
    prompt: Ids
    outline: Outline | None
    words: str
    as_chat: KeptBody = NO_BODY
    """The whole conversation, if the body alone does not tell it."""


class Outputs(NamedTuple):
    is_running: bool
    tags: Sequence[str]
    summary: bytes
    document: bytes
    ids: Ids
    mark: int | None
    words: str
    last: tuple[Ids, Outline] | None = None
    """Of a turn with rounds, once it has ended: what the next turn goes on from."""


class Found(NamedTuple):
    document: bytes
    body: KeptBody
    as_chat: KeptBody
    prompt: Ids
    model: str | None
    """Whose tokens those are."""


class Listed(NamedTuple):
    number: int
    name: str
    revision: int


class Records:
    def __init__(self, settings: Settings, peers: Peers) -> None:
        self.max_bytes = settings.record_max_mb << 20
        self._most = {False: settings.record_requests, True: PLAYGROUND_RECORDS}
        self._front_end, self._lock = peers.index, threading.Lock()
        place = peers.folder / "records" if peers.folder else ":memory:"
        self._db = sqlite3.connect(place, 30, isolation_level=None, check_same_thread=False)
        self._db.executescript(_TABLES)
        with self._transaction("IMMEDIATE") as db:  # A forerunner that died will not end these.
            db.execute("DELETE FROM records WHERE running AND front_end = ?", [peers.index])
            self._drop_unused_images()

    def add(self, name: str, id: str, owner: str, playground: bool) -> int:
        """It shows once `put` has filled it. An owner's first word stands for its API key."""
        with self._transaction("IMMEDIATE") as db:
            row = db.execute(
                "INSERT INTO records (name, id, api_key, owner, playground, front_end, running) "
                "VALUES (?, ?, ?, ?, ?, ?, 1)",
                [name, id, owner.partition(" ")[0], owner, playground, self._front_end],
            )
            return row.lastrowid or 0

    def put(self, number: int, inputs: Inputs | None, outputs: Outputs) -> None:
        """A record that has been pushed out stays away."""
        with self._transaction("IMMEDIATE") as db:
            row = db.execute("SELECT playground FROM records WHERE number = ?", [number]).fetchone()
            if row:
                if inputs:
                    self._put_inputs(number, inputs)
                self._put_outputs(number, outputs)
                self._make_room(bool(row[0]))

    def get(self, owner: str, name_or_id: str) -> Found | None:
        """Of requests with one id, the latest."""
        with self._transaction() as db:
            row = db.execute(
                "SELECT number, document, body, prompt, model FROM records "
                "JOIN inputs USING (number) JOIN outputs USING (number) "
                "WHERE owner = ? AND ? IN (name, id) ORDER BY number DESC LIMIT 1",
                [owner, name_or_id],
            ).fetchone()
            if not row:
                return None
            query = "SELECT digest, data FROM uses JOIN images USING (digest) WHERE number = ?"
            images = dict(db.execute(query, row[:1]))
        body, as_chat = (KeptBody(parts, images) for parts in pickle.loads(row[2]))
        return Found(row[1], body, as_chat, _unpacked(row[3]), row[4])

    def revision(self) -> tuple[int, int]:
        """Differs after any change, by whichever front end."""
        with self._lock:
            return self._db.execute("PRAGMA data_version").fetchone()[0], self._db.total_changes

    def listed(self, owner: str, tags: Sequence[str]) -> list[Listed]:
        """The newest first."""
        query = "SELECT number, name, revision FROM records WHERE owner = ? AND revision"
        query += " AND instr(tags, ?)" * len(tags) + " ORDER BY number DESC"
        with self._lock:
            rows = self._db.execute(query, [owner, *(f" {tag} " for tag in tags)]).fetchall()
        return list(map(Listed._make, rows))

    def summary(self, number: int, search: str) -> bytes | None:
        """None unless the request holds that text."""
        with self._lock:
            row = self._db.execute(
                "SELECT summary FROM records JOIN inputs USING (number) JOIN outputs USING (number)"
                " WHERE number = :number AND (NOT length(:words)"
                " OR instr(outputs.words, :words) OR instr(inputs.words, :words))",
                {"number": number, "words": _folded(search.strip())},
            ).fetchone()
        return row[0] if row else None

    def with_marks(self, owner: str, marks: Sequence[int]) -> Earlier | None:
        """The request whose last messages best match these, if at least half of them do."""
        wanted = marks[-4 * _MARKS :]
        query = f"""{_AS_IT_ENDED} WHERE number = (
            SELECT number FROM marks JOIN records USING (number)
            WHERE mark IN ({", ".join("?" * len(wanted))}) AND +owner = ? GROUP BY number
            HAVING 2 * count(*) >= mark_count
            ORDER BY 2 * count(*) - mark_count DESC, number DESC LIMIT 1)"""
        return next(iter(self._earlier(query, [*wanted, owner])), None)

    def similar(self, owner: str, model: str, prompt: Ids) -> list[Earlier]:
        """This model's latest requests, and the latest of those that begin most like this one."""
        marks, own = list(_beginnings(prompt)), [owner, model]
        alike = f"""{_AS_IT_BEGAN} WHERE number IN (
            SELECT number FROM beginnings JOIN records USING (number)
            WHERE mark IN ({", ".join("?" * len(marks))}) AND +owner = ? AND model = ?
            GROUP BY number ORDER BY max(length) DESC, number DESC LIMIT ?) ORDER BY number DESC"""
        latest = f"{_AS_IT_BEGAN} WHERE owner = ? AND model = ? ORDER BY number DESC LIMIT ?"
        found = self._earlier(latest, [*own, _LATEST])
        return found + self._earlier(alike, [*marks, *own, _ALIKE])

    def _earlier(self, query: str, values: Sequence[object]) -> list[Earlier]:
        with self._lock:
            rows = self._db.execute(query, values).fetchall()
        found = []
        for name, conversation, running, prompt, reply, outline in rows:
            length, ids = len(_unpacked(prompt)), _unpacked(prompt + reply)
            found.append(Earlier(name, conversation, running, length, ids, pickle.loads(outline)))
        return found

    def _put_inputs(self, number: int, inputs: Inputs) -> None:
        db, outline = self._db, inputs.outline
        blobs = [inputs.prompt.tobytes(), pickle.dumps(outline), _folded(inputs.words)]
        blobs.append(pickle.dumps([inputs.body.parts, inputs.as_chat.parts]))
        db.execute("REPLACE INTO inputs VALUES (?, ?, ?, ?, ?)", [number, *blobs])
        for digest, data in (inputs.body.images | inputs.as_chat.images).items():
            db.execute("INSERT OR IGNORE INTO images VALUES (?, ?)", [digest, data])
            db.execute("INSERT OR IGNORE INTO uses VALUES (?, ?)", [digest, number])
        model = outline.base if outline and inputs.prompt else None
        db.execute(
            "UPDATE records SET conversation = ?, model = ?, input_size = ? WHERE number = ?",
            [inputs.conversation, model, sum(map(len, blobs)) + _OVERHEAD, number],
        )
        if outline and inputs.prompt:
            self._mark(number, outline.marks[-_MARKS:])
            rows = [(mark, number, size) for mark, size in _beginnings(inputs.prompt).items()]
            db.executemany("INSERT OR IGNORE INTO beginnings VALUES (?, ?, ?)", rows)

    def _put_outputs(self, number: int, outputs: Outputs) -> None:
        blobs: list[bytes | None] = [outputs.ids.tobytes(), _folded(outputs.words)]
        blobs += outputs.document, None, None
        if outputs.last:
            prompt, outline = outputs.last
            blobs[-2:] = prompt.tobytes(), pickle.dumps(outline)
            self._db.execute("DELETE FROM marks WHERE number = ?", [number])
            self._db.execute("UPDATE records SET mark_count = 0 WHERE number = ?", [number])
            self._mark(number, outline.marks[-_MARKS:])
        size = sum(map(len, filter(None, [*blobs, outputs.summary])))
        tags = f" {' '.join(outputs.tags)} "
        self._db.execute("REPLACE INTO outputs VALUES (?, ?, ?, ?, ?, ?)", [number, *blobs])
        self._db.execute(
            "UPDATE records SET running = ?, tags = ?, summary = ?, size = input_size + ?, "
            "revision = revision + 1 WHERE number = ?",
            [outputs.is_running, tags, outputs.summary, size, number],
        )
        if outputs.mark is not None:
            self._mark(number, [outputs.mark])

    def _mark(self, number: int, marks: Sequence[int]) -> None:
        rows = [(mark, number) for mark in marks]
        added = self._db.executemany("INSERT OR IGNORE INTO marks VALUES (?, ?)", rows).rowcount
        query = "UPDATE records SET mark_count = mark_count + ? WHERE number = ?"
        self._db.execute(query, [max(added, 0), number])

    def _make_room(self, playground: bool) -> None:
        db, pool = self._db, {"playground": playground, "most": self._most[playground]}
        while db.execute(_DROP_OF_MOST, pool).rowcount:
            self._drop_unused_images()
        while self._size() > self.max_bytes:
            db.execute(_DROP_OF_LARGEST)
            self._drop_unused_images()

    def _drop_unused_images(self) -> None:
        self._db.execute("DELETE FROM images WHERE digest NOT IN (SELECT digest FROM uses)")

    def _size(self) -> float:
        query = "SELECT (SELECT total(size) FROM records) + total(length(data)) FROM images"
        size: float = self._db.execute(query).fetchone()[0]
        return size

    @contextmanager
    def _transaction(self, kind: str = "") -> Iterator[sqlite3.Connection]:
        with self._lock, self._db:
            self._db.execute(f"BEGIN {kind}")
            yield self._db


def _beginnings(prompt: Ids) -> dict[int, int]:
    """The hashes of its first 16 tokens, its first 32, and so on, each with that length."""
    sizes = (1 << power for power in range(4, len(prompt).bit_length()))
    return {hash(prompt[:size].tobytes()): size for size in sizes}


def _folded(text: str) -> bytes:
    return text.casefold().encode(errors="replace")


def _unpacked(data: bytes) -> Ids:
    ids = packed()
    ids.frombytes(data)
    return ids
