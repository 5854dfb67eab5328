"""`toolwire inspect`: show how a model's prompts are made, without loading its weights."""

import argparse
import logging
import textwrap
from collections.abc import Iterator

from toolwire.cli import UsageError, values
from toolwire.cli.formats import SAMPLE
from toolwire.cli.model_flags import (
    SOURCE_FLAGS,
    add_format_flags,
    as_usage_errors,
    checkpoint_of,
    detected,
    doubts,
    named_format,
)
from toolwire.cli.printing import harmless, print_exactly, remark
from toolwire.models.detection.detect import prompt_builder
from toolwire.models.options import ModelOptions
from toolwire.models.prompt.builder import PromptBuilder
from toolwire.models.prompt.findings import findings
from toolwire.models.request.conversation import Conversation, Message, OfferedTool, PastCall
from toolwire.models.request.trace import Trace
from toolwire.parsers import dump_format, write_calls

_PROPERTIES = {
    "room": {"type": "string", "description": "Where the lamp is."},
    "level": {"type": "integer", "description": "In percent."},
}
_SCHEMA = {"type": "object", "properties": _PROPERTIES, "required": list(_PROPERTIES)}
_CONVERSATION = Conversation(
    [
        Message("system", "Be brief."),
        Message("user", "Dim the lamp in the attic."),
        Message("assistant", calls=[PastCall.read(SAMPLE.name, SAMPLE.arguments)]),
        Message("tool", "The lamp is at 40%."),
    ],
    [OfferedTool(SAMPLE.name, "Dim a lamp.", _SCHEMA)],
)


def main(argv: list[str]) -> int:
    flags, others = _parser().parse_known_args(argv)
    if flags.dialect and flags.request is None:
        raise UsageError("--dialect needs --request")
    with as_usage_errors():
        if flags.print_format:
            _print_format(flags, others)
        elif flags.request is not None:
            _print_prompts(flags, others)
        else:
            for line in _report(flags, others):
                print(harmless(line))
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = values.FlagParser(
        prog="toolwire inspect",
        description="Show a model's tool language and how its prompts are made. Loads no weights.",
        epilog=SOURCE_FLAGS,
        allow_abbrev=False,
    )
    parser.add_argument("model", metavar="MODEL", help="a Hugging Face id or a folder")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--print-format", action="store_true", help="print only the format, as a file to edit")
    add("--request", metavar="FILE", help="print only this body's prompt; - is standard input")
    parser.add_argument(
        "--dialect",
        choices=["chat", "responses", "messages", "completions"],
        help="how to read the request (default: as its fields suggest)",
    )
    add_format_flags(parser)
    return parser


def _print_format(flags: argparse.Namespace, others: list[str]) -> None:
    detection = detected(flags, others)[1]
    for doubt in doubts(detection):
        remark("inspect", doubt)
    print_exactly(dump_format(detection.format))


def _print_prompts(flags: argparse.Namespace, others: list[str]) -> None:
    from toolwire.cli.request_file import prompt_of, read_request, weightless_model
    from toolwire.server.console.explaining.document import changes_of

    options = ModelOptions(
        format=named_format(flags),
        reasoning_parser=flags.reasoning_parser,
        chat_template_kwargs=flags.default_chat_template_kwargs,
    )
    file = read_request(flags.request, flags.dialect)
    # What a server would log is said below.
    logging.getLogger("toolwire").addHandler(logging.NullHandler())
    model = weightless_model(checkpoint_of(flags, others), options)
    prompts = [prompt_of(model, request) for request in file.requests]
    for doubt in doubts(model.detection):
        remark("inspect", doubt)
    for prompt in prompts:
        for change in changes_of([*file.departures, *prompt.departures]):
            remark("inspect", change)
        remark("inspect", f"read as a {file.dialect} request: {prompt.tokens} prompt tokens")
        print_exactly(prompt.text + "\n" * (len(prompts) > 1))


def _report(flags: argparse.Namespace, others: list[str]) -> Iterator[str]:
    checkpoint, detection = detected(flags, others)
    options = flags.default_chat_template_kwargs
    yield f"Model:      {flags.model}"
    yield f"Format:     {detection.format.name}, because {detection.evidence}"
    if detection.is_guess:
        yield "            This is a guess."
    yield from (f"            {note}" for note in detection.notes)
    if checkpoint.template is None:
        yield "Prompts:    none; chat requests are refused until --chat-template gives a template"
        return
    yield f"Prompts:    from {checkpoint.template.origin}"
    builder = prompt_builder(checkpoint, detection, options)
    yield f"Reasoning:  {_reasoning(builder)}"
    yield "\nA call looks like this:\n"
    yield textwrap.indent(write_calls(detection.format, [SAMPLE]), "    ")
    yield "\n--print-format prints this format as a file to edit."
    yield "\nWhat the template can render, and what toolwire does where it cannot:\n"
    for feature, works, remedy, _ in findings(builder.abilities[True]):
        yield f"    {feature:34}{'yes' if works else f'no: {remedy}'}"
    yield "\nA sample prompt, from the next line to the end:"
    yield builder.text(_CONVERSATION)


def _reasoning(builder: PromptBuilder) -> str:
    if not builder.reasoning_markers:
        return "no sign of it in the template or the tokenizer"
    question = Conversation(_CONVERSATION.messages[:2], _CONVERSATION.tools)
    rendered = builder.render(question, Trace())
    starts = {"open": "the prompt opens it", "possible": "the model may open it"}
    off = "the prompt closes it" if rendered.opening else "the template does not ask for it"
    start = starts.get(rendered.reasoning, off)
    opener, closer = builder.reasoning_markers[0]
    return f"between {opener.strip()} and {closer.strip()}; {start}"
