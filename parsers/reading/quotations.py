"""Tell whether a call is only quoted, by reading on until the code around it closes or cannot.

One look ahead settles every call that it passes, so that the work stays linear in the text.
"""

from collections.abc import Mapping

from toolwire.parsers.events import CallEnd, CallStart, Event
from toolwire.parsers.formats.spec import Format
from toolwire.parsers.reading.markdown import CODE_MARKS, OpenCode, read_marks
from toolwire.parsers.reading.runs import RunReader
from toolwire.parsers.schema.walk import Schema
from toolwire.parsers.source import Reading, Source, marker_finder


class Quotations:
    def __init__(
        self, source: Source, format: Format, schemas: Mapping[str, Schema] | None
    ) -> None:
        self._source, self._format, self._schemas = source, format, schemas
        self._settled_before = 0
        self._ends: dict[int, int] = {}  # By where a quoted call starts.

    def end_of_quote(self, code: OpenCode, closers: tuple[str, ...]) -> Reading[int | None]:
        """Where the code ends that hides the call here, if any. `closers` end the reasoning."""
        start = self._source.tell()
        if code.spans and start >= self._settled_before:
            ahead = _LookAhead(self._source, self._format, self._schemas, code.copy(), closers)
            yield from ahead.read()
            self._settled_before, self._ends = ahead.last_opener + 1, ahead.ends
            self._source.seek(start)
        return self._ends.get(start)


class _LookAhead:
    def __init__(
        self,
        source: Source,
        format: Format,
        schemas: Mapping[str, Schema] | None,
        code: OpenCode,
        closers: tuple[str, ...],
    ) -> None:
        self._source, self._format, self._schemas = source, format, schemas
        self._code, self._closers = code, closers
        self._finder = marker_finder(*CODE_MARKS, *format.call_openers, *closers)
        self._held: list[int] = []  # The starts of the calls whose fate is open.
        self._text_until = 0
        self.last_opener = source.tell()
        self.ends: dict[int, int] = {}

    def read(self) -> Reading[None]:
        source, code, held = self._source, self._code, self._held
        while True:
            yield from self._marker()
            code.see_text(source.until(self._finder))
            if not (held and code.spans and code.spans[0].start < held[-1]):
                return
            if not (yield from source.peek()):
                if source.cut:
                    self._hide(code.spans[0].start, source.tell())
                return

    def _marker(self) -> Reading[None]:
        source, code, here = self._source, self._code, self._source.tell()
        if here >= self._text_until and (yield from source.sees(*self._format.call_openers)):
            yield from self._pass_calls()
        elif closer := (yield from source.accept(*self._closers)):
            if code.is_inline and (yield from source.sees("`")):
                code.see_text(closer)
                return
            if fences := [span for span in code.spans if span.fence]:
                self._hide(fences[0].start, here)
            code.spans.clear()
        elif run := (yield from read_marks(source, self._format.prose_markers)):
            if closed := code.see_run(run):
                self._hide(closed.start, here)
        else:
            code.see_text((yield from source.take(1)))

    def _hide(self, start: int, end: int) -> None:
        while self._held and self._held[-1] > start:
            self.ends[self._held.pop()] = end

    def _pass_calls(self) -> Reading[None]:
        """Step over the calls here. Marks within one count only if it proves not to be whole."""
        source, code = self._source, self._code
        start = self.last_opener = source.tell()
        trial = _Trial(source, self._format, self._schemas)
        has_raw_values = any(dialect.values == "tags" for dialect in self._format.dialects)
        doubt: int | None = None  # The first mark that would end the code.
        while not trial.done and code.spans:
            here = source.tell()
            if not (yield from source.peek()):
                trial.finish(source.cut)
                kind = "end"
            else:
                kind = yield from self._next_piece()
                trial.feed(source.since(here))
            if doubt is not None and trial.whole_until > doubt:
                code.see_text(source.since(doubt))
                doubt = None
            if doubt is None and kind == "closer":
                doubt = here
                if not all(dialect.is_closed for dialect in self._format.dialects):
                    break  # Its last value would run on past the end of the code.
            elif doubt is None:
                code.see_text(source.since(here))
            elif kind == "opener" and has_raw_values:
                break  # Half a quoted call would take the next real one for the rest of its value.
        if trial.started or trial.cut or doubt is not None:
            self._held.append(start)
        if doubt is None:
            self._text_until = start + 1
            source.seek(trial.read_until)
        else:
            self._text_until = doubt
            source.seek(trial.whole_until)

    def _next_piece(self) -> Reading[str]:
        """Consume a marker or some text, and say which it was."""
        source = self._source
        if source.until(self._finder):
            return "text"
        if (yield from source.accept(*self._format.call_openers)):
            return "opener"
        if (yield from source.accept(*self._closers)):
            return "closer"
        if run := (yield from read_marks(source, self._format.prose_markers)):
            return "closer" if self._code.closed_by(run) else "text"
        yield from source.take(1)
        return "text"


class _Trial:
    """Reads calls from a copy of the text, only to learn how far they reach."""

    def __init__(
        self, original: Source, format: Format, schemas: Mapping[str, Schema] | None
    ) -> None:
        self._start = self.whole_until = original.tell()
        self._source = Source(original.message_ends, original.trailers)
        self.started = self.done = self.cut = False
        reader = RunReader(self._source, format, schemas, self._note, lambda text: None)
        self._reading = reader.read(dialect for dialect in format.dialects if not dialect.at_start)

    @property
    def read_until(self) -> int:
        return self._start + self._source.tell()

    def feed(self, text: str) -> None:
        self._source.feed(text)
        try:
            next(self._reading)
        except StopIteration:
            self.done = True

    def finish(self, cut: bool) -> None:
        self._source.ended = True
        self._source.cut = self.cut = cut
        self.feed("")

    def _note(self, event: Event) -> None:
        if type(event) is CallStart:
            self.started = True
        elif type(event) is CallEnd and event.status == "whole":
            self.whole_until = self.read_until
