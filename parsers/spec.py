"""A tool language as data. The parser, the writer and the grammar all derive from it."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from toolwire.parsers.patterns import Gap, Markup, Pattern, join, opener, solid

Values = Literal["json", "tags", "python", "gemma"]

_TOKEN = re.compile(r"<[^<>]+>|\[[^\[\]]+\]")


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

    @property
    def has_second_marker(self) -> bool:
        return bool(opener(solid(self.lead)[1:]))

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


@dataclass(frozen=True)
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
    aliases: tuple[tuple[str, ...], ...] = ()
    """Already part of the dialects' markers, and kept to write the format out."""

    def __hash__(self) -> int:
        return hash(self.name)  # Caches look a format up for each request.

    @cached_property
    def call_openers(self) -> tuple[str, ...]:
        """What a call begins with in the midst of text."""
        return tuple(dict.fromkeys(s for d in self.dialects if not d.at_start for s in d.openers))

    @cached_property
    def prose_markers(self) -> tuple[str, ...]:
        """What may interrupt text."""
        patterns = [*self.ignore, *(side for b in self.reasoning for side in (b.open, b.close))]
        patterns += [self.answer.close] if self.answer else []
        return tuple(dict.fromkeys([*self.call_openers, *(s for p in patterns for s in opener(p))]))

    @cached_property
    def markers(self) -> frozenset[str]:
        """The format's own markup and the tokens in it, but no bare punctuation or word."""
        blocks = [*self.reasoning, *filter(None, [self.answer])]
        patterns = [*self.ignore, *(side for block in blocks for side in (block.open, block.close))]
        for dialect in self.dialects:
            patterns += [dialect.start, dialect.head, dialect.tail, dialect.separator, dialect.end]
            patterns += [(*form.head, form.closer) for form in dialect.parameters]
        texts = {
            s for p in patterns for part in p if isinstance(part, Markup) for s in part.spellings
        }
        texts |= {token for text in texts for token in _TOKEN.findall(text)}
        telling = {text for text in texts if not text.isalnum() and any(map(str.isalpha, text))}
        quotes = {dialect.quote for dialect in self.dialects if dialect.values == "gemma"}
        return frozenset({*telling, *quotes, *self.prose_markers, *self.stops})

    def preferring(self, dialect: Dialect) -> "Format":
        others = (other for other in self.dialects if other != dialect)
        return replace(self, dialects=(dialect, *others))
