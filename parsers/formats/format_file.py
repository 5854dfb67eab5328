"""Read and check a format file. docs/formats.md explains its keys."""

import tomllib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from toolwire.parsers.events import Call, fold
from toolwire.parsers.formats.call_patterns import GAP, compile_call, compile_parameter, marked
from toolwire.parsers.formats.envelope import Envelope
from toolwire.parsers.formats.file_errors import explain_key, explain_toml
from toolwire.parsers.formats.patterns import (
    Gap,
    compile_pattern,
    join,
    opener,
    split,
    stripped,
    write_pattern,
)
from toolwire.parsers.formats.spec import Dialect, Enclosure, Format, Strings, Values
from toolwire.parsers.reading.parser import Parser
from toolwire.parsers.reading.value_ends import is_word
from toolwire.parsers.writing.writer import write_calls

INSTRUCTIONS = """\
You can call these tools:
{tools}

To call a tool, write exactly this form, with the tool's own name and arguments:
{example}
The result arrives in the next message. When no tool is needed, answer in plain text."""

OneOrMore = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
Aliases = list[Annotated[list[str], Field(min_length=2)]]
JsonType = Literal["string", "integer", "number", "boolean", "null", "array", "object"]
THINK = "<think>{text}</think>"
VERSION = 1
PLAIN_KEYS = (
    *("values", "parameter_separator", "strings", "item_key", "quote", "python_values"),
    *("quotes_all", "escaped_keys", "at_start", "declared_only", "read_only"),
)
"""The keys that a `Dialect` holds just as the file gives them."""
_TAG_KEYS = ("parameter_separator", "strings", "item_key", "type_names")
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
    parameter_separator: str = ""
    strings: Strings = "raw"
    item_key: str = ""
    type_names: dict[JsonType, Annotated[str, Field(pattern=r"^[\w.-]+$")]] = {}
    object: str = ""
    arguments_key: Literal["arguments", "parameters"] = "arguments"
    quote: str = Field('<|"|>', min_length=1)
    quotes_all: bool = False
    python_values: bool = False
    escaped_keys: bool = False
    at_start: bool = False
    declared_only: bool = False
    opener_optional: bool = False
    opener_in_prompt: bool = False
    read_only: bool = False


class FormatKeys(DialectKeys):
    version: int
    name: str = Field(pattern=r"^[\w.-]+$")
    models: str = ""
    dialects: list[DialectKeys] = []
    aliases: Aliases = []
    reasoning: OneOrMore = [THINK]
    reasoning_anywhere: bool = False
    answer: str | None = None
    ignore: OneOrMore = []
    result: str = "<tool_response>\n{text}\n</tool_response>"
    instructions: str = INSTRUCTIONS
    call_id: str | None = None
    stops: OneOrMore = []
    detect: list[OneOrMore] = []
    priority: int = 0
    suffixed: bool = False
    tool_parsers: OneOrMore = []
    reasoning_parsers: OneOrMore = []


