"""Tools, labels and images that no cache has seen."""

import uuid

from tests.kit.client import Json

# Each kind of argument, with a value that fits it.
_KINDS: list[tuple[Json, object]] = [
    ({"type": "string"}, "notes"),
    ({"type": "integer", "minimum": 1, "maximum": 100}, 42),
    ({"type": "boolean"}, True),
    ({"type": "array", "items": {"type": "string"}}, ["a", "b"]),
    ({"type": "string", "enum": ["open", "closed", "all"]}, "open"),
    ({"anyOf": [{"type": "string", "maxLength": 40}, {"type": "null"}]}, "short"),
]


def tools(count: int) -> list[Json]:
    """As an agent brings them from its MCP servers: three to eight keys, two of them required."""
    mark, made = uuid.uuid4().hex[:6], []
    for n in range(count):
        keys = {f"{mark}_{n}_{k}": _KINDS[(n + k) % len(_KINDS)][0] for k in range(3 + n % 6)}
        schema = {"type": "object", "properties": keys, "required": list(keys)[:2]}
        made.append({"type": "function", "function": {"name": f"{mark}_{n}", "parameters": schema}})
    return made


def call_to(tool: Json) -> tuple[str, Json]:
    """The name of one of those tools, and a value for each of its keys."""
    function = tool["function"]
    return function["name"], {
        key: next(value for kind, value in _KINDS if kind == schema)
        for key, schema in function["parameters"]["properties"].items()
    }


def labels(count: int) -> list[str]:
    """They share no more of their beginnings than chance gives."""
    return [uuid.uuid4().hex[:12] for _ in range(count)]


def image(png: bytes) -> bytes:
    """Readers ignore what follows a PNG's end."""
    return png + uuid.uuid4().bytes
