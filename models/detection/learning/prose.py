"""Learn the markup around what is no call: reasoning, the answer, and the joints between them."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from toolwire.models.detection.learning.markup import are_alike, is_telling, mirrored
from toolwire.models.detection.learning.stage import (
    CALLS,
    IDS,
    KEYS,
    NAMES,
    TEXT,
    THOUGHT,
    VALUES,
    Stage,
    said,
)
from toolwire.models.detection.learning.turns import Turns
from toolwire.parsers.formats.patterns import escaped

Pair = tuple[str, str]

_CALL_WORD = re.compile("|".join([NAMES[0], IDS[0], KEYS[0]]))
_SPLIT_AT = re.compile(r"""split\(\s*(?:'([^'\\]{3,60})'|"([^"\\]{3,60})")""")
_PLAIN_TAG = re.compile(r"</?[\w:.-]+>")


@dataclass(frozen=True)
class ProseMarkup:
    reasoning: tuple[Pair, ...]
    """An opener is empty if every turn begins inside reasoning."""
    answer: Pair | None
    ignore: tuple[str, ...]

    def keys(self) -> dict[str, Any]:
        """As in a format file."""
        keys: dict[str, Any] = {
            "reasoning": list(map(_around_text, self.reasoning)),
            "ignore": list(map(escaped, self.ignore)),
        }
        return keys | {"answer": _around_text(self.answer)} if self.answer else keys


def ends_inside(text: str, pairs: Iterable[Pair]) -> bool:
    return any(opener and text.rfind(opener) > text.rfind(closer) for opener, closer in pairs)


def _around_text(pair: Pair) -> str:
    return "{text}".join(map(escaped, pair))


