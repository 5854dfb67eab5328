"""Write calls, results and tool definitions in a format, for templates that cannot."""

import hashlib
import json
import re
from collections.abc import Sequence
from typing import Any

from toolwire.parsers.events import Call
from toolwire.parsers.literals import BARE_KEY
from toolwire.parsers.parser import ToolDefinitions
from toolwire.parsers.patterns import write_pattern
from toolwire.parsers.schema import type_of
from toolwire.parsers.spec import Dialect, Format

EXAMPLE = Call("tool_name", '{"argument_name": "value"}')


def write_calls(format: Format, calls: Sequence[Call], first_index: int = 0) -> str:
    """The text that a model writes to make these calls."""
    dialect = format.dialects[0]
    written = (_call(dialect, call, first_index + n, n + 1) for n, call in enumerate(calls))
    body = write_pattern(dialect.separator).join(written)
    return f"{write_pattern(dialect.start)}{body}{write_pattern(dialect.end)}" if calls else ""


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


def _call(dialect: Dialect, call: Call, index: int, number: int) -> str:
    arguments = json.loads(call.arguments)
    slots = {
        "name": call.name,
        "id": short_id(call.id or str(index)),
        "index": str(index),
        "number": str(number),
    }
    if dialect.in_object:
        body = _json({"name": call.name, dialect.arguments_key: arguments})
    elif dialect.values == "tags":
        body = "".join(_parameter(dialect, key, value) for key, value in arguments.items())
    elif dialect.values == "python":
        body = f"({', '.join(f'{python_key(key)}={value!r}' for key, value in arguments.items())})"
    elif dialect.values == "gemma":
        body = gemma_literal(arguments, dialect.quote)
    else:
        body = _json(arguments)
    return f"{write_pattern(dialect.head, slots)}{body}{write_pattern(dialect.tail)}"


def _parameter(dialect: Dialect, key: str, value: Any) -> str:
    form = dialect.parameters[0]
    is_text = isinstance(value, str)
    slots = {
        "key": tag_key(key, dialect),
        "string": _json(is_text),
        "type": type_of(value).replace("integer", "number"),
    }
    text = value if is_text else repr(value) if dialect.python_values else _json(value)
    head = write_pattern(form.head, slots)
    return f"{head}{form.before}{text}{form.after}{form.closer.written}{form.spacing}"
