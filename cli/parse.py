"""`toolwire parse`: turn a model's raw output into content, reasoning and calls."""

import argparse
import json
import re
import sys
from typing import TYPE_CHECKING, Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator
from rich.cells import cell_len

from toolwire.cli import UsageError
from toolwire.cli.model_flags import (
    SOURCE_FLAGS,
    add_format_flags,
    as_usage_errors,
    detected,
    doubts,
    named_format,
)
from toolwire.cli.printing import harmless, remark
from toolwire.parsers import Format, Parser, Reply, fold, load_format
from toolwire.parsers.formats.registry import NeedsModel, format_for_parser
from toolwire.parsers.reading.faults import Fault

if TYPE_CHECKING:
    from toolwire.models.checkpoint.files import Checkpoint
    from toolwire.models.detection.choice import Detection

_MOST_FAULTS = 10
_SHOWN_BEFORE, _SHOWN_AFTER = 50, 25


class RawOutput(BaseModel):
    """One line of `--jsonl`. Other keys, such as a case's id and label, are passed over."""

    model_config = ConfigDict(strict=True)

    output: str
    tools: list[dict[str, Any]] | None = None
    finish: Literal["stop", "length", "tool_calls"] | None = None
    prompt_opens_reasoning: bool | None = None

    @field_validator("tools")
    @classmethod
    def _have_names(cls, tools: list[dict[str, Any]] | None) -> list[dict[str, Any]] | None:
        for number, tool in enumerate(tools or ()):
            function = tool.get("function", tool)
            if not isinstance(function, dict) or not isinstance(function.get("name"), str):
                raise ValueError(f"the tool at index {number} has no name")
        return tools


def main(argv: list[str]) -> int:
    flags, others = _flags(argv)
    with as_usage_errors():
        model = detected(flags, others) if flags.model else None
        format = model[1].format if model else _named(flags)
    for doubt in doubts(model[1]) if model else ():
        remark("parse", doubt)
    with as_usage_errors():
        closers = _closers_of_open_reasoning(*model, flags) if model else []
    if not flags.jsonl:
        sample = RawOutput(output=_decode(sys.stdin.buffer.read(), "the input"))
        _answer(sample, format, closers, flags, "")
        return 0
    for number, line in enumerate(sys.stdin.buffer, 1):
        if text := _decode(line, f"line {number}").strip():
            sample = _sample(text, f"line {number}")
            _answer(sample, format, closers, flags, f"input line {number}: ")
    return 0