def read_format(text: str, origin: str) -> Format:
    try:
        return build_format(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise FormatError(f"{origin}: {explain_toml(error, text)}") from None
    except FormatError as error:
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
    _check_use(keys, [dialect for _, dialect in dialects])
    with _blame("reasoning"):
        reasoning = tuple(map(_reasoning, keys.reasoning))
    with _blame("answer"):
        answer = _block(keys.answer) if keys.answer else None
    with _blame("ignore"):
        ignore = tuple(marked(compile_pattern(text, ["header"], [])) for text in keys.ignore)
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
        suffixed=keys.suffixed,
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
        causes = (explain_key(fault, FormatKeys.model_fields) for fault in error.errors())
        raise FormatError("; ".join(causes)) from None


def _try_out(format: Format) -> None:
    """A sample shows the faults that no rule foresees."""
    text = write_calls(format, _SAMPLES)
    parser = Parser(format)
    reply = fold(parser.feed(text) + parser.finish())
    calls = [Call(call.name, call.arguments) for call in reply.calls]
    if calls == _SAMPLES and not reply.content:
        return
    if parser.faults:
        cause = f"after {text[: parser.faults[0].offset]!r}, {parser.faults[0].reason}"
    elif reply.content:
        cause = f"{reply.content!r} is left over as text"
    else:
        cause = f"they come back as {', '.join(f'{c.name} {c.arguments}' for c in calls) or 'none'}"
    raise ValueError(f"calls written this way cannot be read back: {text!r}; {cause}")


def _check_use(keys: FormatKeys, dialects: Sequence[Dialect]) -> None:
    """A key that no dialect can use would be passed over in silence."""
    given = {key for one in (keys, *keys.dialects) for key in one.model_dump(exclude_defaults=True)}
    if "object" in given and not any(dialect.in_object for dialect in dialects):
        raise FormatError("object: has no effect unless call holds {object}")
    for key in _TAG_KEYS:
        if key in given and not any(dialect.parameters for dialect in dialects):
            raise FormatError(f'{key}: has no effect unless values = "tags"')


@contextmanager
def _blame(key: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise FormatError(f"{key}: {error}") from None


def _dialects(keys: DialectKeys, aliases: Aliases, where: str) -> Iterator[Dialect]:
    unused = (*_TAG_KEYS * (keys.values != "tags"), *["object"] * ("{object}" not in keys.call))
    keys = keys.model_copy(update={key: DialectKeys.model_fields[key].default for key in unused})
    with _blame(f"{where}section"):
        start, end = split(compile_pattern(keys.section, ["calls"], aliases), "calls")
    with _blame(f"{where}separator"):
        separator = compile_pattern(keys.separator, [], aliases)
    with _blame(f"{where}parameter"):
        if bool(keys.parameter) != (keys.values == "tags"):
            raise ValueError('is needed with values = "tags", and only then')
        parameters = tuple(compile_parameter(text, aliases) for text in keys.parameter)
    with _blame(f"{where}object"):
        envelope = Envelope(keys.object) if keys.object else Envelope.usual(keys.arguments_key)
        envelope.check()
    with _blame(f"{where}call"):
        head, tail, in_object = compile_call(keys.call, keys.values, aliases)
    dialect = Dialect(
        start=join(start, GAP) if start else (),
        head=head,
        tail=tail,
        separator=join(GAP, separator, GAP),
        end=join(GAP, end) if end else (),
        in_object=in_object,
        parameters=parameters,
        envelope=envelope,
        type_names=tuple(sorted(keys.type_names.items())),
        opener_in_prompt=False,
        **keys.model_dump(include=set(PLAIN_KEYS)),
    )
    for key, rule in _broken_rules(keys, dialect):
        raise FormatError(f"{where}{key}: {rule}")
    if not (keys.opener_in_prompt and keys.at_start):
        yield dialect
    if keys.opener_optional:
        yield dialect.without_opener()
    if keys.opener_in_prompt:
        yield dialect.opened_by_prompt()


def _broken_rules(keys: DialectKeys, dialect: Dialect) -> Iterator[tuple[str, str]]:
    """The rules that tie several keys together."""
    is_markerless = keys.at_start and dialect.in_object and not keys.opener_in_prompt
    if "" in dialect.openers:
        yield "call", "must begin with a marker, and one of the aliases leaves that empty"
    if not (dialect.openers or is_markerless):
        other = "; if the prompt writes that marker, add it and set opener_in_prompt = true"
        yield "call", f"must begin with a marker, or stand in a section that does{other}"
    if dialect.name_is_last and (keys.at_start or keys.opener_in_prompt):
        yield "call", "with at_start or opener_in_prompt, {name} must stand before {arguments}"
    if keys.quotes_all and keys.values != "gemma":
        yield "quotes_all", 'has no effect unless values = "gemma"'
    if keys.opener_optional and not dialect.has_second_marker:
        yield "opener_optional", "a second marker must follow the first"
    if dialect.parameters and not dialect.call_ends:
        yield "call", "tagged arguments need a marker after them, or one that begins the next call"
    for form in dialect.parameters:
        if not (opener(form.head) or form.closer.spellings or dialect.between_values(form)):
            ways = "add a marker or a newline after {value}, or set parameter_separator"
            yield "parameter", f"nothing shows where a value ends; {ways}"
        if keys.item_key and not (opener(form.head) and form.closer.spellings):
            yield "item_key", "nested elements need a parameter with a marker on each side"
    if keys.item_key and not is_word(keys.item_key):
        yield "item_key", "must be a key such as item, without its markup"


def _block(text: str) -> Enclosure:
    before, after = split(compile_pattern(text, ["text", "header"], []), "text")
    opens, closes = stripped(before), stripped(after)
    if not (opens or closes):
        raise ValueError("needs a marker before or after {text}")
    opens, closes = opens and marked(opens), closes and marked(closes)
    # Alone, an opener that is a word would also match the start of a longer one.
    if not closes and isinstance(gap := before[-1], Gap) and gap.written:
        is_a_word = is_word(write_pattern(opens)[-1])
        opens = (*opens, Gap(gap.written, required=True)) if is_a_word else opens
    return Enclosure(opens, closes)


def _reasoning(text: str) -> Enclosure:
    if not (block := _block(text)).close:
        raise ValueError("needs a marker after {text}, or reasoning would never end")
    return block
