"""The frame of the dialects whose reply is a list of blocks that open, grow and close."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

from toolwire.models.output.events import Event, Tokens, merged
from toolwire.models.request.conversation import Json
from toolwire.models.request.trace import Finish, Notice
from toolwire.parsers import Arguments, CallEnd, CallStart, Reasoning, Text
from toolwire.server.wire import to_json

Opener = Text | Reasoning | CallStart
NoticeWriters = Mapping[str, Callable[[Any, Any], bytes]]
"""By topic. Each takes the dialect's writer and a notice."""


class BlockWriter(ABC):
    """A whole reply goes through the same steps as a stream, so the two cannot differ."""

    finish: Finish

    def __init__(self, notices: NoticeWriters) -> None:
        self._notices = notices
        self.block: Opener | None = None
        """The event that opened the block that is open."""
        self._pieces: list[str] = []

    @abstractmethod
    def open(self, block: Opener) -> bytes: ...

    @abstractmethod
    def delta(self, text: str) -> bytes:
        """This runs for every token."""

    @abstractmethod
    def close(self, block: Opener, text: str, is_whole: bool) -> bytes: ...

    @abstractmethod
    def result(self) -> object: ...

    def tokens(self, event: Tokens) -> None:  # noqa: B027
        """Only a dialect that asks for tokens gets them."""

    def write(self, choice: int, events: list[Event]) -> bytes:
        chunks = []
        for event in merged(events) if len(events) > 1 else events:
            if type(event) is Text or type(event) is Reasoning or type(event) is Arguments:
                if type(event) is not type(self.block) and not isinstance(event, Arguments):
                    chunks.append(self._open(event))
                self._pieces.append(event.text)
                chunks.append(self.delta(event.text))
            elif type(event) is CallStart:
                chunks.append(self._open(event))
            elif type(event) is CallEnd:
                chunks.append(self._close(event.status == "whole"))
            elif type(event) is Tokens:
                self.tokens(event)
            elif type(event) is Finish:
                self.finish = event
                chunks.append(self._close(event.reason != "length"))
            elif isinstance(event, Notice):
                chunks += self._close(True), self._notices[event.topic](self, event)
        return b"".join(chunks)

    def whole(self, choices: list[list[Event]]) -> object:
        self.write(0, choices[0])
        return self.result()

    def _open(self, block: Opener) -> bytes:
        closing = self._close(True)
        self.block, self._pieces = block, []
        return closing + self.open(block)

    def _close(self, is_whole: bool) -> bytes:
        block, self.block = self.block, None
        return self.close(block, "".join(self._pieces), is_whole) if block else b""


def named_event(kind: str, fields: Json) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (kind.encode(), to_json({"type": kind, **fields}))
