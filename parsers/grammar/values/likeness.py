"""Tell when small schemas say the same, as most arguments of most tools do."""

from typing import Any

MAX_PARTS = 64
_FOR_THE_READER = frozenset(["title", "description", "default", "examples"])
_PLAIN = (str, int, float, bool, type(None))


def likeness(schema: Any) -> tuple[object, ...] | None:
    """Equal for schemas that admit the same. None if it is large, or has properties or a $ref."""
    parts: list[object] = []
    waiting = [schema]
    while waiting:
        if type(node := waiting.pop()) is not dict or len(parts) + len(node) > MAX_PARTS:
            return None
        for keyword, value in node.items():
            if keyword in _FOR_THE_READER:
                continue
            items = value if type(value) is list else (value,)
            if keyword == "$ref" or len(parts) + len(items) > MAX_PARTS:
                return None
            parts.append((keyword, type(value), len(items)))
            if keyword in ("items", "anyOf", "oneOf"):
                waiting += items
            elif all(type(item) in _PLAIN for item in items):
                parts += [(type(item), item) for item in items]  # To Python, 1 equals True.
            else:
                return None
        parts.append(None)
    return tuple(parts)
