"""The one parser: it tells reasoning, text and calls apart, however the output is split."""

import functools
import re
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from toolwire.parsers.calls import CallRun
from toolwire.parsers.events import CallEnd, CallStart, Event, Reasoning, Reply, Text, fold
from toolwire.parsers.patterns import Pattern, opener, try_pattern, write_pattern
from toolwire.parsers.schema import Schema
from toolwire.parsers.source import SPACE, Mismatch, Reading, Source, marker_finder
from toolwire.parsers.spec import Block, Dialect, Format

ToolDefinitions = Iterable[Mapping[str, Any]]

FENCES = ("```", "~~~")
_FENCE_RUN = {fence[0]: re.compile(f"{fence[0]}*") for fence in FENCES}
_LANGUAGE = re.compile(r"[A-Za-z]*")
_STRING_SYNTAX = re.compile(r'["\\]')


class OutputParser(Protocol):
    """What the server needs of a parser."""

    def feed(self, text: str) -> list[Event]: ...

    def finish(self, cut: bool = False) -> list[Event]: ...


class Parser:
    """Turns one output into events.

    `tools` are OpenAI definitions; with None, every name counts as declared. `in_reasoning` says
    that the prompt opened reasoning. With `calls` off, call markup is text like any other.
    With `calls_after_text` off, content is a JSON answer: no call follows its first character, and
    markers within its strings are text.
    """

    def __init__(
        self,
        format: Format,
        tools: ToolDefinitions | None = None,
        in_reasoning: bool = False,
        *,
        calls: bool = True,
        calls_after_text: bool = True,
    ) -> None:
        self._format = format
        self._schemas = None if tools is None else dict(map(_name_and_schema, tools))
        self._dialects = format.dialects if calls else ()
        self._calls_after_text = calls_after_text
        self._source = Source()
        self._events: list[Event] = []
        self._content = _Channel(Text, self._events)
        self._reasoning = _Channel(Reasoning, self._events)
        self._open_blocks = format.reasoning if in_reasoning else ()  # Any of them may close.
        self._in_answer_block = False
        self._cut = False
        self._reset_lines()
        self._reading = self._read()

    def feed(self, text: str) -> list[Event]:
        """Read more output and return the events that are now certain."""
        self._source.feed(text)
        next(self._reading, None)
        events = self._events.copy()
        self._events.clear()
        return events

    def finish(self, cut: bool = False) -> list[Event]:
        """End the output, which a token limit may have `cut`, and return what was held back."""
        self._source.ended, self._cut = True, cut
        return self.feed("")

    def _read(self) -> Reading[None]:
        source, finder = self._source, _finder(self._format, not self._calls_after_text)
        yield from self._beginning(may_reason=True)
        while True:
            if text := source.until(finder):
                self._say(text)
            if source.position == len(source.text):
                if not (yield from source.more()):
                    return
            elif not (yield from self._marker()):
                self._say((yield from source.take(1)))

    def _beginning(self, may_reason: bool) -> Reading[None]:
        """Read what counts only where the output, or the answer after reasoning, begins."""
        self._say((yield from self._source.run(SPACE)))
        if may_reason and (yield from self._open_reasoning()):
            return
        if self._open_blocks:
            return
        if (answer := self._format.answer) and (yield from self._skip(answer.open)):
            self._in_answer_block = True
        yield from self._calls(dialect for dialect in self._dialects if dialect.at_start)

    def _marker(self) -> Reading[bool]:
        """Act on whatever marker stands here."""
        format = self._format
        for block in self._open_blocks:
            if (yield from self._skip(block.close)):
                self._open_blocks = ()
                yield from self._beginning(may_reason=False)
                return True
        if (yield from self._answer_string()) or (yield from self._fence_line()):
            return True
        anywhere = (dialect for dialect in self._dialects if not dialect.at_start)
        if not self._fence and (yield from self._calls(anywhere)):
            return True
        if format.reasoning_anywhere and (yield from self._open_reasoning()):
            return True
        if self._in_answer_block and format.answer and (yield from self._skip(format.answer.close)):
            self._in_answer_block = False
            return True
        for pattern in format.ignore:
            if (yield from self._skip(pattern)):
                self._open_blocks = ()
                return True
        return False

    def _open_reasoning(self) -> Reading[bool]:
        for block in self._format.reasoning:
            if (yield from self._skip(block.open)):
                self._open_blocks = (block,)
                return True
        return False

    def _skip(self, pattern: Pattern) -> Reading[bool]:
        """Consume markup that is neither text nor call. A fence left open ends there."""
        source = self._source
        if not (yield from source.sees(*opener(pattern))):
            return False
        source.starved = False
        if (yield from try_pattern(source, pattern)) is None:
            if not (source.starved and self._cut):
                return False
            source.skip_rest()
        self._reset_lines()
        return True

    def _calls(self, dialects: Iterable[Dialect]) -> Reading[bool]:
        source, start = self._source, self._source.tell()
        if self._content.begun and not self._calls_after_text:
            return False
        cut_short = False
        for dialect in dialects:
            if dialect.openers and not (yield from source.sees(*dialect.openers)):
                continue
            source.starved = False
            run = CallRun(source, self._call_event, dialect, self._schemas, self._format.call_id)
            cut_short |= yield from self._read_run(run)
            if source.tell() > start:
                return True
        if cut_short:
            source.skip_rest()
        return cut_short

    def _read_run(self, run: CallRun) -> Reading[bool]:
        """Read calls while they come. Say whether the limit cut one before its name was known."""
        source, dialect = self._source, run.dialect
        while True:
            before = source.tell()
            try:
                yield from run.read()
            except Mismatch:
                cut = self._cut and source.starved and run.begun
                if run.started or (cut and run.delivered):
                    self._abandon(run, cut)
                    return False
                source.seek(before)
                if run.delivered:
                    yield from run.skip(dialect.end, lambda: self._cut)
                return cut
            yield from run.skip(dialect.tail, lambda: self._cut)
            run.end()
            self._reset_lines()
            yield from run.skip(dialect.separator, lambda: self._cut)

    def _abandon(self, run: CallRun, cut: bool) -> None:
        if cut:
            self._source.skip_rest()
        raw = self._source.since(run.place)
        if run.started:
            self._events.append(CallEnd("cut" if cut else "broken", raw, run.model_id))
        if not cut:
            self._say(raw)

    def _call_event(self, event: Event) -> None:
        if type(event) is CallStart:
            self._open_blocks = ()
        self._events.append(event)

    def _answer_string(self) -> Reading[bool]:
        """Pass on a string of a JSON answer, whatever it holds."""
        source = self._source
        if self._calls_after_text or self._open_blocks or not (yield from source.accept('"')):
            return False
        self._say('"')
        while (yield from source.peek()):
            if text := source.until(_STRING_SYNTAX):
                self._say(text)
                continue
            self._say(mark := (yield from source.take(1)))
            if mark == '"':
                break
            if (yield from source.peek()):
                self._say((yield from source.take(1)))
        return True

    def _fence_line(self) -> Reading[bool]:
        """Follow Markdown code fences, inside which nothing is a call."""
        source = self._source
        fence = yield from source.sees(*FENCES)
        if not fence:
            return False
        marks = yield from source.run(_FENCE_RUN[fence[0]])
        at_line_start = self._at_line_start
        self._say(marks)
        if self._fence:
            if marks.startswith(self._fence) and (at_line_start or self._on_fence_line):
                self._fence = ""
        elif at_line_start or (yield from self._names_language()):
            self._fence, self._on_fence_line = marks, True
        return True

    def _names_language(self) -> Reading[bool]:
        """Models also open a fence in mid-line, as in "Like this: ```xml" and a newline."""
        start = self._source.tell()
        language = yield from self._source.run(_LANGUAGE)
        ends_line = (yield from self._source.peek()) == "\n"
        self._source.seek(start)
        return bool(language) and ends_line

    def _reset_lines(self) -> None:
        self._fence, self._at_line_start, self._on_fence_line = "", True, False

    def _say(self, text: str) -> None:
        if visible := text.rstrip(" \t"):
            self._at_line_start = visible[-1] == "\n"
            self._on_fence_line = self._on_fence_line and "\n" not in visible
        (self._reasoning if self._open_blocks else self._content).add(text)


