"""The patterns in a format, such as `<call name="{name}">{arguments}</call>`, taken apart."""

import itertools
import re
import sys
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from toolwire.parsers.source import SPACE, Mismatch, Reading, Source, marker_finder

NAME = re.compile(r"[\w.-]*")
DIGITS = re.compile(r"[0-9]*")
WORD_SLOTS = {"name": NAME, "id": NAME, "string": NAME, "type": NAME}
WORD_SLOTS |= {"index": DIGITS, "number": DIGITS}
MAX_LABEL = 512
"""The longest message header or key, in characters. A key in a tag counts from its first `<`."""

_BRACE = "{brace}"
_SLOT = re.compile(r"\{(?!brace\})[a-z_]+\}")
# Spaces within a line of markup, as in `<invoke name=`, are part of it. Other whitespace may vary.
_PIECES = re.compile(rf"({_SLOT.pattern}|\s*\n\s*|(?<=\}})\s+|\s+(?={_SLOT.pattern})|^\s+|\s+$)")


@dataclass(frozen=True, slots=True)
class Markup:
    written: str
    spellings: tuple[str, ...]
    """All that are read, the longest first."""

    @property
    def is_tag(self) -> bool:
        return "<" in self.written and self.written.endswith(">")


@dataclass(frozen=True, slots=True)
class Gap:
    """Whitespace: written one way and read in any amount."""

    written: str = ""
    required: bool = False


@dataclass(frozen=True, slots=True)
class Slot:
    name: str


Part = Markup | Gap | Slot
Pattern = tuple[Part, ...]


def compile_pattern(text: str, slots: Collection[str], aliases: Sequence[Sequence[str]]) -> Pattern:
    parts: list[Part] = []
    for piece in filter(None, _PIECES.split(text)):
        if piece.isspace() or piece == "{gap}":
            parts.append(Gap(piece if piece.isspace() else ""))
        elif not _SLOT.fullmatch(piece):
            marker = piece.replace(_BRACE, "{")
            parts.append(Markup(marker, _spellings(marker, aliases)))
        elif piece[1:-1] in slots:
            parts.append(Slot(piece[1:-1]))
        else:
            known = ", ".join(f"{{{slot}}}" for slot in (*slots, "gap"))
            raise ValueError(f"{piece} cannot be used here; choose from {known}")
    for at in range(1, len(parts) - 1):
        before, gap, after = parts[at - 1 : at + 2]
        if isinstance(gap, Gap) and gap.written and _is_word(before, -1) and _is_word(after, 0):
            parts[at] = Gap(gap.written, required=True)
    return join(parts)


def escaped(markup: str) -> str:
    """Markup as it stands in a pattern, where a word in braces would be a slot."""
    return re.sub(r"\{(?=[a-z_]+\})", _BRACE, markup)


def spell_pattern(pattern: Pattern) -> str:
    """The text that compiles to this pattern."""
    pieces = []
    for before, part, after in zip((None, *pattern), pattern, (*pattern[1:], None), strict=False):
        if isinstance(part, Slot):
            pieces.append(f"{{{part.name}}}")
        elif isinstance(part, Markup):
            pieces.append("{gap}" * isinstance(before, Markup) + escaped(part.written))
        else:
            in_markup = isinstance(before, Markup) and isinstance(after, Markup)
            in_words = bool(before and after and _is_word(before, -1) and _is_word(after, 0))
            is_lost = not part.written or (in_markup and "\n" not in part.written)
            pieces.append("{gap}" * (is_lost or in_words != part.required) + part.written)
    return "".join(pieces)


def join(*patterns: Sequence[Part]) -> Pattern:
    """One pattern after the other, with neighbouring gaps made one."""
    parts: list[Part] = []
    for part in itertools.chain(*patterns):
        if isinstance(part, Gap) and parts and isinstance(last := parts[-1], Gap):
            parts[-1] = Gap(last.written + part.written, last.required or part.required)
        else:
            parts.append(part)
    return tuple(parts)


def bind(pattern: Pattern, slot: str, text: str) -> Pattern:
    """The pattern with this text in a slot, as one marker with those beside it."""
    parts: list[Part] = []
    for given in pattern:
        part = Markup(text, (text,)) if given == Slot(slot) else given
        if isinstance(part, Markup) and parts and isinstance(last := parts[-1], Markup):
            spellings = tuple(a + b for a in last.spellings for b in part.spellings)
            parts[-1] = Markup(last.written + part.written, spellings)
        else:
            parts.append(part)
    return tuple(parts)


def split(pattern: Pattern, slot: str) -> tuple[Pattern, Pattern]:
    if pattern.count(Slot(slot)) != 1:
        raise ValueError(f"needs {{{slot}}} exactly once")
    at = pattern.index(Slot(slot))
    return pattern[:at], pattern[at + 1 :]


