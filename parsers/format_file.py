"""Read and check a format file. docs/formats.md explains its keys."""

import difflib
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from toolwire.parsers.events import Call
from toolwire.parsers.parser import parse
from toolwire.parsers.patterns import (
    Gap,
    Markup,
    Pattern,
    Slot,
    compile_pattern,
    join,
    opener,
    solid,
    split,
    write_pattern,
)
from toolwire.parsers.spec import Dialect, Enclosure, Format, Parameter, Values
from toolwire.parsers.writer import write_calls

INSTRUCTIONS = """\
You can call these tools:
{tools}

To call a tool, write exactly this form, with the tool's own name and arguments:
{example}
The result arrives in the next message. When no tool is needed, answer in plain text."""

OneOrMore = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
Aliases = list[Annotated[list[str], Field(min_length=2)]]
GAP = (Gap(),)
VERSION = 1
_SAMPLES = [Call("dim_lamp", '{"level": 40, "room": "attic"}'), Call("read_meter", "{}")]


class FormatError(ValueError):
    """A format that cannot be found or used."""


class DialectKeys(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    call: str = ""
    section: str = "{calls}"
    separator: str = ""
    values: Values = "json"
    parameter: OneOrMore = []
    arguments_key: Literal["arguments", "parameters"] = "arguments"
    quote: str = Field('<|"|>', min_length=1)
    python_values: bool = False
    escaped_keys: bool = False
    at_start: bool = False
    declared_only: bool = False
    opener_optional: bool = False
    read_only: bool = False


class FormatKeys(DialectKeys):
    version: int
    name: str = Field(pattern=r"^[\w.-]+$")
    models: str = ""
    dialects: list[DialectKeys] = []
    aliases: Aliases = []
    reasoning: OneOrMore = ["<think>{text}</think>"]
    reasoning_anywhere: bool = False
    answer: str | None = None
    ignore: OneOrMore = []
    result: str = "<tool_response>\n{text}\n</tool_response>"
    instructions: str = INSTRUCTIONS
    call_id: str | None = None
    stops: OneOrMore = []
    detect: list[OneOrMore] = []
    priority: int = 0
    tool_parsers: OneOrMore = []
    reasoning_parsers: OneOrMore = []


def read_format(text: str, origin: str) -> Format:
    try:
        return build_format(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, FormatError) as error:
        raise FormatError(f"{origin}: {error}") from None


def build_format(table: Mapping[str, Any]) -> Format:
    """Make a format from the keys of a format file."""
    format, places = _compile(table)
    for where, dialect in zip(places, format.dialects, strict=True):
        with _blame(f"{where}call"):
            _try_out(replace(format, dialects=(dialect,)))
    return format


def compile_format(table: Mapping[str, Any]) -> Format:
    """Like `build_format`, but without writing sample calls and reading them back."""
    return _compile(table)[0]


def _compile(table: Mapping[str, Any]) -> tuple[Format, list[str]]:
    """The format, and where in the file each of its dialects is described."""
    keys = _keys(table)
    dialects = [("", dialect) for dialect in _dialects(keys, keys.aliases, "")]
    for number, further in enumerate(keys.dialects):
        merged = keys.model_copy(update=further.model_dump(exclude_unset=True))
        where = f"dialects.{number}."
        dialects += [(where, dialect) for dialect in _dialects(merged, keys.aliases, where)]
    with _blame("reasoning"):
        reasoning = tuple(map(_block, keys.reasoning))
    with _blame("answer"):
        answer = _block(keys.answer) if keys.answer else None
    with _blame("ignore"):
        ignore = tuple(_marked(compile_pattern(text, ["header"], [])) for text in keys.ignore)
    for key, text, slot in (
        ("result", keys.result, "{text}"),
        ("instructions", keys.instructions, "{tools}"),
    ):
        if slot not in text:
            raise FormatError(f"{key}: needs {slot}")
    with _blame("call_id"):
        compile_pattern(keys.call_id or "", ["name", "index", "id"], [])
    format = Format(
        name=keys.name,
        models=keys.models,
        dialects=tuple(dialect for _, dialect in dialects),
        reasoning=reasoning,
        reasoning_anywhere=keys.reasoning_anywhere,
        answer=answer,
        ignore=ignore,
        result=keys.result,
        instructions=keys.instructions,
        call_id=keys.call_id,
        stops=tuple(keys.stops),
        detect=tuple(map(tuple, keys.detect)),
        priority=keys.priority,
        tool_parsers=tuple(keys.tool_parsers),
        reasoning_parsers=tuple(keys.reasoning_parsers),
        aliases=tuple(map(tuple, keys.aliases)),
    )
    return format, [where for where, _ in dialects]


def _keys(table: Mapping[str, Any]) -> FormatKeys:
    if table.get("version") != VERSION:
        found = repr(table["version"]) if "version" in table else "missing"
        raise FormatError(f"version: is {found}, and this toolwire reads only version = {VERSION}")
    try:
        return FormatKeys.model_validate(dict(table))
    except ValidationError as error:
        raise FormatError("; ".join(map(_explain, error.errors()))) from None


def _explain(fault: Mapping[str, Any]) -> str:
    cause, key = fault["msg"], str(fault["loc"][-1])
    if fault["type"] == "extra_forbidden":
        close = difflib.get_close_matches(key, FormatKeys.model_fields, 1)
        cause = f"unknown key, did you mean {close[0]}?" if close else "unknown key"
        cause = "belongs above the first [[dialects]]" if close == [key] else cause
    return f"{'.'.join(map(str, fault['loc']))}: {cause}"


def _try_out(format: Format) -> None:
    """A sample shows the faults that no rule foresees, such as a marker that runs into the name."""
    text = write_calls(format, _SAMPLES)
    reply = parse(text, format)
    if reply.content or [Call(call.name, call.arguments) for call in reply.calls] != _SAMPLES:
        raise ValueError(f"calls written this way cannot be read back: {text!r}")


@contextmanager
def _blame(key: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise FormatError(f"{key}: {error}") from None


def _dialects(keys: DialectKeys, aliases: Aliases, where: str) -> Iterator[Dialect]:
    with _blame(f"{where}section"):
        start, end = split(compile_pattern(keys.section, ["calls"], aliases), "calls")
    with _blame(f"{where}separator"):
        separator = compile_pattern(keys.separator, [], aliases)
    with _blame(f"{where}parameter"):
        if bool(keys.parameter) != (keys.values == "tags"):
            raise ValueError('is needed with values = "tags", and only then')
        parameters = tuple(_parameter(text, aliases) for text in keys.parameter)
    with _blame(f"{where}call"):
        head, tail, in_object = _call(keys, aliases)
        dialect = Dialect(
            start=join(start, GAP) if start else (),
            head=head,
            tail=tail,
            separator=join(GAP, separator, GAP),
            end=join(GAP, end) if end else (),
            values=keys.values,
            in_object=in_object,
            parameters=parameters,
            arguments_key=keys.arguments_key,
            quote=keys.quote,
            python_values=keys.python_values,
            escaped_keys=keys.escaped_keys,
            at_start=keys.at_start,
            declared_only=keys.declared_only,
            read_only=keys.read_only,
        )
        if "" in dialect.openers or not (dialect.openers or (keys.at_start and in_object)):
            raise ValueError("must begin with a marker, or stand in a section that does")
    yield dialect
    if keys.opener_optional:
        if not dialect.has_second_marker:
            raise FormatError(f"{where}opener_optional: a second marker must follow the first")
        yield dialect.without_opener()


def _call(keys: DialectKeys, aliases: Aliases) -> tuple[Pattern, Pattern, bool]:
    in_object = "{object}" in keys.call
    if not in_object and "{arguments}" not in keys.call:
        raise ValueError("needs {name} and {arguments}, or {object} for JSON that holds both")
    if in_object and keys.values != "json":
        raise ValueError('{object} needs values = "json"')
    slots = ["object"] if in_object else ["arguments", "name", "id", "index", "number", "header"]
    head, tail = split(compile_pattern(keys.call, slots, aliases), slots[0])
    if any(isinstance(part, Slot) for part in tail):
        raise ValueError("only markers may follow the arguments")
    if not in_object:
        split(head, "name")
    if keys.values == "tags" and not opener(tail):
        raise ValueError("tagged arguments need a marker after them")
    spaced = head and keys.values in ("json", "tags")
    return join(head, GAP) if spaced else head, join(GAP, tail) if tail else (), in_object


def _parameter(text: str, aliases: Aliases) -> Parameter:
    head, tail = split(compile_pattern(text, ["key", "value", "string", "type"], aliases), "value")
    if not opener(split(_marked(head), "key")[1]):
        raise ValueError("needs a marker after {key}")
    closers = solid(tail)
    if len(closers) != 1 or not isinstance(closers[0], Markup):
        raise ValueError("needs one marker after {value}")
    at = tail.index(closers[0])
    framed = isinstance(head[-1], Gap)
    return Parameter(
        head=head[:-1] if framed else head,
        before=write_pattern(head[-1:]) if framed else "",
        after=write_pattern(tail[:at]),
        closer=closers[0],
        spacing=write_pattern(tail[at + 1 :]),
    )


def _block(text: str) -> Enclosure:
    before, after = split(compile_pattern(text, ["text", "header"], []), "text")
    return Enclosure(_marked(solid(before)), _marked(solid(after)))


def _marked(pattern: Pattern) -> Pattern:
    if not opener(pattern) or not opener(solid(pattern)[-1:]):
        raise ValueError("needs a marker on each side")
    return pattern
