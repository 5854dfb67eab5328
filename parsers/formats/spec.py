"""A tool language as data. The parser, the writer and the grammar all derive from it."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from toolwire.parsers.formats.envelope import Envelope
from toolwire.parsers.formats.patterns import (
    Gap,
    Markup,
    Pattern,
    Slot,
    bind,
    join,
    opener,
    solid,
    write_pattern,
)

Values = Literal["json", "tags", "python", "gemma"]
Strings = Literal["raw", "entities", "cdata", "json"]

SHORTEST_TAG = 5
"""Shorter markup, such as `">`, is mere punctuation."""
_TOKEN = re.compile(r"<[^<>]+>|\[[^\[\]]+\]")


@dataclass(frozen=True)
class Parameter:
    """One tagged argument: `head`, framing, the value, framing, `closer`, `spacing`."""

    head: Pattern
    before: str
    after: str
    closer: Markup
    """It may hold `{key}`. It has no spellings if the value just runs up to what follows."""
    spacing: str

    def closers(self, key: str) -> tuple[str, ...]:
        return tuple(spelling.replace("{key}", key) for spelling in self.closer.spellings)

    @cached_property
    def closer_start(self) -> str:
        return self.closer.written.partition("{key}")[0]

    @cached_property
    def repeats_key(self) -> bool:
        return "{key}" in self.closer.written

    @cached_property
    def any_closer(self) -> tuple[str, ...]:
        """How every key's closer begins, if that is too distinct to stand in a value."""
        is_telling = self.repeats_key and len(self.closer_start) >= SHORTEST_TAG
        return (self.closer_start,) if is_telling else ()

    @cached_property
    def unindented(self) -> Pattern:
        return self.head[1:] if isinstance(self.head[0], Gap) else self.head

    @cached_property
    def has_telling_opener(self) -> bool:
        """Whether its opener alone shows that an argument follows a value."""
        openers = opener(self.head)
        return bool(openers) and (bool(self.closer.spellings) or len(openers[-1]) >= SHORTEST_TAG)

    def is_closer(self, key: str) -> bool:
        """`</room>` also reads as the opener of the key `/room`."""
        starts = opener(self.head) if self.repeats_key else ()
        return any(
            s != self.closer_start and (s + key).startswith(self.closer_start) for s in starts
        )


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
    envelope: Envelope
    parameter_separator: str
    strings: Strings
    item_key: str
    type_names: tuple[tuple[str, str], ...]
    quote: str
    quotes_all: bool
    python_values: bool
    escaped_keys: bool
    at_start: bool
    declared_only: bool
    read_only: bool
    opener_in_prompt: bool

    def __hash__(self) -> int:
        return hash(self.openers)  # Caches look a dialect up for each call.

    @cached_property
    def lead(self) -> Pattern:
        """All that stands before the first call's arguments."""
        lead = join(self.start, self.head)
        if self.opener_in_prompt:
            lead = lead[lead.index(solid(lead)[0]) + 1 :]
        return lead[1:] if lead and isinstance(lead[0], Gap) else lead

    @cached_property
    def openers(self) -> tuple[str, ...]:
        return opener(self.lead)

    @cached_property
    def name_is_last(self) -> bool:
        return not self.in_object and Slot("name") not in self.head

    @cached_property
    def after_name(self) -> Pattern:
        """What stands between the first copy of the name and the arguments."""
        return self.head[self.head.index(Slot("name")) + 1 :]

    @cached_property
    def call_ends(self) -> tuple[str, ...]:
        """What follows tagged arguments: the call's closer, or else the next call or their end."""
        if self.tail:
            return opener(self.tail)
        return (*(opener(self.separator) or opener(self.head)), *opener(self.end))

    @cached_property
    def has_bare_arguments(self) -> bool:
        """Whether tagged arguments lack an opener or a closer, so that whitespace has meaning."""
        return any(not (opener(one.head) and one.closer.spellings) for one in self.parameters[:1])

    @cached_property
    def may_lack_closer(self) -> bool:
        """Whether the markup after a value is telling enough to end it without its own closer."""
        return bool(self.tail and not self.parameter_separator.strip()) and any(
            one.has_telling_opener and one.closer.spellings for one in self.parameters[:1]
        )

    @property
    def is_closed(self) -> bool:
        """Tagged arguments that no marker closes take any text after them for part of a value."""
        return self.values != "tags" or bool(self.tail or self.end)

    def type_word(self, json_type: str) -> str:
        return dict(self.type_names).get(json_type, json_type)

    def between_values(self, form: Parameter) -> str:
        """What parts a value that has no closer from the next argument."""
        indent = form.head[0].written if isinstance(form.head[0], Gap) else ""
        return form.after + self.parameter_separator + indent

    def named(self, name: str) -> "Dialect":
        """With this name in the closer, if the closer repeats it."""
        repeats = Slot("name") in self.tail
        return replace(self, tail=bind(self.tail, "name", name)) if repeats else self

    def opened_by_prompt(self) -> "Dialect":
        """The first calls of a turn whose prompt ends in their opener."""
        rest = replace(self, opener_in_prompt=True, at_start=True)
        return replace(rest, declared_only=self.declared_only or not rest.openers)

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
    """Markup around plain text. One side may be empty."""

    open: Pattern
    close: Pattern

    @cached_property
    def has_telling_closer(self) -> bool:
        """Bare punctuation, such as a fence, may as well begin an answer."""
        return any(map(str.isalpha, write_pattern(self.close)))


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
    suffixed: bool = False
    aliases: tuple[tuple[str, ...], ...] = ()
    """Already part of the dialects' markers, and kept to write the format out."""

    def __hash__(self) -> int:
        return hash(self.name)  # Caches look a format up for each request.

    @property
    def starts_in_reasoning(self) -> bool:
        """Reasoning that has only a closer is open from the start, unless the prompt closed it."""
        return any(not block.open for block in self.reasoning)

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
    def trailers(self) -> tuple[str, ...]:
        """The markup that may still follow a turn's last call."""
        patterns = [*self.ignore, *([self.answer.close] if self.answer else [])]
        return tuple(s for pattern in patterns if len(pattern) == 1 for s in opener(pattern))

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
        texts = {piece for text in texts for piece in text.split("{key}")}
        texts |= {token for text in texts for token in _TOKEN.findall(text)}
        telling = {text for text in texts if not text.isalnum() and any(map(str.isalpha, text))}
        quotes = {dialect.quote for dialect in self.dialects if dialect.values == "gemma"}
        return frozenset({*telling, *quotes, *self.prose_markers, *self.stops})

    def quoting_all(self) -> "Format":
        """As it is used with a template that puts Gemma's marks around every value."""
        changed = (replace(one, quotes_all=one.values == "gemma") for one in self.dialects)
        return replace(self, dialects=tuple(changed))

    def preferring(self, dialect: Dialect) -> "Format":
        others = (other for other in self.dialects if other != dialect)
        return replace(self, dialects=(dialect, *others))
