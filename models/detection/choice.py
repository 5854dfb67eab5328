"""Choose a format by the strongest evidence that a checkpoint gives. Its name is none."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from toolwire.models.detection.learning.response_template import END, ResponseTemplate
from toolwire.models.detection.learning.study import Fit, Study
from toolwire.models.detection.learning.turns import KnownTokens
from toolwire.models.detection.probe import TOOL, Probe
from toolwire.models.prompt.template import Template, TemplateError
from toolwire.parsers import Format, load_format

DEFAULT_FORMAT = "hermes"
Method = Literal["given", "response_template", "built-in", "inferred", "guess"]


@dataclass(frozen=True)
class Detection:
    format: Format
    evidence: str
    """A clause that can follow "because"."""
    in_template: bool
    """Whether the template itself tells the model of this language."""
    method: Method = "guess"
    notes: tuple[str, ...] = ()
    """Sentences on what was learnt, and on what was rejected and why."""
    reasons: bool = False
    """The model is known to reason."""

    @property
    def is_guess(self) -> bool:
        return self.method == "guess"

    def noting(self, *notes: str) -> "Detection":
        return replace(self, notes=(*self.notes, *notes))

    def log(self, logger: logging.Logger) -> None:
        name, because = self.format.name, self.evidence
        if self.is_guess:
            advice = "This is a guess; if calls come back as text, give --format"
            logger.warning("Tool format: %s, because %s. %s", name, because, advice)
        else:
            logger.info("Tool format: %s, because %s", name, because)
        for note in self.notes:
            logger.log(logging.WARNING if self.is_guess else logging.INFO, "%s", note)


class Choice:
    def __init__(
        self,
        template: Template,
        options: Mapping[str, Any],
        tokens: KnownTokens,
        formats: Sequence[Format],
    ) -> None:
        self._formats = sorted(formats, key=lambda format: format.priority)
        self._tokens, self._default = tokens, load_format(DEFAULT_FORMAT)
        self._text = template.source + Probe(template, self._default, options, [TOOL]).sample()
        self.study = Study(template, options, tokens)

    def by_template(self) -> Detection:
        """A built-in format that reads back, an inferred one, or a guess."""
        study = self.study
        if not study.shows_calls:
            return self._by_signs()
        known, inferred = self._fits(study)
        if known and known.is_proven:
            signs = _signs(known.format, self._text.__contains__)
            evidence = (
                f"the template {f'holds {signs} and ' * bool(signs)}writes calls in this syntax"
            )
            return _detection(known, evidence, "built-in")
        if inferred and inferred.is_proven:
            evidence = "it was learnt from the template, and reads back what that writes"
            return _detection(inferred, evidence, "inferred").noting(*_passed_over(known))
        reason = inferred.verdict.faults[0] if inferred else study.rejections[0]
        rejection = f"No format could be inferred from the template: {reason}."
        near = [fit for fit in (known, inferred) if fit and study.proof.reads_a_call(fit.format)]
        if not near:
            return self._by_signs().noting(rejection)
        best = min(near, key=lambda fit: len(fit.verdict.faults))
        evidence = "it comes nearest to the calls that the template writes"
        return _detection(best, evidence, "guess").noting(rejection)

    def by_response_template(self, spec: Any, own: Detection) -> Detection:
        """It describes what the model writes, so it goes before the template's past turns.

        Raises TemplateError if it makes no format.
        """
        stops = {*self.study.turns.stops, *self._tokens.stops}
        described = ResponseTemplate(spec, stops)
        study = Study(described, {}, KnownTokens(stops=[END]))
        if not described.has_calls:
            fit = study.fit(own.format, calls=False)
            notes = (note.replace("template", "response_template") for note in fit.notes)
            reasons = own.reasons or bool(study.prose.reasoning)
            return replace(own, format=fit.format, reasons=reasons).noting(*notes)
        past = self.study.shows_calls
        if past and not own.is_guess and described.reads_calls_of(self.study.turns):
            evidence = f"{own.evidence}, as the response_template confirms"
            found = replace(own, format=study.with_reasoning(own.format), evidence=evidence)
            return replace(found, reasons=own.reasons or bool(study.prose.reasoning))
        best = self._described_by(described, study)
        format = best.format if study.prose.reasoning else self.study.with_reasoning(best.format)
        evidence = "the checkpoint's response_template describes it"
        reasons = bool(study.prose.reasoning)
        return Detection(format, evidence, not past, "response_template", reasons=reasons)

    def _described_by(self, described: ResponseTemplate, study: Study) -> Fit:
        is_written = described.reads_calls_of(study.turns)
        known, inferred = self._fits(study) if is_written else (None, None)
        if known and known.is_proven:
            return known
        # Its patterns may pass over markup that the model writes, and a built-in format has.
        if fuller := next(filter(described.reads_format, self._formats), None):
            return study.fit(fuller, calls=False)
        if inferred and inferred.is_proven:
            return inferred
        if not is_written:
            raise TemplateError("no call could be written that its patterns read")
        raise TemplateError(inferred.verdict.faults[0] if inferred else study.rejections[0])

    def _fits(self, study: Study) -> tuple[Fit | None, Fit | None]:
        """The best built-in format and, unless that is proven, the best inferred one."""
        known = study.known(self._formats)
        if known and known.is_proven:
            return known, None
        inferred = study.inferred()
        widened = known and inferred and study.widened(known, inferred)
        return (widened, None) if widened else (known, inferred)

    def _by_signs(self) -> Detection:
        guess = self._guess()
        fit = self.study.fit(guess.format, calls=False)
        return replace(guess, format=fit.format, notes=fit.notes)

    def _guess(self) -> Detection:
        is_unread = self.study.shows_calls
        for format in self._formats:
            if signs := _signs(format, self._text.__contains__):
                unread = ", though it writes calls in another syntax" * is_unread
                return Detection(format, f"the template holds {signs}{unread}", not is_unread)
        for format in self._formats:
            if signs := _signs(format, self._tokens.control.__contains__):
                return Detection(format, f"the tokenizer has {signs}", False)
        evidence = "the template and tokenizer show no known tool language"
        if is_unread:
            evidence = "the template writes calls in an unknown syntax"
        return Detection(self._default, evidence, False)


def _detection(fit: Fit, evidence: str, method: Method) -> Detection:
    caveats = (f"Not proven, since {caveat}." for caveat in fit.verdict.caveats)
    return Detection(fit.format, evidence, True, method, (*fit.notes, *caveats))


def _passed_over(known: Fit | None) -> list[str]:
    return [f"{known.format.name} was rejected: {known.verdict.faults[0]}."] if known else []


def _signs(format: Format, is_present: Callable[[str], bool]) -> str:
    group = next((group for group in format.detect if all(map(is_present, group))), ())
    return " and ".join(f'"{sign}"' for sign in group)
