"""Work out a model's tool language from its template and tokenizer, never from its name."""

import json
import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from toolwire.models.loading.probe import CALL, TOOL, Probe, reads_call
from toolwire.models.prompt.builder import PromptBuilder
from toolwire.models.prompt.template import Template, TemplateError
from toolwire.models.request.errors import LoadError
from toolwire.parsers import Call, Format, FormatError, load_format, write_calls
from toolwire.parsers.registry import MODEL_PARSERS, ParserKind, all_formats, format_for_parser

if TYPE_CHECKING:
    from toolwire.models.loading.checkpoint import Checkpoint

DEFAULT_FORMAT = "hermes"
Method = Literal["given", "response_template", "built-in", "inferred", "guess"]
RESPONSE_TEMPLATE_NAMES = MODEL_PARSERS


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

    def log(self, logger: logging.Logger) -> None:
        name, because = self.format.name, self.evidence
        if self.is_guess:
            advice = "This is a guess; if calls come back as text, give --format"
            logger.warning("Tool format: %s, because %s. %s", name, because, advice)
        else:
            logger.info("Tool format: %s, because %s", name, because)
        for note in self.notes:
            logger.log(logging.WARNING if self.is_guess else logging.INFO, "%s", note)


def detect(
    checkpoint: "Checkpoint",
    options: Mapping[str, Any],
    given: Format | str | None,
    reasoning_parser: str | None = None,
) -> Detection:
    """The format that `serve` uses, given its template options and its two parser flags."""
    found = _tool_language(checkpoint, options, given_format(given))
    if not reasoning_parser:
        return found
    format = found.format
    if reasoning_parser not in format.reasoning_parsers:
        other = format_for_vllm_name(reasoning_parser, "--reasoning-parser")
        if isinstance(other, str):
            raise LoadError(f"{other} needs a response_template, which this checkpoint lacks")
        format = replace(
            format, reasoning=other.reasoning, reasoning_anywhere=other.reasoning_anywhere
        )
    return replace(found, format=format, reasons=True)


def _tool_language(
    checkpoint: "Checkpoint", options: Mapping[str, Any], given: Format | str | None
) -> Detection:
    if isinstance(given, str):
        raise LoadError(f"{given} needs a response_template, which this checkpoint lacks")
    template = checkpoint.template
    if template is None:
        if given:
            return Detection(given, "it was asked for", False, "given")
        return Detection(load_format(DEFAULT_FORMAT), "the model has no chat template", False)
    try:
        Probe(template, load_format(DEFAULT_FORMAT), options, []).check()
    except TemplateError as error:
        raise LoadError(f"the chat template cannot render a plain question: {error}") from None
    found = next(_candidates(checkpoint, template, options))
    if given:
        same = given.name == found.format.name and found.in_template
        found = Detection(given, "it was asked for", same, "given")
    return replace(found, format=_with_own_dialect(found.format, template, options))


def prompt_builder(
    checkpoint: "Checkpoint", detection: Detection, options: Mapping[str, Any]
) -> PromptBuilder:
    template, format, abilities = checkpoint.template, detection.format, {}
    if template:
        for tools in [], [TOOL]:
            probe = Probe(template, format, options, tools)
            abilities[bool(tools)] = probe.abilities(detection.in_template)
    vocabulary = checkpoint.vocabulary
    return PromptBuilder(vocabulary, template, format, options, abilities, detection.reasons)


def given_format(given: Format | str | None) -> Format | str | None:
    """What `--format` names. A name that only a checkpoint can answer stays a name."""
    if not isinstance(given, str) or given in MODEL_PARSERS:
        return given
    try:
        return load_format(given)
    except FormatError as error:
        raise LoadError(str(error)) from None


def format_for_vllm_name(name: str, flag: str) -> Format | str:
    """Like `given_format`, for `--tool-call-parser` or `--reasoning-parser`."""
    if name in MODEL_PARSERS:
        return name
    kind: ParserKind = "tool" if flag == "--tool-call-parser" else "reasoning"
    try:
        return format_for_parser(name, kind)
    except FormatError as error:
        raise LoadError(f"{flag} {name} is not known and can be left out ({error})") from None


def _candidates(
    checkpoint: "Checkpoint", template: Template, options: Mapping[str, Any]
) -> Iterator[Detection]:
    """From the strongest evidence to none."""
    formats = sorted(all_formats(), key=lambda format: format.priority)
    default = load_format(DEFAULT_FORMAT)
    text = template.source + Probe(template, default, options, [TOOL]).sample()
    named = {format: signs for format in formats if (signs := _signs(format, text.__contains__))}
    for format, signs in named.items():
        if _written_call(format, template, options):
            evidence = f"the template holds {signs} and writes calls in this syntax"
            yield Detection(format, evidence, True, "built-in")
    turns = {
        format: turn for format in formats if (turn := _written_call(format, template, options))
    }
    if turns:
        # Parsers forgive slips, so several may read the call. Take the one that explains most.
        best = max(turns, key=lambda format: _exact_length(format, turns[format]))
        yield Detection(best, "the template writes calls in this syntax", True, "built-in")
    for format, signs in named.items():
        yield Detection(format, f"the template holds {signs}", True)
    for format in formats:
        if signs := _signs(format, checkpoint.vocabulary.control.__contains__):
            yield Detection(format, f"the tokenizer has {signs}", False)
    if Probe(template, default, options, [TOOL]).shows_calls():
        evidence = "the template writes calls in an unknown syntax; describe it with --format FILE"
        yield Detection(default, evidence, False)
    yield Detection(default, "the template and tokenizer show no known tool language", False)


def _written_call(format: Format, template: Template, options: Mapping[str, Any]) -> str:
    return Probe(template, format, options, [TOOL]).written_call() or ""


def _exact_length(format: Format, turn: str) -> int:
    """How much of the turn this format would write in just the same way."""
    written = write_calls(format, [Call(CALL.name, json.dumps(CALL.arguments), CALL.id)])
    return len(written) if written in turn else 0


def _signs(format: Format, is_present: Callable[[str], bool]) -> str:
    group = next((group for group in format.detect if all(map(is_present, group))), ())
    return " and ".join(f'"{sign}"' for sign in group)


def _with_own_dialect(format: Format, template: Template, options: Mapping[str, Any]) -> Format:
    turn = _written_call(format, template, options)
    # A spelling that counts only at the start of an answer is no way to write every call.
    others = [d for d in format.dialects[1:] if not (d.read_only or d.at_start)]
    choices = [format, *map(format.preferring, others)]
    tests: list[Callable[[Format], bool]] = [
        lambda choice: _exact_length(choice, turn) > 0,
        lambda choice: reads_call(replace(choice, dialects=choice.dialects[:1]), turn),
        lambda choice: any(opener in template.source for opener in choice.dialects[0].openers),
    ]
    return next((choice for test in tests for choice in choices if test(choice)), format)
