"""Learn the markup of calls: what repeats with each, what wraps them all, and what parts them."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from toolwire.models.detection.learning.arguments import Notation, notations
from toolwire.models.detection.learning.markup import Markers
from toolwire.models.detection.learning.prose import ProseLearner
from toolwire.models.detection.learning.stage import CALLS, IDS, NAMES, TEXT, THOUGHT, VALUES, said
from toolwire.models.detection.learning.turns import Turns
from toolwire.parsers.formats.patterns import escaped

# One character for each slot, so that no comparison can cut through it.
_SLOTS = dict(
    zip(
        "\ue000\ue001\ue002\ue003\ue004\ue005\ue006\ue007",
        ["{name}", "{id}", "{index}", "{number}", "{arguments}", "{object}", "{calls}", "{gap}"],
        strict=True,
    )
)
_NAME, _ID, _INDEX, _NUMBER, _ARGUMENTS, _OBJECT, _CALLS, _GAP = _SLOTS
_AS_PATTERN = str.maketrans(_SLOTS)
_AS_JSON = str.maketrans(dict.fromkeys([_INDEX, _NUMBER, _ARGUMENTS], "0"))
_COUNTERS = {"01": _INDEX, "12": _NUMBER}
# Ordinary answers hold code fences and tags too.
_AS_IN_PROSE = re.compile(rf"```(?!\w*(?:tool|call|func|action))\w*\s|<+{_NAME}")


@dataclass(frozen=True)
class _CallMarkup:
    start: str
    head: str
    body: str
    tail: str
    separator: str
    end: str


def call_keys(turns: Turns, prose: ProseLearner) -> Iterator[dict[str, Any]]:
    """The keys of formats that may describe the template's calls, the likeliest first."""
    calls = turns.most_calls
    turn = prose.past_prose(turns.showing(said(calls=calls), *VALUES)).rstrip()
    for notation in notations(turns, turn):
        pieces = _with_counters(_skeleton(turn, notation).split(_ARGUMENTS))
        if len(pieces) != len(calls) + 1:
            continue
        keys = dict(notation.keys)
        if call_id := turns.main.call_id or ("{id}" if _ID in "".join(pieces) else None):
            keys["call_id"] = call_id
        objects = _objects(pieces) if keys["values"] == "json" else None
        if objects:
            around, one = objects
            layout = _layout(turns.markers, around, _OBJECT, prose.closer)
            for placing in _placings(turns, layout):
                yield keys | {"object": one.translate(_AS_PATTERN)} | placing
        layout = _layout(turns.markers, pieces, _ARGUMENTS, prose.closer)
        yield from (keys | placing for placing in _placings(turns, _parted(turns, layout)))


def _skeleton(turn: str, notation: Notation) -> str:
    turn = turn.replace(notation.written, _ARGUMENTS)
    return re.sub("|".join(IDS), _ID, re.sub("|".join(NAMES), _NAME, turn))


def _with_counters(pieces: list[str]) -> list[str]:
    """A digit that goes up by one from the first call to the second counts them."""
    if len(pieces) != 3:
        return [piece.replace(f"{_NAME}:0", f"{_NAME}:{_INDEX}") for piece in pieces]
    before, between, after = map(list, pieces)
    for first, second, step in (before, between, -1), (between, after, 1):
        for distance in range(min(len(first), len(second))):
            at = distance if step > 0 else -1 - distance
            if counter := _COUNTERS.get(first[at] + second[at]):
                first[at] = second[at] = counter
            elif first[at] != second[at]:
                break
    return ["".join(piece) for piece in (before, between, after)]


def _objects(pieces: list[str]) -> tuple[list[str], str] | None:
    """If a JSON object holds name and arguments: what stands around those objects, and one."""
    text = _ARGUMENTS.join(pieces)
    start = pieces[0].rfind("{")
    try:
        end = json.JSONDecoder().raw_decode(text.translate(_AS_JSON), max(start, 0))[1]
    except ValueError:
        return None
    one, around = text[start:end], text.split(text[start:end] or _OBJECT)
    fits = start >= 0 and f'"{_NAME}"' in one and _ARGUMENTS in one and len(around) == len(pieces)
    return (around, one) if fits else None


