"""Conversations that persist, in SQLite."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from toolwire.agent.tools.calls import Json

APPLICATION_ID = int.from_bytes(b"twir")
VERSION = 1
SCHEMA = (
    "CREATE TABLE messages"
    " (id INTEGER PRIMARY KEY, conversation TEXT NOT NULL, body TEXT NOT NULL)",
    "CREATE INDEX messages_by_conversation ON messages (conversation, id)",
    f"PRAGMA application_id = {APPLICATION_ID}",
    f"PRAGMA user_version = {VERSION}",
)


class Memory:
    """Raises ValueError for a file that is something else, or of a later version."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.touch(0o600)
        with self._transaction() as database:
            if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
                for statement in SCHEMA:
                    database.execute(statement)
            (owner,) = database.execute("PRAGMA application_id").fetchone()
            (version,) = database.execute("PRAGMA user_version").fetchone()
        if owner != APPLICATION_ID:
            raise ValueError(f"{self.path} is another program's database")
        if version != VERSION:
            raise ValueError(f"{self.path} has version {version}; this toolwire reads {VERSION}")

    def load(self, conversation_id: str) -> list[Json]:
        query = "SELECT body FROM messages WHERE conversation = ? ORDER BY id"
        with self._transaction() as database:
            return [json.loads(body) for (body,) in database.execute(query, [conversation_id])]

    def append(self, conversation_id: str, messages: list[Json]) -> None:
        rows = [(conversation_id, json.dumps(message)) for message in messages]
        with self._transaction() as database:
            database.executemany("INSERT INTO messages (conversation, body) VALUES (?, ?)", rows)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self.path, timeout=30)) as database, database:
                database.execute("BEGIN IMMEDIATE")
                yield database
        except sqlite3.DatabaseError as error:
            raise ValueError(f"{self.path}: {error}") from error