class _Channel:
    """Passes text on without the whitespace at its two ends."""

    def __init__(self, event: type[Text | Reasoning], events: list[Event]) -> None:
        self._event, self._events = event, events
        self._held: list[str] | None = None  # None until the first visible character.

    @property
    def begun(self) -> bool:
        return self._held is not None

    def add(self, text: str) -> None:
        visible = text.rstrip()
        if not visible:
            if self._held is not None:
                self._held.append(text)
            return
        ready = visible.lstrip() if self._held is None else "".join(self._held) + visible
        self._events.append(self._event(ready))
        self._held = [text[len(visible) :]]


def parse(
    text: str,
    format: Format,
    tools: ToolDefinitions | None = None,
    in_reasoning: bool = False,
    cut: bool = False,
) -> Reply:
    """Parse a whole output."""
    parser = Parser(format, tools, in_reasoning)
    return fold(parser.feed(text) + parser.finish(cut))


def opens_reasoning(format: Format, prompt: str) -> bool:
    """Whether a prompt ends in a reasoning opener, so that the output holds only the closer."""
    return prompt[-200:].rstrip().endswith(tuple(write_pattern(b.open) for b in format.reasoning))


def _name_and_schema(tool: Mapping[str, Any]) -> tuple[str, Schema]:
    function = tool.get("function", tool)
    return function["name"], function.get("parameters") or {}


@functools.lru_cache(maxsize=64)
def _finder(format: Format, strings: bool) -> re.Pattern[str]:
    blocks: list[Block] = [*format.reasoning, *filter(None, [format.answer])]
    patterns = [*format.ignore, *(block.close for block in blocks)]
    patterns += [block.open for block in format.reasoning if format.reasoning_anywhere]
    patterns += [dialect.lead for dialect in format.dialects if not dialect.at_start]
    spellings = [spelling for pattern in patterns for spelling in opener(pattern)]
    return marker_finder([*FENCES, *spellings, *(['"'] if strings else [])])
