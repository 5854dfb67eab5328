"""Write calls, results and tool definitions in a format, for templates that cannot."""

import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any

from toolwire.parsers.escapes import with_cdata, with_entities
from toolwire.parsers.events import Call
from toolwire.parsers.formats.patterns import Pattern, opener, write_pattern
from toolwire.parsers.formats.spec import Dialect, Format
from toolwire.parsers.reading.literals import BARE_KEY, WORDS, PythonReader, read_whole
from toolwire.parsers.reading.parser import ToolDefinitions
from toolwire.parsers.reading.value_ends import is_word
from toolwire.parsers.schema.walk import type_of

EXAMPLE = Call("tool_name", '{"argument_name": "value"}')


def write_calls(format: Format, calls: Sequence[Call], first_index: int = 0) -> str:
    """The text that a model writes to make these calls."""
    dialect = format.dialects[0]
    first = dialect.lead if dialect.opener_in_prompt else (*dialect.start, *dialect.head)
    written = (
        _call(dialect, dialect.head if n else first, call, first_index + n, n + 1)
        for n, call in enumerate(calls)
    )
    return write_pattern(dialect.separator).join(written) + write_pattern(dialect.end) * bool(calls)


def write_result(format: Format, text: str) -> str:
    """A tool's result, marked so that a model can tell it from the user's own words."""
    return format.result.replace("{text}", text)


def describe_tools(format: Format, tools: ToolDefinitions) -> str:
    """System-prompt text that lists the tools and shows how to call them."""
    slots = {
        "{tools}": "\n".join(_json(tool.get("function", tool)) for tool in tools),
        "{example}": write_calls(format, [EXAMPLE]),
    }
    return re.sub(r"\{tools\}|\{example\}", lambda slot: slots[slot[0]], format.instructions)


def short_id(call_id: str) -> str:
    """Nine letters or digits, always the same for one id."""
    if re.fullmatch(r"[A-Za-z0-9]{9}", call_id):
        return call_id
    return hashlib.sha256(call_id.encode(errors="replace")).hexdigest()[:9]


def gemma_key(key: str, quote: str) -> str:
    return key if _is_bare(key) else gemma_literal(key, quote)


def python_key(key: str) -> str:
    return key if _is_bare(key) else repr(key)


def tag_key(key: str, dialect: Dialect) -> str:
    return key.replace("&", "&amp;").replace('"', "&quot;") if dialect.escaped_keys else key


def gemma_literal(value: Any, quote: str) -> str:
    if isinstance(value, dict):
        items = (f"{gemma_key(k, quote)}:{gemma_literal(value[k], quote)}" for k in sorted(value))
        return f"{{{','.join(items)}}}"
    if isinstance(value, list):
        return f"[{','.join(gemma_literal(item, quote) for item in value)}]"
    if isinstance(value, str) and (value + quote).index(quote) == len(value):
        return f"{quote}{value}{quote}"
    return _json(value)


def _is_bare(key: str) -> bool:
    return bool(key and key == key.strip() and BARE_KEY.fullmatch(key))


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _call(dialect: Dialect, head: Pattern, call: Call, index: int, number: int) -> str:
    arguments = json.loads(call.arguments)
    slots = {
        "name": call.name,
        "id": short_id(call.id or str(index)),
        "index": str(index),
        "number": str(number),
    }
    if dialect.in_object:
        separators = (",", ":") if dialect.envelope.is_compact else None
        text = json.dumps(arguments, ensure_ascii=False, separators=separators)
        body = dialect.envelope.write(slots | {"arguments": text})
    elif dialect.values == "tags":
        body = _parameters(dialect, arguments.items())
    elif dialect.values == "python":
        body = f"({', '.join(f'{python_key(key)}={value!r}' for key, value in arguments.items())})"
    elif dialect.values == "gemma":
        body = gemma_literal(arguments, dialect.quote)
    else:
        body = _json(arguments)
    return f"{write_pattern(head, slots)}{body}{write_pattern(dialect.tail, slots)}"


def _parameters(dialect: Dialect, members: Iterable[tuple[str, Any]]) -> str:
    return dialect.parameter_separator.join(_parameter(dialect, *member) for member in members)


def _parameter(dialect: Dialect, key: str, value: Any) -> str:
    form, kind = dialect.parameters[0], type_of(value)
    slots = {
        "key": tag_key(key, dialect),
        "string": _json(isinstance(value, str)),
        "type": dialect.type_word(kind)
        if dialect.type_names
        else kind.replace("integer", "number"),
    }
    head, closer = (
        write_pattern(form.head, slots),
        form.closer.written.replace("{key}", slots["key"]),
    )
    return f"{head}{form.before}{tag_value(value, dialect)}{form.after}{closer}{form.spacing}"


def tag_value(value: Any, dialect: Dialect) -> str:
    if dialect.item_key and isinstance(value, list | dict) and _fits_elements(value, dialect):
        items = value.items() if isinstance(value, dict) else ((dialect.item_key, v) for v in value)
        return _parameters(dialect, items)
    is_raw = isinstance(value, str) and dialect.strings != "json"
    text: str = value if is_raw else repr(value) if dialect.python_values else _json(value)
    if dialect.strings == "entities":
        is_quoted = dialect.parameters[0].closer.written.startswith(tuple("\"'"))
        return with_entities(text, quotes=is_raw and is_quoted)
    return with_cdata(text) if dialect.strings == "cdata" else text


def _fits_elements(value: Any, dialect: Dialect) -> bool:
    """Whether elements would read back as this value even without a schema. JSON always does."""
    if isinstance(value, str):
        is_typed = value.strip() in WORDS or read_whole(value, PythonReader)
        tags = (*opener(dialect.parameters[0].head), dialect.parameters[0].closer_start)
        return not is_typed and not any(tag in value for tag in tags)
    if isinstance(value, dict):
        keys_fit = all(map(is_word, value)) and dialect.item_key not in value
        return keys_fit and _fits_elements(list(value.values()), dialect)
    if isinstance(value, list):
        return bool(value) and all(_fits_elements(item, dialect) for item in value)
    return True
