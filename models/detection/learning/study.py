"""All that one template shows, and the formats that fit it."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from toolwire.models.detection.learning.calls import call_keys
from toolwire.models.detection.learning.markup import is_telling
from toolwire.models.detection.learning.proof import SAMPLE_CALL, Proof, Verdict
from toolwire.models.detection.learning.prose import Pair, ProseLearner
from toolwire.models.detection.learning.stage import ANY_CALL
from toolwire.models.detection.learning.turns import KnownTokens, Turns
from toolwire.models.prompt import reasoning
from toolwire.models.prompt.template import Template
from toolwire.parsers import Call, Format, FormatError, build_format, write_calls
from toolwire.parsers.formats.format_file import compile_format
from toolwire.parsers.formats.patterns import Markup


@dataclass(frozen=True)
class Fit:
    """A format, and how it did on the proof."""

    format: Format
    verdict: Verdict
    notes: tuple[str, ...] = ()
    """What the template changed in it."""

    @property
    def is_proven(self) -> bool:
        return not self.verdict.faults


class Study:
    def __init__(self, template: Template, options: Mapping[str, Any], tokens: KnownTokens) -> None:
        self.turns = Turns(template, options, tokens)
        self.shows_calls = self.turns.main.shows_calls
        self._learner = ProseLearner(self.turns)
        self.prose = self._learner.learn()
        self.rejections: list[str] = []
        """Why what was learnt makes no format."""
        try:
            self._prose_format = compile_format(ANY_CALL | self.prose.keys())
        except FormatError as error:
            self.rejections.append(f"its markup around text fits no format ({error})")
            self.prose = replace(self.prose, reasoning=(), answer=None, ignore=())
            self._prose_format = compile_format(ANY_CALL | self.prose.keys())
        self.proof = Proof(self.turns, self.prose)

    def known(self, formats: Sequence[Format]) -> Fit | None:
        """The best of the formats that read a call at all."""
        fitting = list(filter(self._may_fit, formats))
        fitting += [other for one in fitting if (other := one.quoting_all()) != one]
        return min(map(self.fit, fitting), key=self._rank, default=None)

    def fit(self, format: Format, calls: bool = True) -> Fit:
        """A format, with the template's own markup around text wherever its own does not do."""
        notes = []
        if (changed := self.with_reasoning(format)) is not format:
            notes.append(f"The template marks reasoning as {_shown(self.prose.reasoning[0])}.")
        fit = Fit(changed, self.proof.verdict(changed, calls), tuple(notes))
        if fit.is_proven or not (self.prose.answer or self.prose.ignore):
            return fit
        wrapped = self._with_wrappers(changed)
        around = [*map(_shown, filter(None, [self.prose.answer])), *map(repr, self.prose.ignore)]
        notes.append(f"The template puts markup around text: {', '.join(around)}.")
        other = Fit(wrapped, self.proof.verdict(wrapped, calls), tuple(notes))
        return min(fit, other, key=lambda one: len(one.verdict.faults))

    def inferred(self) -> Fit | None:
        """The first inferred format that passes the proof, or else the one that comes nearest."""
        fits = []
        for fit in self._inferred():
            if fit.is_proven:
                return fit
            fits.append(fit)
        if not (fits or self.rejections):
            self.rejections.append("its arguments follow no pattern that a format can describe")
        return min(fits, key=lambda fit: len(fit.verdict.faults), default=None)

    def widened(self, known: Fit, inferred: Fit) -> Fit | None:
        """A format whose calls count only at the start, if the template has them after text too."""
        own, learnt = known.format.dialects, inferred.format.dialects
        if not (own[0].at_start and learnt[0].at_start and learnt[1:]):
            return None
        format = replace(known.format, dialects=(*own, *learnt[1:]))
        note = "The template also writes calls after text."
        fit = Fit(format, self.proof.verdict(format), (*known.notes, note))
        return fit if fit.is_proven and not any(self.proof.weaknesses(format)) else None

    def with_reasoning(self, format: Format) -> Format:
        own = reasoning.markers(format)
        closers = {closer for _, closer in own}
        if all(p in own or (not p[0] and p[1] in closers) for p in self.prose.reasoning):
            return format
        if self.turns.main.shows_reasoning and not self.proof.verdict(format, False).faults:
            return format  # It has another way to say the same.
        return replace(format, reasoning=self._prose_format.reasoning)

    def with_stops(self, format: Format) -> Format:
        """An engine stops at its own tokens. Any other end of a turn may reach the parser."""
        tokens = self.turns.tokens
        new = [s for s in self.turns.stops if s not in tokens.stops and s not in format.stops]
        dropped = [(Markup(s, (s,)),) for s in new if is_telling(s) and s not in format.markers]
        stops = [stop for stop in new if stop in tokens.control]
        return replace(format, stops=(*format.stops, *stops), ignore=(*format.ignore, *dropped))

    def _may_fit(self, format: Format) -> bool:
        if self.proof.reads_a_call(format):
            return True
        # A call that counts only at the start of the answer hides behind unknown markup.
        is_hidden = self.prose.reasoning or self.prose.answer
        if not (is_hidden and any(dialect.at_start for dialect in format.dialects)):
            return False
        dressed = replace(self._with_wrappers(format), reasoning=self._prose_format.reasoning)
        return self.proof.reads_a_call(dressed)

    def _with_wrappers(self, format: Format) -> Format:
        own = self._prose_format
        return replace(
            format, answer=own.answer or format.answer, ignore=(*own.ignore, *format.ignore)
        )

    def _rank(self, fit: Fit) -> tuple[int, ...]:
        """Parsers forgive slips, so several may read the calls. The best explains most."""
        format, verdict = fit.format, fit.verdict
        turn = self.proof.first_call.turn if self.proof.first_call else ""
        call = Call(SAMPLE_CALL.name, json.dumps(SAMPLE_CALL.arguments), SAMPLE_CALL.id)
        written = (write_calls(format.preferring(d), [call]) for d in format.dialects)
        exact = max((len(text) for text in written if text in turn), default=0)
        is_named = any(all(s in self.turns.source for s in signs) for signs in format.detect)
        flaws = len(verdict.faults), len(verdict.caveats), len(fit.notes)
        return (*flaws, not is_named, -exact * (not is_named), format.priority)

    def _inferred(self) -> Iterator[Fit]:
        common = ANY_CALL | self.prose.keys()
        common["stops"] = [s for s in self.turns.stops if s in self.turns.tokens.stops]
        if not self.prose.reasoning and self.turns.knows("</think>"):
            del common["reasoning"]  # The usual markers are the default.
        for keys in call_keys(self.turns, self._learner):
            try:
                format = build_format(common | keys)
            except FormatError as error:
                self.rejections.append(f"its calls fit no format ({error})")
                continue
            verdict = self.proof.verdict(format)
            if not verdict.faults:
                verdict = replace(verdict, faults=tuple(self.proof.weaknesses(format)))
            yield Fit(format, verdict)


def _shown(pair: Pair) -> str:
    return repr("...".join(pair))
