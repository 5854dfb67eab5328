"""The one parser: it tells reasoning, text and calls apart, however the output is split."""

import functools
import re
from collections.abc import Iterable, Mapping
from typing import Any, Protocol

from toolwire.parsers.events import CallEnd, CallStart, Event, Reply, fold
from toolwire.parsers.formats.patterns import Pattern, opener, try_pattern
from toolwire.parsers.formats.spec import Enclosure, Format
from toolwire.parsers.reading.faults import Fault
from toolwire.parsers.reading.markdown import CODE_MARKS
from toolwire.parsers.reading.prose import Prose
from toolwire.parsers.reading.quotations import Quotations
from toolwire.parsers.reading.runs import RunReader
from toolwire.parsers.schema.walk import Schema
from toolwire.parsers.source import SPACE, Reading, Source, marker_finder

AFTER_REASONING = "\n\n"
"""As much of this as follows reasoning is no part of an exact answer."""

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
    markers within its strings are text. With `exact_text`, content is an answer held to a choice,
    regex or grammar: no call follows it either, and it keeps the whitespace at its ends.
    """

    def __init__(
        self,
        format: Format,
        tools: ToolDefinitions | None = None,
        in_reasoning: bool = False,
        *,
        calls: bool = True,
        calls_after_text: bool = True,
        exact_text: bool = False,
    ) -> None:
        self._format, self._may_call, self._exact = format, calls, exact_text
        self._is_formatted = exact_text or not calls_after_text
        self._is_json = self._is_formatted and not exact_text
        closers = tuple(s for block in format.reasoning for s in opener(block.close))
        self._source = Source(closers, format.trailers)
        self._events: list[Event] = []
        self._prose = Prose(self._source, self._events, exact_text)
        self._prose.open_blocks = format.reasoning if in_reasoning else ()
        schemas = None if tools is None else dict(map(_name_and_schema, tools))
        self._runs = RunReader(self._source, format, schemas, self._call_event, self._prose.say)
        self._quotations = Quotations(self._source, format, schemas)
        self._in_answer_block = self._has_called = self._called_in_code = False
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

    @property
    def faults(self) -> list[Fault]:
        """The places so far where text began like a call and broke. A cut call is not one."""
        return list(self._runs.faults)

    @property
    def open_reasoning(self) -> Enclosure | None:
        """The block of reasoning in which the output so far ends."""
        return self._prose.open_blocks[0] if self._prose.open_blocks else None

    def _read(self) -> Reading[None]:
        source, finder = self._source, _finder(self._format, self._is_json)
        # Reasoning that may open anywhere yields to a call whose header begins the same way.
        yield from self._beginning(may_reason=not self._format.reasoning_anywhere)
        while True:
            if text := source.until(finder):
                self._prose.say(text)
            if source.position == len(source.text):
                if not (yield from source.more()):
                    break
            elif not (yield from self._marker()):
                self._prose.say((yield from source.take(1)))
        if not self._has_called:
            self._prose.content.flush()

    def _beginning(self, may_reason: bool) -> Reading[None]:
        """Read what counts only where the output, or the answer after reasoning, begins."""
        self._prose.say((yield from self._source.run(SPACE)))
        if may_reason and (yield from self._open_reasoning()):
            return
        if self._prose.open_blocks:
            return
        dialects = [dialect for dialect in self._format.dialects if dialect.at_start]
        if (answer := self._format.answer) and (yield from self._skip(answer.open)):
            self._prose.content.drop_space()
            self._in_answer_block = True
            dialects = [dialect for dialect in dialects if not dialect.opener_in_prompt]
        self._in_answer_block |= bool(answer and not answer.open)
        if self._calls_count and not self._has_called:
            yield from self._runs.read(dialects)

    def _marker(self) -> Reading[bool]:
        """Act on whatever marker stands here."""
        format, prose = self._format, self._prose
        before_answer = not (prose.open_blocks or prose.content.begun)
        if (yield from self._close_reasoning(before_answer)):
            return True
        if self._is_json and (yield from prose.json_string()):
            return True
        if self._calls_count and (yield from self._calls()):
            return True
        if (yield from prose.code_marks(format.prose_markers)):
            return True
        if (format.reasoning_anywhere or before_answer) and (yield from self._open_reasoning()):
            return True
        may_close = self._in_answer_block or self._is_formatted
        if may_close and format.answer and (yield from self._skip(format.answer.close)):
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
                self._prose.content.drop_space()
                self._prose.open_blocks = (block,)
                return True
        return False

    def _close_reasoning(self, even_if_stray: bool) -> Reading[bool]:
        prose = self._prose
        strays = (block for block in self._format.reasoning if block.has_telling_closer)
        for block in strays if even_if_stray else prose.open_blocks:
            if (yield from prose.mention(opener(block.close))):
                return True
            if (yield from self._skip(block.close)):
                prose.open_blocks = ()
                if self._exact:
                    yield from self._source.accept(AFTER_REASONING, "\n")
                yield from self._beginning(may_reason=False)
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
        self._prose.end_code()
        return True

    @property
    def _calls_count(self) -> bool:
        return self._may_call and not (self._is_formatted and self._prose.content.begun)

    def _calls(self) -> Reading[bool]:
        """Read the calls that stand here, or pass them on as text if Markdown code quotes them."""
        source, prose = self._source, self._prose
        if not (yield from source.sees(*self._format.call_openers)):
            return False
        closers = tuple(s for block in prose.open_blocks for s in opener(block.close))
        end = yield from self._quotations.end_of_quote(prose.code, closers)
        if end is None:
            dialects = (d for d in self._format.dialects if not d.at_start)
            return (yield from self._runs.read(dialects, in_code=bool(prose.code.spans)))
        prose.say((yield from source.take(end - source.tell())))
        return True

    def _call_event(self, event: Event) -> None:
        if type(event) is CallStart:
            self._prose.open_blocks = ()
            self._called_in_code |= bool(self._prose.code.spans)
            event = CallStart(event.name, event.model_id, self._called_in_code)
        elif type(event) is CallEnd and event.status != "broken":
            self._has_called = True
            self._prose.code.spans.clear()  # None of them closes, or the call would be text.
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
    return marker_finder(*CODE_MARKS, *format.prose_markers, *(['"'] if strings else []))
