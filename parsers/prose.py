"""The text around calls: whether it is reasoning or content, and where it only quotes markers."""

import re

from toolwire.parsers.events import Event, Reasoning, Text
from toolwire.parsers.source import Reading, Source
from toolwire.parsers.spec import Enclosure

FENCES = ("```", "~~~")
_FENCE_RUN = {fence[0]: re.compile(f"{fence[0]}*") for fence in FENCES}
_LANGUAGE = re.compile(r"[A-Za-z]*")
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


class Prose:
    def __init__(self, source: Source, events: list[Event]) -> None:
        self._source = source
        self.content, self._reasoning = Channel(Text, events), Channel(Reasoning, events)
        self.open_blocks: tuple[Enclosure, ...] = ()
        """The reasoning blocks of which any may close. With none, text is content."""
        self.reset_lines()

    def reset_lines(self) -> None:
        self.fence, self._at_line_start, self._on_fence_line = "", True, False
        self._backticks = 0  # On this line of reasoning.

    def say(self, text: str) -> None:
        if visible := text.rstrip(" \t"):
            self._at_line_start = visible[-1] == "\n"
            self._on_fence_line = self._on_fence_line and "\n" not in visible
        if not self.open_blocks:
            self.content.add(text)
            return
        _, newline, line = text.rpartition("\n")
        self._backticks = line.count("`") + (0 if newline else self._backticks)
        self._reasoning.add(text)

    def mention(self, markers: tuple[str, ...]) -> Reading[bool]:
        """Pass on a marker that ends a span of inline code, as in "the `</think>` tag"."""
        quoted = (f"{marker}`" for marker in markers)
        if self._backticks % 2 and (text := (yield from self._source.accept(*quoted))):
            self.say(text)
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

    def fence_line(self) -> Reading[bool]:
        """Follow Markdown code fences, inside which nothing is a call."""
        source = self._source
        fence = yield from source.sees(*FENCES)
        if not fence:
            return False
        marks = yield from source.run(_FENCE_RUN[fence[0]])
        at_line_start = self._at_line_start
        self.say(marks)
        self._backticks = 0
        if self.fence:
            if marks.startswith(self.fence) and (at_line_start or self._on_fence_line):
                self.fence = ""
        elif at_line_start or (yield from self._names_language()):
            self.fence, self._on_fence_line = marks, True
        return True

    def _names_language(self) -> Reading[bool]:
        """Models also open a fence in mid-line, as in "Like this: ```xml" and a newline."""
        start = self._source.tell()
        language = yield from self._source.run(_LANGUAGE)
        ends_line = (yield from self._source.peek()) in ("\n", "\r")
        self._source.seek(start)
        return bool(language) and ends_line
