"""Hold a format to what a template writes for turns that nothing was learnt from."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from toolwire.models.detection.learning.prose import ProseMarkup, ends_inside
from toolwire.models.detection.learning.stage import Place, Stage, said, tool
from toolwire.models.detection.learning.turns import Turns
from toolwire.models.prompt import reasoning
from toolwire.models.request.conversation import Json, Message, PastCall
from toolwire.parsers import CallStart, Event, Format, Parser, Reply, fold, parse
from toolwire.parsers.formats.patterns import Markup
from toolwire.parsers.formats.spec import Dialect
from toolwire.parsers.grammar import Demands, structural_tag

_STRING, _INTEGER = {"type": "string"}, {"type": "integer"}
_RANGE = {"type": "object", "properties": {"from": _INTEGER, "unit": _STRING}}
_PROPERTIES: dict[str, Json] = {
    "path": _STRING,
    "code": _STRING,
    "line": _INTEGER,
    "ratio": {"type": "number"},
    "exact": {"type": "boolean"},
    "tags": {"type": "array", "items": _STRING},
    "range": _RANGE,
    "ranges": {"type": "array", "items": _RANGE},
}
_TOOLS = [tool("files.read", _PROPERTIES), tool("files.read-all", _PROPERTIES), tool("ping", {})]
_DEFINITIONS = [one.definition() for one in _TOOLS]
SAMPLE_CALL = PastCall("files.read", {"line": 12, "path": "docs/a b.txt"}, "firstId01")
_READ_ALL = PastCall("files.read-all", {"path": "notes.md"}, "otherId02")
_PING = PastCall("ping", {}, "thirdId03")
_NESTED = {
    "exact": False,
    "range": {"from": 3, "unit": "rows"},
    "ranges": [{"from": 1, "unit": "a"}, {"from": 2, "unit": "b"}],
    "ratio": -0.5,
    "tags": ["red", "green"],
}
_VALUES: dict[str, Json] = {
    "nested and typed values": _NESTED,
    "strings that look like numbers, or are not ASCII": {"code": "007", "path": "né/雪"},
}
_TEXT, _THOUGHT = "Here it is, in two parts.", "The user wants a file."
_ANSWER = """See [the notes](a.md) and <div><p>this</p></div>:

