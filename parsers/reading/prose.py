"""The text around calls: whether it is reasoning or content, and where it only quotes markers."""

import re

from toolwire.parsers.events import Event, Reasoning, Text
from toolwire.parsers.formats.spec import Enclosure
from toolwire.parsers.reading.markdown import OpenCode, read_marks
from toolwire.parsers.source import Reading, Source

_STRING_SYNTAX = re.compile(r'["\\]')


class Channel:
    """Passes text on without the whitespace at its two ends."""

    def __init__(self, event: type[Text | Reasoning], events: list[Event]) -> None:
        self._event, self._events = event, events
        self._held: list[str] = []
        self.begun = False

    def add(self, text: str) -> None:
        visible = text.rstrip()
        if not visible:
            self._held.append(text)
            return
        ready = "".join(self._held) + visible if self.begun else visible.lstrip()
        self._events.append(self._event(ready))
        self._held, self.begun = [text[len(visible) :]], True

    def drop_space(self) -> None:
        """Forget the whitespace so far, because it only led up to markup."""
        if not self.begun:
            self._held.clear()

    def flush(self) -> None:
        """Pass on what is held, if it belongs to the text."""


class ExactChannel(Channel):
    """Keeps that whitespace. It waits only while reasoning or a call may yet follow it."""

    def add(self, text: str) -> None:
        self._held.append(text)
        self.begun = self.begun or bool(text.strip())
        if self.begun:
            self.flush()

    def flush(self) -> None:
        if text := "".join(self._held):
            self._events.append(self._event(text))
        self._held.clear()


class Prose:
    def __init__(self, source: Source, events: list[Event], exact: bool) -> None:
        self._source = source
        self.content = (ExactChannel if exact else Channel)(Text, events)
        self._reasoning = Channel(Reasoning, events)
        self.open_blocks: tuple[Enclosure, ...] = ()
        """The reasoning blocks of which any may close. With none, text is content."""
        self.code = OpenCode()

    def end_code(self) -> None:
        self.code = OpenCode()

    def say(self, text: str) -> None:
        self.code.see_text(text)
        (self._reasoning if self.open_blocks else self.content).add(text)

    def mention(self, markers: tuple[str, ...]) -> Reading[bool]:
        """Pass on a marker that ends a span of inline code, as in "the `</think>` tag"."""
        quoted = (f"{marker}`" for marker in markers)
        if self.code.is_inline and (text := (yield from self._source.sees(*quoted))):
            self.say((yield from self._source.take(len(text) - 1)))
            return True
        return False

    def json_string(self) -> Reading[bool]:
        """Pass on a string of a JSON answer, whatever it holds."""
        source = self._source
        if self.open_blocks or not (yield from source.accept('"')):
            return False
        self.say('"')
        while (yield from source.peek()):
            if text := source.until(_STRING_SYNTAX):
                self.say(text)
                continue
            self.say(mark := (yield from source.take(1)))
            if mark == '"':
                break
            if (yield from source.peek()):
                self.say((yield from source.take(1)))
        return True

    def code_marks(self, markers: tuple[str, ...]) -> Reading[bool]:
        """Pass on a run of backticks or tildes, which may open or close code."""
        run = yield from read_marks(self._source, markers)
        if run:
            self.code.see_run(run)
            self.say(run.marks)
        return bool(run)
