"""Try a format's dialects where a call may begin, and deal with calls that do not end whole."""

from collections.abc import Callable, Iterable, Mapping

from toolwire.parsers.events import CallEnd, Event
from toolwire.parsers.formats.patterns import opener
from toolwire.parsers.formats.spec import Dialect, Format
from toolwire.parsers.reading.calls import CallRun
from toolwire.parsers.reading.faults import Fault, fault_at
from toolwire.parsers.schema.walk import Schema
from toolwire.parsers.source import Mismatch, Reading, Source


class RunReader:
    def __init__(
        self,
        source: Source,
        format: Format,
        schemas: Mapping[str, Schema] | None,
        emit: Callable[[Event], object],
        say: Callable[[str], object],
    ) -> None:
        """`say` takes the text of a broken call."""
        self._source, self._format, self._schemas = source, format, schemas
        self._emit, self._say = emit, say
        self.faults: list[Fault] = []
        self._fault: Fault | None = None

    def read(self, dialects: Iterable[Dialect], in_code: bool = False) -> Reading[bool]:
        """Read the calls that stand here, and say whether anything was consumed."""
        source, start = self._source, self._source.tell()
        cut_short = False
        faults: list[Fault] = []
        for dialect in dialects:
            if dialect.openers and not (yield from source.sees(*dialect.openers)):
                continue
            source.starved, self._fault = False, None
            run = CallRun(source, self._emit, dialect, self._schemas, self._format.call_id)
            cut_short |= yield from self._read_run(run)
            found: list[Fault] = [self._fault] if self._fault and not in_code else []
            if source.tell() > start:
                self._note(found)
                return True
            faults += found
        if cut_short:
            source.skip_rest()
        else:
            self._note(faults)
        return cut_short

    def _note(self, faults: list[Fault]) -> None:
        """Keep the attempt that got furthest, unless it only retries part of the last fault."""
        if faults:
            fault = max(faults, key=lambda one: one.offset)
            if not self.faults or fault.start >= self.faults[-1].offset:
                self.faults.append(fault)

    def _read_run(self, run: CallRun) -> Reading[bool]:
        """Read calls while they come. Say whether the limit cut one before its name was known."""
        source, dialect = self._source, run.dialect
        before = source.tell()
        # Harmony's separator also begins other kinds of message, which must read it again.
        shared = opener(dialect.separator) in map(opener, self._format.ignore)
        while True:
            try:
                yield from run.read()
            except Mismatch as mismatch:
                cut = source.cut_here and run.begun
                if not source.cut_here and run.resembles_call(self._format.ignore):
                    self._fault = fault_at(source, run.place, mismatch)
                if run.started or (cut and run.delivered):
                    self._abandon(run, cut)
                    return False
                source.seek(before)
                if run.delivered:
                    yield from run.skip(dialect.end)
                return cut
            yield from run.skip(run.tail)
            run.end()
            if (yield from run.skip_strays()):
                return False
            after_call = source.tell()
            yield from run.skip(dialect.separator)
            before = after_call if shared and not source.cut_here else source.tell()

    def _abandon(self, run: CallRun, cut: bool) -> None:
        if cut:
            self._source.skip_rest()
        raw = self._source.since(run.place)
        if run.started:
            self._emit(CallEnd("cut" if cut else "broken", raw, run.model_id))
        if not cut:
            self._say(raw)
