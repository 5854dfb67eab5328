"""Follow Markdown's inline code and fences through a text, as it arrives.

An opener counts only if it closes, which is not known when it is read. So all that may yet close
are kept, outermost first, and one that closes takes those inside it along.

Inline code is a run of backticks, and closes at an equal run on its line. A fence is three or more
backticks or tildes that begin a line, or stand in mid-line before a language and a line break. It
closes at a run at least as long that ends its line or stands before one of the format's markers.
"""

import re
from dataclasses import dataclass, replace

from toolwire.parsers.source import Reading, Source

CODE_MARKS = ("`", "~~~")
"""What a run of marks begins with."""
_SHORTEST_FENCE = 3
_MAX_OPEN = 64
_RUN = {mark[0]: re.compile(f"{mark[0]}*") for mark in CODE_MARKS}
_LANGUAGE = re.compile(r"[A-Za-z0-9+#-]*")
_BLANKS = re.compile(r"[ \t\r]*")
_QUOTE_OR_LIST_MARKS = re.compile(r"[ \t>*+0-9.)-]*")


@dataclass(frozen=True, slots=True)
class MarkRun:
    """Backticks or tildes, and what follows them on their line."""

    marks: str
    start: int
    ends_line: bool = False
    names_language: bool = False
    underlines: bool = False
    """As in a Python traceback's `~~~^~~`."""


@dataclass(frozen=True, slots=True)
class CodeSpan:
    marks: str
    start: int
    inline: bool
    """Backticks on the current line, which an equal run would close."""
    fence: bool

    def ends_at(self, run: MarkRun) -> bool:
        if self.inline and run.marks == self.marks:
            return True
        return self.fence and run.ends_line and run.marks.startswith(self.marks)


class OpenCode:
    def __init__(self) -> None:
        self.spans: list[CodeSpan] = []
        self._at_line_start = True

    def copy(self) -> "OpenCode":
        other = OpenCode()
        other.spans, other._at_line_start = self.spans.copy(), self._at_line_start
        return other

    @property
    def is_inline(self) -> bool:
        return any(not span.fence for span in self.spans)

    def see_text(self, text: str) -> None:
        _, newline, line = text.rpartition("\n")
        if newline and any(span.inline for span in self.spans):
            self.spans = [replace(span, inline=False) for span in self.spans if span.fence]
        if newline or self._at_line_start:
            self._at_line_start = bool(_QUOTE_OR_LIST_MARKS.fullmatch(line))

    def see_run(self, run: MarkRun) -> CodeSpan | None:
        """Open a span, or return the one that closes here."""
        at_line_start, self._at_line_start = self._at_line_start, False
        if closed := self.closed_by(run):
            del self.spans[self.spans.index(closed) :]
            return closed
        inline = run.marks[0] == "`"
        if inline:  # The line that opens a fence holds no further backticks.
            self.spans = [
                replace(s, fence=False) if s.inline and s.fence else s for s in self.spans
            ]
        fence = (
            len(run.marks) >= _SHORTEST_FENCE
            and (at_line_start or run.names_language)
            and not run.underlines
            # Whatever closed it would close that outer fence first.
            and not any(span.fence and run.marks.startswith(span.marks) for span in self.spans)
        )
        if (inline or fence) and len(self.spans) < _MAX_OPEN:
            self.spans.append(CodeSpan(run.marks, run.start, inline, fence))
        return None

    def closed_by(self, run: MarkRun) -> CodeSpan | None:
        return next((span for span in self.spans if span.ends_at(run)), None)


def read_marks(source: Source, markers: tuple[str, ...]) -> Reading[MarkRun | None]:
    """Consume a run of marks, if one stands here. Any of `markers` right after it ends its line."""
    start = source.tell()
    if not (mark := (yield from source.sees(*CODE_MARKS))):
        return None
    marks = yield from source.run(_RUN[mark[0]])
    if len(marks) < _SHORTEST_FENCE:
        return MarkRun(marks, start)
    underlines = (yield from source.peek()) == "^"
    ends_line = bool((yield from source.sees(*markers))) or (yield from _line_ends(source))
    source.seek(start + len(marks))
    language = "" if ends_line else (yield from source.run(_LANGUAGE))
    # Models also open a fence in mid-line, as in "Like this: ```xml" and a newline.
    names_language = language[:1].isalpha() and (yield from _line_ends(source))
    source.seek(start + len(marks))
    return MarkRun(marks, start, ends_line, names_language, underlines)


def _line_ends(source: Source) -> Reading[bool]:
    yield from source.run(_BLANKS)
    return (yield from source.peek()) in ("\n", "")