def _layout(markers: Markers, pieces: list[str], body: str, closer: str) -> _CallMarkup:
    """`pieces` stand around the calls' bodies, and `closer` ends a turn of text too."""
    before, after = pieces[0], pieces[-1]
    if len(pieces) == 2:
        after = after.removesuffix(markers.shared_end(after, closer)).rstrip()
        opened, closed = re.match(r"(?s).*\[\s*(?=\{|\Z|\ue000\Z)", before), after.find("]")
        if opened and closed >= 0:
            start = opened[0]
            return _CallMarkup(
                start, before[len(start) :], body, after[:closed], ", ", after[closed:]
            )
        return _CallMarkup("", before, body, after, "", "")
    head = markers.shared_end(before, pieces[1]).lstrip()
    between = pieces[1].removesuffix(head)
    tail = markers.shared_start(between, after).rstrip()
    end = after[len(tail) :]
    end = end.removesuffix(markers.shared_end(end, closer)).rstrip()
    return _CallMarkup(before.removesuffix(head), head, body, tail, between[len(tail) :], end)


def _parted(turns: Turns, layout: _CallMarkup) -> _CallMarkup:
    """Set apart the markers around the arguments, if a call without any lacks them."""
    empty = turns.showing(said(calls=[replace(CALLS[0], arguments={})]), NAMES[0])
    opener = "".join(turns.markers.all_in(layout.head.rpartition(_NAME)[2])[-1:])
    closer = "".join(turns.markers.all_in(layout.tail)[:1])
    if not empty or opener in empty or closer in empty:
        return layout
    before, _, after = layout.head.rpartition(opener)
    tail = layout.tail.replace(closer, closer + _GAP, 1)
    return replace(layout, head=before + _GAP + opener + after, tail=tail)


def _placings(turns: Turns, layout: _CallMarkup) -> Iterator[dict[str, Any]]:
    """A call with no marker before it could be prose, so it counts in as few places as will do."""
    markers, lead = turns.markers, layout.start + layout.head
    if _AS_IN_PROSE.match(lead) or _begins_prose(turns, lead.partition(_NAME)[0]):
        yield _keys(layout) | {"declared_only": True}
    if markers.begins(lead) and not lead.startswith(f"[{_NAME}"):
        yield _keys(layout)
        return
    held = markers.shared_end(turns.main.header.rstrip(), layout.separator.rstrip()).lstrip()
    if held and not layout.start:
        separator, _, space = layout.separator.rpartition(held)
        whole = replace(layout, head=f"{held}{_GAP}{space}{layout.head}", separator=separator)
        yield _keys(whole) | {"opener_in_prompt": True, "declared_only": True}
    if any(map(str.isalpha, lead)) and not lead.startswith("{"):
        yield _keys(layout)
    at_start = _keys(layout) | {"at_start": True, "declared_only": True}
    yield at_start
    yield at_start | {"dialects": [{"at_start": False}]}


def _begins_prose(turns: Turns, opener: str) -> bool:
    """Whether text or reasoning begins as a call does, with `to=user` in place of `to=NAME`."""
    others = (turns.showing(said(TEXT, thought), TEXT) for thought in ("", THOUGHT))
    return bool(opener.strip()) and any(turn.lstrip().startswith(opener) for turn in others)


def _keys(layout: _CallMarkup) -> dict[str, Any]:
    """A model may space JSON otherwise than a template does."""
    start = re.sub(r"(?<=\S)\[(?=\s*\Z)", f"{_GAP}[", layout.start)
    end = re.sub(r"\A\s*\](?=\S)", rf"\g<0>{_GAP}", layout.end)
    head = re.sub(r'(?:(?<=":)|(?<=",)|(?<=\{)(?="))', _GAP, layout.head)
    keys = {
        "section": start + _CALLS + end,
        "call": head + layout.body + layout.tail,
        "separator": layout.separator,
    }
    return {key: escaped(text).translate(_AS_PATTERN) for key, text in keys.items()}