def solid(pattern: Pattern) -> Pattern:
    return tuple([part for part in pattern if not isinstance(part, Gap)])


def stripped(pattern: Pattern) -> Pattern:
    """Without the whitespace at its ends."""
    places = [at for at, part in enumerate(pattern) if not isinstance(part, Gap)]
    return pattern[places[0] : places[-1] + 1] if places else ()


def opener(pattern: Pattern) -> tuple[str, ...]:
    """The spellings of the markup that a pattern starts with, if it starts with any."""
    for part in pattern:
        if not isinstance(part, Gap):
            return part.spellings if isinstance(part, Markup) else ()
    return ()


def write_pattern(pattern: Pattern, slots: Mapping[str, str] | None = None) -> str:
    slots = slots or {}
    return "".join(slots.get(p.name, "") if isinstance(p, Slot) else p.written for p in pattern)


def read_pattern(
    source: Source, pattern: Pattern, names: Collection[str] = (), doubled: bool = False
) -> Reading[dict[str, str]]:
    """Consume a pattern and return what stood in its slots.

    `names` are the declared ones. With `doubled`, each tag may stand twice.
    """
    slots: dict[str, str] = {}
    for at, part in enumerate(pattern):
        if isinstance(part, Markup):
            yield from source.expect(*part.spellings)
            if doubled and part.is_tag:
                yield from try_pattern(source, (Gap(), part))
        elif isinstance(part, Gap):
            if not (yield from source.run(SPACE)) and part.required:
                raise Mismatch("whitespace")
        elif part.name == "name":
            name = yield from _read_name(source, names)
            if slots.setdefault("name", name) != name:
                raise Mismatch(f"the name {slots['name']!r} again", len(name))
        elif part.name in WORD_SLOTS:
            slots[part.name] = yield from source.run(WORD_SLOTS[part.name])
            if not slots[part.name]:
                raise Mismatch(f"the {part.name}")
        else:
            rest = pattern[at + 1 :]
            ends = (*opener(rest), *opener(solid(rest)[-1:]))
            ends += source.message_ends if part.name == "header" else ()
            is_in_tag = part.name == "key" and any("<" in s for s in opener(pattern))
            label = yield from _read_label(source, ends, is_in_tag)
            slots[part.name] = label.rstrip(" \t") if rest[:1] != solid(rest)[:1] else label
    return slots


def try_pattern(
    source: Source, pattern: Pattern, names: Collection[str] = ()
) -> Reading[dict[str, str] | None]:
    """Like `read_pattern`, but consume nothing if it does not match."""
    start = source.tell()
    try:
        return (yield from read_pattern(source, pattern, names))
    except Mismatch:
        source.undo(start)
        return None


def _read_name(source: Source, declared: Collection[str]) -> Reading[str]:
    """A word, or the longest declared name that goes on from it with a slash or a space."""
    start = source.tell()
    word = yield from source.run(NAME)
    if (following := (yield from source.peek())) in ("/", " "):
        longer = [name for name in declared if name.startswith(word + following)]
        for name in sorted(longer, key=len, reverse=True):
            if (yield from source.accept(name[len(word) :])) and not (yield from source.run(NAME)):
                return name
            source.undo(start + len(word))
    if not word:
        raise Mismatch("a tool's name")
    return word


def _read_label(source: Source, ends: tuple[str, ...], is_in_tag: bool) -> Reading[str]:
    """Free text on one line, up to one of the markers that may follow it.

    No grammar bounds a key, and up to the next tag no text is read twice, so that part is free.
    """
    pieces, finder = list[str](), marker_finder("\n", "<", *ends)
    room = sys.maxsize if is_in_tag else MAX_LABEL
    while True:
        pieces.append(source.until(finder, room + 1))
        if (room := room - len(pieces[-1])) < 0:
            break
        if (yield from source.sees(*ends)) is not None:
            return "".join(pieces)
        pieces.append((yield from source.take(1)))
        room = (min(room, MAX_LABEL) if pieces[-1] == "<" else room) - 1
        if room < 0 or pieces[-1] == "\n":
            break
    raise Mismatch(ends)


def _is_word(part: Part, edge: int) -> bool:
    if isinstance(part, Slot):
        return part.name in WORD_SLOTS
    return isinstance(part, Markup) and bool(NAME.fullmatch(part.written[edge]))


def _spellings(written: str, aliases: Sequence[Sequence[str]]) -> tuple[str, ...]:
    spellings = {written}
    for group in aliases:
        members = sorted(filter(None, group), key=len, reverse=True)
        finder = re.compile("|".join(map(re.escape, members)))
        spellings = {other.join(finder.split(one)) for one in spellings for other in group}
    return tuple(sorted(spellings, key=lambda spelling: (-len(spelling), spelling)))
