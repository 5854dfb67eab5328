"""`toolwire parse`: turn a model's raw output into content, reasoning and calls."""

import argparse
import json
import re
import sys
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from toolwire.cli import UsageError
from toolwire.parsers import Format, FormatError, Parser, Reply, fold, load_format


class Sample(BaseModel):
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
    parser = argparse.ArgumentParser(
        prog="toolwire parse",
        description="Read a model's raw output from standard input and print it as JSON.",
    )
    parser.add_argument(
        "--format", required=True, metavar="NAME|FILE", help="see `toolwire formats`"
    )
    parser.add_argument(
        "--jsonl",
        action="store_true",
        help="read one JSON object a line, with `output` and, if wanted, `tools`, `finish` "
        "and `prompt_opens_reasoning`",
    )
    parser.add_argument("--chunk", type=int, metavar="N", help="feed N characters at a time")
    flags = parser.parse_args(argv)
    if flags.chunk is not None and flags.chunk < 1:
        parser.error("--chunk must be 1 or more")
    try:
        format = load_format(flags.format)
    except FormatError as error:
        raise UsageError(str(error)) from None
    if not flags.jsonl:
        output = _decode(sys.stdin.buffer.read(), "the input")
        _print(_parse(Sample(output=output), format, flags.chunk))
        return 0
    for number, line in enumerate(sys.stdin.buffer, 1):
        if text := _decode(line, f"line {number}").strip():
            _print(_parse(_sample(text, f"line {number}"), format, flags.chunk))
    return 0


def _decode(data: bytes, where: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeError as error:
        raise UsageError(f"{where} is not UTF-8: {error}") from None


def _sample(line: str, where: str) -> Sample:
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{where} is not JSON on one line: {error}") from None
    if not isinstance(fields, dict):
        raise UsageError(f"{where} is not a JSON object")
    try:
        return Sample.model_validate(fields)
    except ValidationError as error:
        fault = error.errors()[0]
        raise UsageError(f"{where}: {'.'.join(map(str, fault['loc']))}: {fault['msg']}") from None


def _parse(sample: Sample, format: Format, chunk: int | None) -> Reply:
    parser = Parser(format, sample.tools, bool(sample.prompt_opens_reasoning))
    text = sample.output
    size = chunk or len(text) or 1
    events = [e for at in range(0, len(text), size) for e in parser.feed(text[at : at + size])]
    return fold(events + parser.finish(cut=sample.finish == "length"))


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
