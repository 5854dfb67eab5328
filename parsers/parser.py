"""The one parser: it tells reasoning, text and calls apart, however the output is split."""

import functools
import re
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from toolwire.parsers.calls import CallRun
from toolwire.parsers.events import CallEnd, CallStart, Event, Reply, fold
from toolwire.parsers.patterns import Pattern, opener, try_pattern
from toolwire.parsers.prose import FENCES as FENCES
from toolwire.parsers.prose import Prose
from toolwire.parsers.schema import Schema
from toolwire.parsers.source import SPACE, Mismatch, Reading, Source, marker_finder
from toolwire.parsers.spec import Dialect, Enclosure, Format

ToolDefinitions = Iterable[Mapping[str, Any]]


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
        self._source = Source(tuple(s for block in format.reasoning for s in opener(block.close)))
        self._events: list[Event] = []
        self._prose = Prose(self._source, self._events)
        self._prose.open_blocks = format.reasoning if in_reasoning else ()
        self._in_answer_block = False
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
        self._source.ended, self._source.cut = True, cut
        return self.feed("")

    def _read(self) -> Reading[None]:
        source, finder = self._source, _finder(self._format, not self._calls_after_text)
        # Reasoning that may open anywhere yields to a call whose header begins the same way.
        yield from self._beginning(may_reason=not self._format.reasoning_anywhere)
        while True:
            if text := source.until(finder):
                self._prose.say(text)
            if source.position == len(source.text):
                if not (yield from source.more()):
                    return
            elif not (yield from self._marker()):
                self._prose.say((yield from source.take(1)))

    def _beginning(self, may_reason: bool) -> Reading[None]:
        """Read what counts only where the output, or the answer after reasoning, begins."""
        self._prose.say((yield from self._source.run(SPACE)))
        if may_reason and (yield from self._open_reasoning()):
            return
        if self._prose.open_blocks:
            return
        if (answer := self._format.answer) and (yield from self._skip(answer.open)):
            self._in_answer_block = True
        yield from self._calls(dialect for dialect in self._dialects if dialect.at_start)

    def _marker(self) -> Reading[bool]:
        """Act on whatever marker stands here."""
        format, prose = self._format, self._prose
        for block in prose.open_blocks:
            if (yield from prose.mention(opener(block.close))):
                return True
            if (yield from self._skip(block.close)):
                self._prose.open_blocks = ()
                yield from self._beginning(may_reason=False)
                return True
        if not self._calls_after_text and (yield from prose.json_string()):
            return True
        anywhere = (dialect for dialect in self._dialects if not dialect.at_start)
        if not prose.fence and (yield from self._calls(anywhere)):
            return True
        if (yield from prose.fence_line()):
            return True
        if format.reasoning_anywhere and (yield from self._open_reasoning()):
            return True
        if self._in_answer_block and format.answer and (yield from self._skip(format.answer.close)):
            self._in_answer_block = False
            return True
        for pattern in format.ignore:
            if (yield from self._skip(pattern)):
                self._prose.open_blocks = ()
                return True
        return False

    def _open_reasoning(self) -> Reading[bool]:
        for block in self._format.reasoning:
            if (yield from self._skip(block.open)):
                self._prose.open_blocks = (block,)
                return True
        return False

    def _skip(self, pattern: Pattern) -> Reading[bool]:
        """Consume markup that is neither text nor call. A fence left open ends there."""
        source = self._source
        if not (yield from source.sees(*opener(pattern))):
            return False
        source.starved = False
        if (yield from try_pattern(source, pattern)) is None:
            if not source.cut_here:
                return False
            source.skip_rest()
        self._prose.reset_lines()
        return True

    def _calls(self, dialects: Iterable[Dialect]) -> Reading[bool]:
        source, start = self._source, self._source.tell()
        if self._prose.content.begun and not self._calls_after_text:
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
        before = source.tell()
        # Harmony's separator also begins other kinds of message, which must read it again.
        shared = opener(dialect.separator) in map(opener, self._format.ignore)
        while True:
            try:
                yield from run.read()
            except Mismatch:
                cut = source.cut_here and run.begun
                if run.started or (cut and run.delivered):
                    self._abandon(run, cut)
                    return False
                source.seek(before)
                if run.delivered:
                    yield from run.skip(dialect.end)
                return cut
            yield from run.skip(dialect.tail)
            run.end()
            self._prose.reset_lines()
            after_call = source.tell()
            yield from run.skip(dialect.separator)
            before = after_call if shared and not source.cut_here else source.tell()

    def _abandon(self, run: CallRun, cut: bool) -> None:
        if cut:
            self._source.skip_rest()
        raw = self._source.since(run.place)
        if run.started:
            self._events.append(CallEnd("cut" if cut else "broken", raw, run.model_id))
        if not cut:
            self._prose.say(raw)

    def _call_event(self, event: Event) -> None:
        if type(event) is CallStart:
            self._prose.open_blocks = ()
        self._events.append(event)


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


def _name_and_schema(tool: Mapping[str, Any]) -> tuple[str, Schema]:
    function = tool.get("function", tool)
    return function["name"], function.get("parameters") or {}


@functools.lru_cache(maxsize=64)
def _finder(format: Format, strings: bool) -> re.Pattern[str]:
    blocks: list[Enclosure] = [*format.reasoning, *filter(None, [format.answer])]
    patterns = [*format.ignore, *(block.close for block in blocks)]
    patterns += [block.open for block in format.reasoning if format.reasoning_anywhere]
    patterns += [dialect.lead for dialect in format.dialects if not dialect.at_start]
    spellings = [spelling for pattern in patterns for spelling in opener(pattern)]
    return marker_finder(*FENCES, *spellings, *(['"'] if strings else []))
