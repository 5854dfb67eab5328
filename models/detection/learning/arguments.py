"""Learn how a template writes a call's arguments."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from toolwire.models.detection.learning.stage import (
    ARGUMENTS,
    IDS,
    KEYS,
    NAMES,
    VALUES,
    said,
    tool,
)
from toolwire.models.detection.learning.turns import Turns
from toolwire.models.request.conversation import PastCall
from toolwire.parsers.formats.patterns import escaped
from toolwire.parsers.schema.walk import type_of

_KEY, _VALUE = "\ue010", "\ue011"
_NUMBERS = (7341, 9582)
_MEMBER = "Kiln moth"
_OWNERS = ("later", "earlier", "neither")
_K, _L = KEYS
_V, _W = VALUES
_LITERALS = {
    "json": rf'\{{\s*"{_K}"\s*:\s*"{_V}"\s*,\s*"{_L}"\s*:\s*"{_W}"\s*\}}'
    rf"|{re.escape(json.dumps(json.dumps(ARGUMENTS)))}",
    # A template that forgets the quotes or the comma still means a Python call.
    "python": rf"""\(\s*{_K}\s*=\s*(['"]?){_V}\1\s*,?\s*{_L}\s*=\s*\1{_W}\1\s*,?\s*\)""",
    "gemma": rf"""\{{\s*{_K}:\s*(?P<quote>\S{{2,}}){_V}\1,\s*{_L}:\s*\1{_W}\1\s*\}}""",
}


@dataclass(frozen=True)
class Notation:
    written: str
    """The sample arguments, as the template writes them."""
    keys: dict[str, Any]
    """As in a format file."""


@dataclass(frozen=True)
class _ArgumentMarkup:
    """One argument is `head`, its value and `closer`."""

    head: str
    closer: str
    separator: str

    @property
    def pattern(self) -> str:
        return f"{escaped(self.head)}{{value}}{escaped(self.closer)}".replace(_KEY, "{key}")

    def write(self, key: str, value: str) -> str:
        return f"{self.head}{value}{self.closer}".replace(_KEY, key)


def notations(turns: Turns, turn: str) -> Iterator[Notation]:
    """The ways to read the arguments in the sample call's turn, the likeliest first."""
    for values, pattern in _LITERALS.items():
        if found := re.search(pattern, turn):
            if re.search(r",\s*\)\Z", found[0]):  # Python's grammar has no trailing comma.
                yield from _tagged(turns)
            keys: dict[str, Any] = {"values": values, **found.groupdict()}
            if values == "gemma" and f"{keys['quote']}{_NUMBERS[0]}" in _turn(turns, *_NUMBERS):
                keys["quotes_all"] = True
            yield Notation(found[0], keys)
            return
    yield from _tagged(turns)


def _tagged(turns: Turns) -> Iterator[Notation]:
    for tags, owner in {_tags(turns, VALUES, owner): owner for owner in _OWNERS}.items():
        if tags:
            written = tags.separator.join(map(tags.write, KEYS, VALUES))
            keys = {"values": "tags", **_typed(turns, tags, owner)}
            if tags.separator:
                keys["parameter_separator"] = tags.separator
            yield Notation(written, keys)


def _turn(turns: Turns, *values: object) -> str:
    arguments = dict(zip(KEYS, values, strict=False))
    types = {key: {"type": type_of(value)} for key, value in arguments.items()}
    message = said(calls=[PastCall(NAMES[0], arguments, IDS[0])])
    both = (turns.turn(message, None, p, [tool(NAMES[0], types)]) for p in ("last", "earlier"))
    return next((turn for turn in both if KEYS[0] in turn), "")


def _tags(turns: Turns, values: tuple[object, object], owner: str) -> _ArgumentMarkup | None:
    """Two arguments show what repeats. `owner` says whose the markup between them is."""
    markers, text = turns.markers, _turn(turns, *values)
    for key, value in zip(KEYS, values, strict=True):
        text = text.replace(key, _KEY).replace(str(value), _VALUE)
    if text.count(_VALUE) != 2:
        return None
    before, between, after = text.split(_VALUE)
    head = markers.shared_end(before, between)
    # In `name="f" a="1" b="2"`, the quote before `a` only looks like a part of it.
    if (owner == "earlier") != head.startswith(('"', "'")):
        head = markers.shared_end(before, between[len(markers.shared_start(between, after)) :])
    head = head.lstrip("|,;& " if owner == "neither" else "").lstrip()
    indent = re.fullmatch(r'[",;]*\n([ \t]+)', between.removesuffix(head))
    if indent and before.endswith(f"\n{indent[1]}{head}"):
        head = indent[1] + head  # Or a call without arguments would have it too.
    between = between.removesuffix(head)
    closer = markers.shared_start(between, after)
    return _ArgumentMarkup(head, closer, between[len(closer) :]) if _KEY in head else None


def _typed(turns: Turns, text: _ArgumentMarkup, owner: str) -> dict[str, Any]:
    """How other values differ from plain strings."""
    keys: dict[str, Any] = {"parameter": [text.pattern]}
    number = _tags(turns, _NUMBERS, owner) or text
    if text.pattern == number.pattern.replace("{value}", '"{value}"'):
        keys = {"parameter": [number.pattern], "strings": "json"}
    elif number.pattern != text.pattern:
        keys = _with_stated_type(turns, text.pattern, number.pattern)
    awkward = _turn(turns, f"{_MEMBER} <&>\n.")
    if "<![CDATA[" in awkward:
        keys["strings"] = "cdata"
    elif "&lt;" in awkward:
        keys["strings"] = "entities"
    listed = _turn(turns, [_MEMBER])
    item = re.escape(text.head.rstrip()).replace(_KEY, r"([\w.:-]+)")
    if f"['{_MEMBER}']" in listed:
        keys["python_values"] = True
    elif (found := re.search(rf"{item}\s*{_MEMBER}", listed)) and found[1] != KEYS[0]:
        keys["item_key"] = found[1]
    return keys


def _with_stated_type(turns: Turns, text: str, number: str) -> dict[str, Any]:
    """The tags of a string and of a number differ. If that is by one word, it names the type."""
    mine, theirs = (re.split(r"(\w+)", pattern) for pattern in (text, number))
    differing = [at for at, pair in enumerate(zip(mine, theirs, strict=False)) if len({*pair}) > 1]
    if len(mine) != len(theirs) or len(differing) != 1:
        return {"parameter": [text, number]}
    at = differing[0]
    before, after = "".join(mine[:at]), "".join(mine[at + 1 :])
    if (mine[at], theirs[at]) == ("true", "false"):
        return {"parameter": [f"{before}{{string}}{after}"]}
    sides = (side.replace("{key}", KEYS[0]) for side in (before, after.partition("{value}")[0]))
    finder = re.compile(r"(\w+)".join(map(re.escape, sides)))
    names = {"string": mine[at], "integer": theirs[at]}
    for value in 0.5, True, None, [_MEMBER], {"a": _MEMBER}:
        if found := finder.search(_turn(turns, value)):
            names[type_of(value)] = found[1]
    return {"parameter": [f"{before}{{type}}{after}"], "type_names": names}
