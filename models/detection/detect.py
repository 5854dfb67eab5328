"""Work out a model's tool language from its template and tokenizer, never from its name."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from toolwire.models.detection.choice import DEFAULT_FORMAT, Choice, Detection
from toolwire.models.detection.learning.turns import KnownTokens
from toolwire.models.detection.probe import CALL, TOOL, Probe, reads_call
from toolwire.models.prompt.builder import PromptBuilder
from toolwire.models.prompt.template import JinjaTemplate, Template, TemplateError
from toolwire.models.request.errors import LoadError
from toolwire.parsers import Call, Format, FormatError, load_format, write_calls
from toolwire.parsers.formats.patterns import opener
from toolwire.parsers.formats.registry import (
    MODEL_PARSERS,
    ParserKind,
    all_formats,
    format_for_parser,
)
from toolwire.parsers.formats.suffixes import fit_to_tokens

if TYPE_CHECKING:
    from toolwire.models.checkpoint.files import Checkpoint


def detect(
    checkpoint: "Checkpoint",
    options: Mapping[str, Any],
    given: Format | str | None,
    reasoning_parser: str | None = None,
    formats: Sequence[Format] | None = None,
) -> Detection:
    """The format that `serve` uses, given its template options and its two parser flags.

    `formats` are those to choose from, if not all that are installed.
    """
    given, template = given_format(given), checkpoint.template
    demands = [name for name in (given, reasoning_parser) if name in MODEL_PARSERS]
    if demands and not (checkpoint.response_template and template):
        lacking = "response_template" if template else "chat template"
        raise LoadError(f"the parser {demands[0]} needs a {lacking}, and this checkpoint has none")
    if template:
        found = _chosen(checkpoint, template, options, formats, is_demanded=bool(demands))
    else:
        found = Detection(load_format(DEFAULT_FORMAT), "the model has no chat template", False)
    format = found.format
    if isinstance(given, Format):
        same = given.name == format.name and found.in_template
        given = fit_to_tokens(given, checkpoint.vocabulary.control)
        reasons = found.reasons and given.reasoning == format.reasoning
        found = Detection(given, "it was asked for", same, "given", reasons=reasons)
    if template:
        found = replace(found, format=_with_own_dialect(found.format, template, options))
    if reasoning_parser in MODEL_PARSERS:
        return replace(found, format=_with_markers_of(format, found.format), reasons=True)
    if reasoning_parser:
        format = with_reasoning(found.format, reasoning_parser, checkpoint.vocabulary.control)
        return replace(found, format=format, reasons=True)
    return found


def with_reasoning(format: Format, reasoning_parser: str, tokens: Iterable[str] = ()) -> Format:
    """The format with the reasoning markers that `--reasoning-parser` names."""
    if reasoning_parser in format.reasoning_parsers:
        return format
    other = format_for_vllm_name(reasoning_parser, "--reasoning-parser")
    if isinstance(other, str):
        raise LoadError(f"{other} needs a model: it stands for the checkpoint's response_template")
    return _with_markers_of(fit_to_tokens(other, tokens), format)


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


def _chosen(
    checkpoint: "Checkpoint",
    template: Template,
    options: Mapping[str, Any],
    formats: Sequence[Format] | None,
    is_demanded: bool,
) -> Detection:
    try:
        Probe(template, load_format(DEFAULT_FORMAT), options, []).check()
    except TemplateError as error:
        raise LoadError(f"the chat template cannot render a plain question: {error}") from None
    tokens = KnownTokens(checkpoint.vocabulary.control, checkpoint.stops)
    formats = all_formats() if formats is None else formats
    choice = Choice(template, options, tokens, [fit_to_tokens(f, tokens.control) for f in formats])
    found = choice.by_template()
    # A vendor's library renders reasoning for all its models, also those that never reason.
    is_own = isinstance(template, JinjaTemplate) or found.method == "inferred"
    found = replace(found, reasons=is_own and bool(choice.study.prose.reasoning))
    if checkpoint.response_template:
        try:
            found = choice.by_response_template(checkpoint.response_template, found)
        except TemplateError as error:
            if is_demanded:
                raise LoadError(f"the response_template makes no format: {error}") from None
            found = found.noting(f"The response_template makes no format: {error}.")
    return replace(found, format=choice.study.with_stops(found.format))


def _with_markers_of(other: Format, format: Format) -> Format:
    """A family's markup around the answer comes with its reasoning, but not that of its calls."""
    ignore = [p for p in other.ignore if not {*opener(p)} & {*format.call_openers}]
    return replace(
        format,
        reasoning=other.reasoning,
        reasoning_anywhere=other.reasoning_anywhere,
        answer=other.answer or format.answer,
        ignore=tuple(dict.fromkeys([*format.ignore, *ignore])),
    )


def _exact_length(format: Format, turn: str) -> int:
    """How much of the turn this format would write in just the same way."""
    written = write_calls(format, [Call(CALL.name, json.dumps(CALL.arguments), CALL.id)])
    return len(written) if written in turn else 0


def _with_own_dialect(format: Format, template: Template, options: Mapping[str, Any]) -> Format:
    turn = Probe(template, format, options, [TOOL]).written_call() or ""
    if not turn and (quoting := format.quoting_all()) != format:
        turn = Probe(template, quoting, options, [TOOL]).written_call() or ""
        format = quoting if turn else format
    # A spelling that counts only at the start of an answer is no way to write every call.
    others = [d for d in format.dialects[1:] if not (d.read_only or d.at_start)]
    choices = [format, *map(format.preferring, others)]
    tests: list[Callable[[Format], bool]] = [
        lambda choice: _exact_length(choice, turn) > 0,
        lambda choice: reads_call(replace(choice, dialects=choice.dialects[:1]), turn),
        lambda choice: any(opener in template.source for opener in choice.dialects[0].openers),
    ]
    return next((choice for test in tests for choice in choices if test(choice)), format)
