"""`toolwire inspect`: show how a model's prompts are made, without loading its weights."""

import argparse
import textwrap
from collections.abc import Iterator

from toolwire.cli import UsageError, values
from toolwire.cli.formats import SAMPLE
from toolwire.cli.printing import harmless
from toolwire.models.prompt.abilities import Abilities
from toolwire.models.prompt.builder import PromptBuilder
from toolwire.models.request.conversation import Conversation, Message, OfferedTool, PastCall
from toolwire.models.request.errors import LoadError, RequestError
from toolwire.models.request.trace import Trace
from toolwire.parsers import FormatError, load_format, write_calls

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
    try:
        for line in _report(flags, others):
            print(harmless(line))
    except (FormatError, LoadError, RequestError) as error:
        raise UsageError(harmless(str(error))) from None
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = values.FlagParser(
        prog="toolwire inspect",
        description="Show a model's tool language and how its prompts are made. Loads no weights.",
        epilog="As for serve, --tokenizer, --revision, --tokenizer-revision, --download-dir, "
        "--hf-token and --trust-remote-code say where the model's files come from.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="a Hugging Face id or a folder")
    add("--format", metavar="NAME|FILE", help="the tool language, if not the detected one")
    add("--chat-template", metavar="FILE", help="a Jinja template in place of the model's own")
    add("--default-chat-template-kwargs", type=values.json_object, default={}, metavar="JSON")
    return parser


def _report(flags: argparse.Namespace, others: list[str]) -> Iterator[str]:
    # These import transformers, which takes seconds.
    from toolwire.models.loading.checkpoint import load_checkpoint, read_source_flags
    from toolwire.models.loading.detection import detect, prompt_builder

    if unknown := read_source_flags(others)[1]:
        raise UsageError(f"{unknown[0]} is not known; see toolwire inspect --help")
    options = flags.default_chat_template_kwargs
    given = load_format(flags.format) if flags.format else None
    checkpoint = load_checkpoint(flags.model, flags.chat_template, others)
    detection = detect(checkpoint, options, given)
    yield f"Model:      {flags.model}"
    yield f"Format:     {detection.format.name}, because {detection.evidence}"
    if checkpoint.template is None:
        yield "Prompts:    none; chat requests are refused until --chat-template gives a template"
        return
    yield f"Prompts:    from {checkpoint.template.origin}"
    builder = prompt_builder(checkpoint, detection, options)
    yield f"Reasoning:  {_reasoning(builder)}"
    yield "\nA call looks like this:\n"
    yield textwrap.indent(write_calls(detection.format, [SAMPLE]), "    ")
    yield "\nWhat the template can render, and what toolwire does where it cannot:\n"
    for feature, works, remedy in _findings(builder.abilities[True]):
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


def _findings(can: Abilities) -> Iterator[tuple[str, object, str]]:
    """Each feature of a conversation, whether the template has it, and what is done otherwise."""
    yield "tool definitions", can.tools, "they are described in the system prompt"
    if can.tools:
        yield "tools with only a name", can.bare_tools, "an empty description and schema are added"
        yield "any schema", can.schemas == "whole", "references and unions are spelled out"
    yield "past calls", can.calls, "they are written into the assistant's text"
    if can.calls:
        yield "several calls in a turn", can.several_calls, "each call gets a turn and its result"
        yield "text beside a call", can.text_with_calls, "the text gets a turn of its own"
    yield "tool results", can.results, "they become marked user text"
    if can.results:
        yield "a result without its call", can.stray_results, "it becomes marked user text"
        yield "a user turn after a result", can.user_after_result, "a short reply goes between"
    yield "past reasoning", can.reasoning_key, "it is left out"
    yield "a system message", can.system, "it begins the first user message"
    yield "the developer role", can.developer, "it counts as system"
    yield "a later system message", can.late_system, "it becomes user text in its place"
    yield "one role twice in a row", can.repeated_roles, "the messages are merged"
    yield "an empty assistant turn", can.empty_assistant, "it is left out"
    yield "the assistant first", can.assistant_first, "a short user turn goes before"
    yield "the assistant last", can.assistant_last, "a short user turn follows"
    yield "no user message", can.without_user, "a short one is added"