def _flags(argv: list[str]) -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(
        prog="toolwire parse",
        description="Read a model's raw output from standard input and print it as JSON.",
        epilog=SOURCE_FLAGS,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--model", help="use the format that serve would choose for this Hugging Face id or folder")
    add_format_flags(parser)
    add(
        "--jsonl",
        action="store_true",
        help="read one JSON object a line, with `output` and, if wanted, `tools`, `finish` "
        "and `prompt_opens_reasoning`",
    )
    add("--prompt-opens-reasoning", action="store_true", help="the output starts inside reasoning")
    add("--chunk", type=int, metavar="N", help="feed N characters at a time")
    flags, others = parser.parse_known_args(argv)
    if flags.chunk is not None and flags.chunk < 1:
        parser.error("--chunk must be 1 or more")
    if not flags.model:
        if others:
            parser.error(f"unrecognized arguments: {' '.join(others)}")
        if flags.chat_template or flags.default_chat_template_kwargs:
            parser.error("a chat template and its options need --model")
        if not (flags.format or flags.tool_call_parser or flags.reasoning_parser):
            parser.error("give --model, --format, --tool-call-parser or --reasoning-parser")
    return flags, others


def _closers_of_open_reasoning(
    checkpoint: "Checkpoint", detection: "Detection", flags: argparse.Namespace
) -> list[str]:
    """Text with one of these goes on from the model's prompt. A pasted call alone does not."""
    from toolwire.models.detection.detect import prompt_builder
    from toolwire.models.prompt.reasoning import markers
    from toolwire.models.request.conversation import Conversation, Message
    from toolwire.models.request.trace import Trace

    if not checkpoint.template:
        return []
    builder = prompt_builder(checkpoint, detection, flags.default_chat_template_kwargs)
    is_open = builder.render(Conversation([Message("user", "Hi.")]), Trace()).reasoning == "open"
    return [closer for _, closer in markers(detection.format) if is_open]


def _named(flags: argparse.Namespace) -> Format:
    try:
        given, reasoning = named_format(flags), flags.reasoning_parser
        format = load_format(given) if isinstance(given, str) else given
        other = format_for_parser(reasoning, "reasoning") if reasoning else None
    except NeedsModel as error:
        raise UsageError(f"{error}; give --model") from None
    if format and other:
        from toolwire.models.detection.detect import with_reasoning

        return with_reasoning(format, reasoning)
    return format or format_for_parser(reasoning, "reasoning")


def _decode(data: bytes, where: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeError as error:
        raise UsageError(f"{where} is not UTF-8: {error}") from None


def _sample(line: str, where: str) -> RawOutput:
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{where} is not JSON on one line: {error}") from None
    if not isinstance(fields, dict):
        raise UsageError(f"{where} is not a JSON object")
    try:
        return RawOutput.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        raise UsageError(f"{where}: {'.'.join(map(str, fault['loc']))}: {fault['msg']}") from None


def _answer(
    sample: RawOutput, format: Format, closers: list[str], flags: argparse.Namespace, where: str
) -> None:
    is_open = sample.prompt_opens_reasoning
    if is_open is None:
        is_closed = any(closer in sample.output for closer in closers)
        is_open = flags.prompt_opens_reasoning or format.starts_in_reasoning or is_closed
    parser, text = Parser(format, sample.tools, is_open), sample.output
    size = flags.chunk or len(text) or 1
    events = [e for at in range(0, len(text), size) for e in parser.feed(text[at : at + size])]
    _print(fold(events + parser.finish(cut=sample.finish == "length")))
    faults = parser.faults
    for fault in faults[:_MOST_FAULTS]:
        remark("parse", where + _explained(fault, text))
    if len(faults) > _MOST_FAULTS:
        remark("parse", f"{where}{len(faults) - _MOST_FAULTS} more calls break")


def _explained(fault: Fault, text: str) -> str:
    """Where and why, and below that the text with a mark at the place."""

    def place(offset: int) -> str:
        line, column = text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
        return f"line {line}, column {column}"

    def shown(start: int, end: int) -> str:
        return harmless(text[start:end]).replace("\n", r"\n").replace("\t", r"\t")

    at = fault.offset
    before, after = shown(max(at - _SHOWN_BEFORE, fault.start), at), shown(at, at + _SHOWN_AFTER)
    return (
        f"the call that begins at {place(fault.start)} breaks at {place(at)}: {fault.reason}\n"
        f"    {before}{after}\n    {' ' * cell_len(before)}^"
    )


def _print(reply: Reply) -> None:
    # Arguments are JSON already, and decoding them again would round their numbers.
    calls = ", ".join(
        f'{{"name": {_json(call.name)}, "arguments": {call.arguments}}}' for call in reply.calls
    )
    texts = f'"content": {_json(reply.content)}, "reasoning": {_json(reply.reasoning)}'
    line = re.sub(r"[^ -~]", _visible, f'{{{texts}, "tool_calls": [{calls}]}}')
    sys.stdout.buffer.write(f"{line}\n".encode())
    sys.stdout.buffer.flush()


def _json(text: str | None) -> str:
    return json.dumps(text, ensure_ascii=False)


def _visible(character: re.Match[str]) -> str:
    """Escape what could steer a terminal or end a line."""
    return character[0] if character[0].isprintable() else json.dumps(character[0])[1:-1]
