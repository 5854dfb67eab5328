"""Work out a model's tool language from its template and tokenizer, never from its name."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from toolwire.models.loading.probe import CALL, TOOL, Probe, reads_call
from toolwire.models.prompt.builder import PromptBuilder
from toolwire.models.prompt.template import Template, TemplateError
from toolwire.models.request.errors import LoadError
from toolwire.parsers import Call, Format, load_format, write_calls
from toolwire.parsers.registry import all_formats

if TYPE_CHECKING:
    from toolwire.models.loading.checkpoint import Checkpoint

DEFAULT_FORMAT = "hermes"


@dataclass(frozen=True)
class Detection:
    format: Format
    evidence: str
    in_template: bool
    """Whether the template itself tells the model of this language."""


def detect(checkpoint: "Checkpoint", options: Mapping[str, Any], given: Format | None) -> Detection:
    """The format to use, preferring the dialect that the template writes."""
    template = checkpoint.template
    if template is None:
        evidence = "it was asked for" if given else "the model has no chat template"
        return Detection(given or load_format(DEFAULT_FORMAT), evidence, False)
    try:
        Probe(template, load_format(DEFAULT_FORMAT), options, []).check()
    except TemplateError as error:
        raise LoadError(f"the chat template cannot render a plain question: {error}") from None
    found = next(_candidates(checkpoint, template, options))
    if given:
        same = given.name == found.format.name and found.in_template
        found = Detection(given, "it was asked for", same)
    return replace(found, format=_with_own_dialect(found.format, template, options))


def prompt_builder(
    checkpoint: "Checkpoint",
    detection: Detection,
    options: Mapping[str, Any],
    reasons: bool = False,
) -> PromptBuilder:
    template, format, abilities = checkpoint.template, detection.format, {}
    if template:
        for tools in [], [TOOL]:
            probe = Probe(template, format, options, tools)
            abilities[bool(tools)] = probe.abilities(detection.in_template)
    return PromptBuilder(checkpoint.vocabulary, template, format, options, abilities, reasons)


def format_for_vllm_name(name: str, flag: str) -> Format:
    """The format that stands for one of vLLM's tool or reasoning parsers."""
    key = "tool_parsers" if flag == "--tool-call-parser" else "reasoning_parsers"
    known = {alias: format for format in all_formats() for alias in getattr(format, key)}
    if name not in known:
        raise LoadError(
            f"{flag} {name} is not known; leave it out, or use {', '.join(sorted(known))}"
        )
    return known[name]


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
            yield Detection(format, evidence, True)
    turns = {
        format: turn for format in formats if (turn := _written_call(format, template, options))
    }
    if turns:
        # Parsers forgive slips, so several may read the call. Take the one that explains most.
        best = max(turns, key=lambda format: _exact_length(format, turns[format]))
        yield Detection(best, "the template writes calls in this syntax", True)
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
