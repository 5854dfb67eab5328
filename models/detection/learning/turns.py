"""Find where a turn ends, so that it can be cut down to what a model would write."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from toolwire.models.detection.learning.markup import Markers, are_alike, is_telling
from toolwire.models.detection.learning.stage import (
    CALLS,
    IDS,
    KEYS,
    NAMES,
    TEXT,
    THOUGHT,
    TOOLS,
    VALUES,
    Place,
    Stage,
    said,
)
from toolwire.models.prompt.template import Template
from toolwire.models.prompt.thinking import switched
from toolwire.models.request.conversation import Message, OfferedTool

_WORDS_IN_A_HEADER = 4
_ON, _OFF = switched(True), switched(False)
# Of each row, the first that the template takes and that changes anything.
_POSITIONS: Sequence[Sequence[Mapping[str, Any]]] = (
    [_ON | {"reasoning_effort": "high"}, _ON],
    [_OFF, _OFF | {"reasoning_effort": "none"}],
)


@dataclass(frozen=True)
class KnownTokens:
    """What the tokenizer and the generation settings tell of markers."""

    control: Collection[str] = ()
    stops: Collection[str] = ()


class Turns:
    """A template's turns, under the given options and with thinking switched on and off."""

    def __init__(self, template: Template, options: Mapping[str, Any], tokens: KnownTokens) -> None:
        self.source, self.tokens = template.source, tokens
        used = (token for token in tokens.control if token in template.source)
        self.markers = Markers({*used, *tokens.stops})
        self.main = Stage(template, options, self.markers)
        self.stages = [self.main, *self._other_stages(template, options)]
        self._trailer = self._learn_trailer()
        self._calling = self._after(said(calls=CALLS[:1]), VALUES[1])
        both = self.main.after_header(self.main.showing(said(calls=CALLS), VALUES[1]))
        between = both.split(VALUES[1])[1:-1]
        self.shows_several = bool(between) and not any(s in between[0] for s in tokens.stops)
        self.most_calls = CALLS if self.shows_several else CALLS[:1]
        self._inside = self._inner_markup()
        self.stops = self._learn_stops()
        """The markers that end a turn. None of them stands inside one."""

    def turn(
        self,
        message: Message,
        stage: Stage | None = None,
        place: Place = "last",
        tools: Sequence[OfferedTool] = TOOLS,
    ) -> str:
        """From the end of the header to the stop. Nothing if the turn's end cannot be told."""
        stage = stage or self.main
        text = stage.after_header(stage.whole(message, place, tools))
        text = self._without_trailer(text) if place == "last" else text
        if ends := [at for stop in self.stops if (at := text.find(stop)) >= 0]:
            return text[: min(ends)]
        return text if place == "last" else ""

    def showing(self, message: Message, *words: str, stage: Stage | None = None) -> str:
        """The turn, from a place in which the template shows all these words."""
        turns = (self.turn(message, stage, place) for place in ("last", "earlier"))
        return next((turn for turn in turns if all(word in turn for word in words)), "")

    def knows(self, marker: str) -> bool:
        return marker in self.source or marker in self.tokens.control

    def shows_three(self) -> bool:
        """Whether a third call is joined as the second is. Some templates close the run early."""
        calls = [replace(CALLS[0], id=IDS[0][:-1] + str(n)) for n in range(3)]
        parts = re.sub(r"[\d\s]", "", self.showing(said(calls=calls), NAMES[0])).split(KEYS[0])
        step = (len(parts) - 1) // 3
        return step > 0 and parts[step] == parts[2 * step]

    def _other_stages(self, template: Template, options: Mapping[str, Any]) -> list[Stage]:
        if not any(word in template.source for word in ("thinking", "reasoning_effort")):
            return []
        stages = []
        for row in _POSITIONS:
            for position in row:
                prompt = self.main.prompt_under(position)
                is_hidden = position["thinking"] and not self.main.shows_reasoning
                if prompt and (prompt != self.main.prompt or is_hidden):
                    stage = Stage(template, {**options, **position}, self.markers)
                    stages += [stage] if stage.shows_reasoning or prompt != self.main.prompt else []
                    break
        return stages

    def _learn_trailer(self) -> str:
        """Some templates end on instructions, or open a further turn, whatever they are asked."""
        closed = self.main.prompt_under({}, opens_turn=False)
        units = self.markers.units(closed)
        rest = closed.partition(units[0])[2].strip() if units else ""
        has_prose = len(self.markers.without(rest).split()) > _WORDS_IN_A_HEADER
        return rest if has_prose or closed == self.main.prompt else ""

    def _without_trailer(self, text: str) -> str:
        return text.rstrip().removesuffix(self._trailer) if self._trailer else text

    def _after(self, message: Message, word: str) -> tuple[str, str]:
        """What follows a word at the end of a conversation, and before a further message."""
        last, earlier = (self.main.whole(message, place) for place in ("last", "earlier"))
        return self._without_trailer(last.partition(word)[2]), earlier.partition(word)[2]

    def _inner_markup(self) -> str:
        calls = self.most_calls
        samples = [(self.main, said(calls=calls), VALUES[1])]
        samples += [(self.main, said(TEXT, calls=calls), VALUES[1])]
        for stage in self.stages:
            if stage.shows_reasoning:
                samples += [(stage, said(TEXT, THOUGHT), TEXT)]
                samples += [(stage, said("", THOUGHT, calls), VALUES[1])]
        turns = []
        for stage, message, word in samples:
            if stage.shows_calls or not message.calls:
                # A last turn may be written as one that is to be continued.
                whole = stage.whole(message, "earlier")
                if word not in whole or message.reasoning not in whole:
                    whole = stage.whole(message)
                turns.append(stage.after_header(whole).rpartition(word)[0])
        return "\n".join(turns)

    def _learn_stops(self) -> tuple[str, ...]:
        texts = self._after(said(TEXT), TEXT)
        ending, call_ending = self._possible_stops(texts[0]), self._possible_stops(self._calling[0])
        after_calls = call_ending or self._possible_stops(self._calling[1])[:1]
        # A template may leave the last turn open. Then what comes next ends it.
        is_left_open = not texts[0].strip()
        ending = ending or self._next_marker(*texts, after_calls)
        known = [stop for stop in ending if stop in self.tokens.stops]
        shared = [stop for stop in ending if stop in after_calls]
        stops = [*known, *shared, *reversed(ending)][:1]
        if any(stop in after_calls for stop in stops):
            return tuple(stops)
        if known := [stop for stop in call_ending if stop in self.tokens.stops]:
            return (*stops, known[0])
        if call_ending and not (is_left_open or self._is_closer(call_ending)):
            return (*stops, call_ending[-1])
        return tuple(dict.fromkeys([*stops, *self._next_marker(*self._calling, ())]))

    def _possible_stops(self, text: str) -> list[str]:
        """A marker of no known shape counts only where there is no other."""
        shaped = [marker for marker in self.markers.all_in(text) if marker not in self._inside]
        others = (word.lstrip("\"'}])") for word in self.markers.without(text).split())
        return shaped or [w for w in others if is_telling(w) and w not in self._inside]

    def _next_marker(self, last: str, earlier: str, expected: Collection[str]) -> list[str]:
        """The marker with which a further message begins, if there is reason to stop at it."""
        further = earlier[self.markers.align(last, earlier)[1] :].lstrip()
        known = (expected, self.tokens.control, self.tokens.stops)
        first = [m for m in self._possible_stops(further)[:1] if further.startswith(m) or not last]
        return [marker for marker in first if any(marker in group for group in known)]

    def _is_closer(self, ending: Sequence[str]) -> bool:
        """Whether the only marker after calls matches the opener of their section."""
        turn = self.main.after_header(self.main.showing(said(calls=self.most_calls), *VALUES))
        before, _, later = turn.partition(VALUES[0])
        elsewhere = later + self.main.prompt + self.main.whole(said(TEXT, THOUGHT))
        openers = [opener for opener in self.markers.all_in(before) if opener not in elsewhere]
        return len(ending) == 1 and any(are_alike(ending[0], opener) for opener in openers)
