"""A tool language as data. The parser, the writer and the grammar all derive from it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from toolwire.parsers.patterns import Gap, Markup, Pattern, join, opener, solid

Values = Literal["json", "tags", "python", "gemma"]


@dataclass(frozen=True)
class Parameter:
    """One tagged argument: `head`, framing, the value, framing, `closer`, `spacing`."""

    head: Pattern
    before: str
    after: str
    closer: Markup
    spacing: str


@dataclass(frozen=True)
class Dialect:
    """One spelling of a run of calls: `start`, calls with `separator` between them, `end`.

    A call is `head`, its arguments, `tail`. If `in_object`, a JSON object holds name and arguments.
    """

    start: Pattern
    head: Pattern
    tail: Pattern
    separator: Pattern
    end: Pattern
    values: Values
    in_object: bool
    parameters: tuple[Parameter, ...]
    arguments_key: str
    quote: str
    python_values: bool
    escaped_keys: bool
    at_start: bool
    declared_only: bool
    read_only: bool

    @cached_property
    def lead(self) -> Pattern:
        """All that stands before the first call's arguments."""
        lead = join(self.start, self.head)
        return lead[1:] if lead and isinstance(lead[0], Gap) else lead

    @cached_property
    def openers(self) -> tuple[str, ...]:
        return opener(self.lead)

    def without_opener(self) -> "Dialect":
        """What is left when a model forgets the outermost opener."""
        if self.start:
            return replace(self, start=(), declared_only=True)
        rest = self.head[self.head.index(solid(self.head)[1]) :]
        return replace(self, head=rest, declared_only=True)


@dataclass(frozen=True)
class Enclosure:
    """Markup around plain text."""

    open: Pattern
    close: Pattern


@dataclass(frozen=True, eq=False)
class Format:
    name: str
    models: str
    dialects: tuple[Dialect, ...]
    """All are read. The first is written."""
    reasoning: tuple[Enclosure, ...]
    reasoning_anywhere: bool
    answer: Enclosure | None
    ignore: tuple[Pattern, ...]
    result: str
    instructions: str
    call_id: str | None
    stops: tuple[str, ...]
    detect: tuple[tuple[str, ...], ...]
    priority: int
    tool_parsers: tuple[str, ...]
    reasoning_parsers: tuple[str, ...]

    def preferring(self, dialect: Dialect) -> "Format":
        others = (other for other in self.dialects if other != dialect)
        return replace(self, dialects=(dialect, *others))
