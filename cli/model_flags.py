"""The flags with which `parse` and `inspect` choose a format, just as `serve` does."""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from toolwire.cli import UsageError, values
from toolwire.cli.printing import harmless
from toolwire.models.request.errors import LoadError, RequestError
from toolwire.parsers import Format, FormatError, load_format
from toolwire.parsers.formats.registry import MODEL_PARSERS, format_for_parser

if TYPE_CHECKING:
    from toolwire.models.checkpoint.files import Checkpoint
    from toolwire.models.detection.choice import Detection

SOURCE_FLAGS = (
    "As for serve, --tokenizer, --revision, --tokenizer-revision, --download-dir, "
    "--hf-token and --trust-remote-code say where the model's files come from."
)


def add_format_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--format", metavar="NAME|FILE", help="the tool language; see `toolwire formats`")
    add("--tool-call-parser", metavar="NAME", help="the same, by vLLM's or SGLang's name for it")
    add = parser.add_argument
    add("--reasoning-parser", metavar="NAME", help="the reasoning markers, by such a name")
    add("--chat-template", metavar="FILE", help="a Jinja template in place of the model's own")
    add("--default-chat-template-kwargs", type=values.json_object, default={}, metavar="JSON")


def named_format(flags: argparse.Namespace) -> Format | str | None:
    """A name that only a checkpoint can answer stays a name."""
    name: str | None = flags.format or flags.tool_call_parser
    if name is None or name in MODEL_PARSERS:
        return name
    return load_format(name) if flags.format else format_for_parser(name, "tool")


def checkpoint_of(flags: argparse.Namespace, others: Sequence[str]) -> "Checkpoint":
    """This imports transformers, which takes seconds."""
    from toolwire.models.checkpoint.files import load_checkpoint, read_source_flags

    if unknown := read_source_flags(others)[1]:
        raise UsageError(f"{unknown[0]} is not known; see --help")
    return load_checkpoint(flags.model, flags.chat_template, others)


def detected(flags: argparse.Namespace, others: Sequence[str]) -> tuple["Checkpoint", "Detection"]:
    from toolwire.models.detection.detect import detect

    given = named_format(flags)  # A wrong one should show at once.
    checkpoint, options = checkpoint_of(flags, others), flags.default_chat_template_kwargs
    return checkpoint, detect(checkpoint, options, given, flags.reasoning_parser)


def doubts(detection: "Detection") -> list[str]:
    """What a user must be told before trusting the format."""
    warning = f"the format {detection.format.name} is a guess, made because {detection.evidence}"
    return [warning, *detection.notes] if detection.is_guess else []


@contextmanager
def as_usage_errors() -> Iterator[None]:
    try:
        yield
    except (FormatError, LoadError, RequestError) as error:
        raise UsageError(harmless(str(error))) from None