class ProseLearner:
    def __init__(self, turns: Turns) -> None:
        self._turns, self._markers = turns, turns.markers
        pair = next(self._pairs(), None)
        self._reasoning = (pair, *self._further_pairs(pair)) if pair else ()
        plain = turns.showing(said(TEXT), TEXT)
        before, _, after = plain.partition(TEXT)
        self._opener, self.closer = self._past_reasoning(before).lstrip(), after.strip()
        """What a turn of text has on each side."""
        beside = turns.showing(said(TEXT, calls=CALLS[:1]), TEXT, *VALUES).partition(TEXT)[0]
        self._beside = "" if VALUES[0] in beside else self._past_reasoning(beside).strip()

    def past_prose(self, turn: str) -> str:
        """A turn of calls, without the empty reasoning and answer that may come first."""
        turn, opener = self._past_reasoning(turn).lstrip(), self._opener.strip()
        if opener and turn.startswith(opener):
            turn = turn.removeprefix(opener).lstrip()
            return turn.removeprefix(self._markers.shared_start(self.closer, turn)).lstrip()
        if self._markers.begins(self._beside) and turn.startswith(self._beside):
            turn = turn.removeprefix(self._beside).lstrip()
            closer = self._markers.units(turn)[0] if turn else ""
            rest = turn.removeprefix(closer).lstrip()
            return rest if are_alike(closer, self._beside) and rest[:1] in "{[" else turn
        return turn

    def learn(self) -> ProseMarkup:
        openers, closers, joints = self._wrappers()
        opener, closer = self._opener, self.closer
        calling = self._turns.showing(said(calls=CALLS[:1]), *VALUES).rstrip()
        joints.add(self._markers.shared_end(calling, closer).strip())
        answer = None
        if opener and openers <= {opener.strip()}:
            answer, openers = (opener, closer), set()
            is_prefilled = any(s.prompt.rstrip().endswith(opener.strip()) for s in self._stages)
            if not is_prefilled:
                closers.discard(closer)
            if opener.strip() in calling:
                joints.discard(closer)
        ignore = filter(is_telling, openers | closers | joints)
        return ProseMarkup(
            self._reasoning, answer, tuple(sorted(ignore, key=lambda s: (-len(s), s)))
        )

    @property
    def _stages(self) -> list[Stage]:
        return self._turns.stages

    def _wrappers(self) -> tuple[set[str], set[str], set[str]]:
        """What stands before text, after text, and between reasoning and a call."""
        openers, closers, joints = set[str](), set[str](), set[str]()
        for stage in self._stages:
            thoughts = ["", THOUGHT] if stage.shows_reasoning and self._reasoning else [""]
            messages = [said(TEXT, thought) for thought in thoughts]
            if stage.shows_calls:
                messages += [said(TEXT, thought, CALLS[:1]) for thought in thoughts]
                messages += [said("", thought, CALLS[:1]) for thought in thoughts[1:]]
            for message in messages:
                turn = self._turns.showing(message, message.content or THOUGHT, stage=stage)
                before, text, after = self._before_call(turn.rpartition(THOUGHT)[2]).partition(TEXT)
                if not text:
                    joints.add(self.past_prose(before).strip())
                elif not ends_inside(before, self._reasoning):
                    openers.add(self._past_reasoning(before).strip())
                    closers.add(after.strip())
        return openers - {""}, closers - {""}, joints - {""}

    def _before_call(self, turn: str, lead: str | None = None) -> str:
        """A turn up to where its call's markup begins."""
        before, *rest = _CALL_WORD.split(turn, 1)
        if not rest:
            return turn
        if lead is None:
            lead = self.past_prose(self._call_lead())
        return before.removesuffix(self._markers.shared_end(before, lead))

    def _call_lead(self) -> str:
        return _CALL_WORD.split(self._turns.showing(said(calls=CALLS[:1]), *VALUES))[0]

    def _past_reasoning(self, text: str) -> str:
        for opener, closer in self._reasoning:
            text = text.lstrip().removeprefix(opener).lstrip()
            # A fence that closes reasoning also begins one that opens a call.
            if is_telling(closer) or not text[len(closer) :][:1].isalpha():
                text = text.removeprefix(closer)
        return text

    def _pairs(self) -> Iterator[Pair]:
        """From the strongest evidence of reasoning markers to the weakest."""
        for stage in self._stages:
            if stage.shows_reasoning:
                yield from self._rendered_pair(stage)
        prefills = list(map(self._prefill, self._stages))
        lone = list(dict.fromkeys(units[0] for units in prefills if len(units) == 1))
        if closer := next(iter(self._stripped_at), ""):
            openers = [units[0] for units in prefills if units and units[0] != closer]
            if opener := next(iter(openers), "") or mirrored(closer):
                yield opener, closer
        yield from self._empty_blocks(prefills)
        if self._turns.showing(said(TEXT), TEXT).partition(TEXT)[0].strip() in ("", *lone):
            yield from self._switched_pair(lone)

    def _prefill(self, stage: Stage) -> list[str]:
        """A lone marker that ends the text even where no turn is opened says nothing of turns."""
        units = self._markers.units(stage.prefill)
        is_idle = len(units) == 1 and stage.prompt_under({}, opens_turn=False) == stage.prompt
        return [] if is_idle else units

    def _rendered_pair(self, stage: Stage) -> Iterator[Pair]:
        turns = self._turns
        turn = turns.showing(said(TEXT, THOUGHT), THOUGHT, TEXT, stage=stage)
        if not turn and stage.shows_calls:
            turn = turns.showing(said("", THOUGHT, CALLS[:1]), THOUGHT, stage=stage)
        opener, _, rest = (part.strip() for part in turn.partition(THOUGHT))
        between = rest.partition(TEXT)[0]
        if TEXT not in rest:
            between = self._before_call(rest, self._call_lead().rpartition(opener or THOUGHT)[2])
            between = between or "".join(self._markers.units(rest)[: opener in self._call_lead()])
        if TEXT in opener or not (closer := self._closer(between.strip(), opener)):
            return
        if opener := opener or self._opener_in_prompt(stage, closer):
            yield opener, closer
        elif closer in turns.showing(said(TEXT), TEXT, stage=stage).partition(TEXT)[0]:
            yield "", closer

    def _closer(self, between: str, opener: str) -> str:
        """The first marker after reasoning. Those after it belong to what comes next."""
        line, closer = between.partition("\n")[0].strip(), ""
        calling = self._turns.showing(said("", THOUGHT, CALLS[:1]), THOUGHT)
        if not is_telling(line) and between in calling:
            return between  # A rule such as `---` may as well stand inside reasoning.
        if not self._markers.begins(line):
            return line
        for unit in self._markers.units(line):
            closer = line[: line.index(unit, len(closer)) + len(unit)]
            if closer == opener or not opener.startswith(closer):
                break
        # A word that touches it may be the one with which a call begins.
        word = re.search(r"(?<=\W)\w+\Z", closer)
        is_calls = word and self._call_lead().lstrip().startswith(word[0])
        return closer[: word.start()] if word and is_calls else closer

    def _opener_in_prompt(self, stage: Stage, closer: str) -> str:
        if stage.prefill and closer not in stage.prefill:
            return stage.prefill
        last = "".join(self._markers.units(stage.header)[-1:])
        is_switched = any(last not in other.prompt for other in self._stages)
        return last if is_switched or are_alike(last, closer) else ""

    @cached_property
    def _stripped_at(self) -> list[str]:
        """The markers up to which the template cuts the text of an earlier turn."""
        source = self._turns.source

        def is_cut(marker: str) -> bool:
            whole = self._turns.main.whole(said(f"{THOUGHT}{marker}{TEXT}"), "earlier")
            return TEXT in whole and THOUGHT not in whole

        spelt = [single or double for single, double in _SPLIT_AT.findall(source)]
        if re.search(r"split\(\s*[^\s'\")]", source):
            spelt += self._markers.all_in(source)
        return list(filter(is_cut, dict.fromkeys(spelt)))

    def _empty_blocks(self, prefills: Iterable[list[str]]) -> Iterator[Pair]:
        """Templates turn thinking off with a block that is closed at once."""
        for units in prefills:
            if len(units) == 2 and all(map(self._markers.begins, units)):
                yield units[0], units[1]
        main = self._turns.main
        opener, closer = ["", "", *self._markers.units(main.whole(said(TEXT)).split(TEXT)[0])][-2:]
        if closer and closer == mirrored(opener):
            yield opener, closer

    def _switched_pair(self, lone: list[str]) -> Iterator[Pair]:
        """The prompt ends in a tag that past turns lack."""
        for tag in filter(self._markers.begins, lone):
            other = mirrored(tag)
            if other and (_PLAIN_TAG.fullmatch(tag) or self._turns.knows(other)):
                first, second = sorted([tag, other], key=len)
                others = [marker for marker in lone if marker != tag]
                if others and other not in others:  # The two positions of the switch.
                    first, second = (tag, others[0]) if tag == first else (others[0], tag)
                yield first, second

    def _further_pairs(self, pair: Pair) -> Iterator[Pair]:
        """Reasoning may end in several ways, and each level of effort may have its own tags."""
        if not any(stage.shows_reasoning for stage in self._stages):
            others = (closer for closer in self._stripped_at if closer != pair[1])
            yield from ((mirrored(c) if "/" in c and mirrored(c) else pair[0], c) for c in others)
        if mirrored(pair[0]) != pair[1] or "reasoning_effort" not in self._turns.source:
            return
        prompts = (
            self._turns.main.prompt_under({"reasoning_effort": e}) for e in ("medium", "low")
        )
        tags = (tag for prompt in prompts for tag in self._markers.units(prompt)[-1:])
        for tag in dict.fromkeys(tags):
            if tag not in pair and are_alike(tag, pair[0]) and "/" not in tag:
                yield tag, mirrored(tag)