## Example
- size: 2
```python
print(end="")
```
```json
{"name": "Ada", "arguments": {}}
```"""
_AWKWARD = "a string with quotes and markup"


@dataclass(frozen=True)
class Sample:
    about: str
    stage: Stage
    message: Message
    """As much of it as the template shows."""
    turn: str
    place: Place


@dataclass(frozen=True)
class Verdict:
    faults: tuple[str, ...] = ()
    caveats: tuple[str, ...] = ()
    """What fails only because the template itself does not keep it."""


class Proof:
    def __init__(self, turns: Turns, prose: ProseMarkup) -> None:
        self._turns, self._prose = turns, prose

    def reads_a_call(self, format: Format) -> bool:
        """A quick test that few formats pass. It asks only for the name."""
        if not self.first_call:
            return False
        events = _events(format, self.first_call)
        return any(type(e) is CallStart and e.name == SAMPLE_CALL.name for e in events)

    @cached_property
    def first_call(self) -> Sample | None:
        return next((sample for sample in self.samples if sample.message.calls), None)

    def verdict(self, format: Format, calls: bool = True) -> Verdict:
        faults: dict[str, str] = {}
        caveats: dict[str, str] = {}
        for sample in self.samples:
            if sample.about in faults or (sample.message.calls and not calls):
                continue
            if difference := _difference(_read(format, sample), sample.message):
                if _is_unescaped(sample):
                    caveats[sample.about] = f"the template does not keep {sample.about} intact"
                else:
                    faults[sample.about] = f"for {sample.about}, {difference}"
        if calls and not any(map(self._is_spelt, format.dialects)):
            faults[""] = "it writes markers that the template does not"
        return Verdict(tuple(faults.values()), tuple(caveats.values()))

    def weaknesses(self, format: Format) -> Iterator[str]:
        """What tests have ruled out for the built-in formats."""
        for sample in {sample.about: sample for sample in self.samples}.values():
            if _read(format, sample, by_character=True) != _read(format, sample):
                yield f"{sample.about} is read otherwise when it is streamed"
        turn = self.first_call.turn if self.first_call else ""
        path = SAMPLE_CALL.arguments["path"]
        for end in range(turn.find(path) + len(path)):
            if parse(turn[:end], format, _DEFINITIONS, cut=True).calls:
                yield f"a call that is cut short counts as whole: {turn[:end]!r}"
                break
        if calls := parse(_ANSWER, format, _DEFINITIONS).calls:
            yield f"part of an ordinary answer is taken for a call: {calls[0].raw!r}"
        for marker in format.call_openers:
            if parse(f"I write {marker} to call a tool.", format, _DEFINITIONS).calls:
                yield f"prose that mentions {marker} is taken for a call"
        schemas = {one.name: one.parameters or {} for one in _TOOLS}
        try:
            for must_call in False, True:
                structural_tag(format, Demands(schemas, must_call))
        except (ValueError, LookupError, StopIteration) as error:
            yield f"it gives no grammar: {error!r}"

    @cached_property
    def samples(self) -> list[Sample]:
        samples: dict[tuple[str, str], Sample] = {}
        for stage in self._turns.stages:
            for about, message, places in self._probes(stage):
                for place in places:
                    turn = self._turns.turn(message, stage, place, _TOOLS)
                    if shown := self._shown(message, turn):
                        sample = Sample(about, stage, shown, turn, place)
                        samples.setdefault((stage.prefill, turn.strip()), sample)
        return list(samples.values())

    def _probes(self, stage: Stage) -> Iterator[tuple[str, Message, Sequence[Place]]]:
        both: Sequence[Place] = ("last", "earlier")
        if stage.shows_calls:
            yield "a call", said(calls=[SAMPLE_CALL]), both
            yield "text beside a call", said(_TEXT, calls=[SAMPLE_CALL]), both
        if stage.shows_calls and stage is self._turns.main:
            is_shown = SAMPLE_CALL.name in self._turns.turn(said(calls=[SAMPLE_CALL]), tools=_TOOLS)
            one = both[:1] if is_shown else both[1:]
            turn = self._turns.turn(said(calls=[SAMPLE_CALL]), None, one[0], _TOOLS)
            marker = "".join(self._turns.markers.all_in(turn.partition(SAMPLE_CALL.name)[0])[-1:])
            awkward = f"if a < b && c:\n\tsay(\"it's\", '\\d') # {marker} too"
            yield "a call without arguments", said(calls=[_PING]), one
            for about, arguments in (_VALUES | {_AWKWARD: {"code": awkward, "line": 1}}).items():
                yield about, said(calls=[replace(SAMPLE_CALL, arguments=arguments)]), one
            if self._turns.shows_several:
                several = [_READ_ALL, _PING, SAMPLE_CALL][: 2 + self._turns.shows_three()]
                yield "several calls", said(calls=several), one
        yield "text", said(_TEXT), both
        if stage.shows_reasoning:
            yield "reasoning before text", said(_TEXT, _THOUGHT), both
            if stage.shows_calls:
                yield "reasoning before a call", said("", _THOUGHT, [SAMPLE_CALL]), both[:1]

    def _shown(self, message: Message, turn: str) -> Message | None:
        """What a reader should find. Nothing if the turn cannot show whether a format is right."""
        text, thought = (s if s in turn else "" for s in (message.content, message.reasoning))
        if not all(call.name in turn for call in message.calls) or not (message.calls or text):
            return None
        if text and ends_inside(turn.partition(text)[0], self._prose.reasoning):
            return None  # The template passes this text off as reasoning.
        return said(text, thought, message.calls)

    def _is_spelt(self, dialect: Dialect) -> bool:
        """A parser forgives a missing marker, but a grammar would force it on the model."""
        parts = (*dialect.start, *dialect.head, *dialect.tail, *dialect.end)
        markup = (part for part in parts if isinstance(part, Markup))
        spelt = (any(s in self._written for s in part.spellings) for part in markup)
        return not dialect.read_only and all(spelt)

    @cached_property
    def _written(self) -> str:
        calling = (sample for sample in self.samples if sample.message.calls)
        return "".join(s.stage.header + s.turn for s in calling) + " ".join(self._turns.stops)


def _is_unescaped(sample: Sample) -> bool:
    """Some templates put any string between quotes as it is, which no model would do."""
    return sample.about == _AWKWARD and sample.message.calls[0].arguments["code"] in sample.turn


def _read(format: Format, sample: Sample, by_character: bool = False) -> Reply:
    return fold(_events(format, sample, by_character))


def _events(format: Format, sample: Sample, by_character: bool = False) -> list[Event]:
    """Parse a turn as the server would, if the model wrote it after the template's prompt."""
    stage, output = sample.stage, sample.turn
    opening = reasoning.opening(format, stage.prompt)
    is_open = reasoning.is_open(format, opening)
    agreed, at = stage.markers.align(stage.prefill, output)
    if agreed == len(stage.prefill):
        output = output[at:]
    else:  # A past turn that lacks what the prompt writes.
        is_open |= reasoning.is_open(format, reasoning.opening(format, stage.header))
        is_open &= bool(sample.message.reasoning)
    parser = Parser(format, _DEFINITIONS, is_open)
    pieces = output if by_character else [output]
    return [event for piece in pieces for event in parser.feed(piece)] + parser.finish()


def _difference(reply: Reply, message: Message) -> str:
    found = [(call.name, json.loads(call.arguments)) for call in reply.calls]
    for part, read, written in (
        ("calls", found, [(call.name, call.arguments) for call in message.calls]),
        ("text", reply.content or "", message.content),
        ("reasoning", reply.reasoning or "", message.reasoning),
    ):
        if json.dumps(read, sort_keys=True) != json.dumps(written, sort_keys=True):
            return f"it reads the {part} as {read!r:.120}, not {written!r:.120}"
    return ""
