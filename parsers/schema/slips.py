"""Slips in a JSON Schema that have only one meaning."""

import json
import re
from collections.abc import Callable, Mapping
from typing import Any

_SYNONYMS = {
    "string": "str",
    "integer": "int int32 int64 long",
    "number": "float float32 float64 double",
    "boolean": "bool",
    "null": "none nonetype",
    "array": "list tuple",
    "object": "dict map",
    "any": "type_unspecified",
}
_TYPES = {name: meant for meant, names in _SYNONYMS.items() for name in (meant, *names.split())}
_PROPER = frozenset(_SYNONYMS) - {"any"}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(?:\.[0-9]+)?(?:[eE][-+]?[0-9]{1,2})?")
_MAY_BE_NULL = ("const", "default")
_EXCLUSIVE = {"exclusiveMinimum": "minimum", "exclusiveMaximum": "maximum"}


def _type(value: Any) -> Any:
    names = value if isinstance(value, list) else [value]
    if not all(name is None or isinstance(name, str) for name in names):
        return value
    # `List[str]` is an array at the least.
    meant = [_TYPES.get(str(name).partition("[")[0].strip().lower(), name) for name in names]
    if "any" in meant:
        return None
    return list(dict.fromkeys(meant)) if isinstance(value, list) else meant[0]


def _bound(value: Any) -> Any:
    is_number = isinstance(value, str) and _NUMBER.fullmatch(value.strip())
    return json.loads(value.strip()) if is_number else value


def _truth(value: Any) -> Any:
    is_text = isinstance(value, str)
    return {"true": True, "false": False}.get(value.lower(), value) if is_text else value


def _required(value: Any) -> Any:
    """Draft 3's `true` or `false` on a property is passed over."""
    if not isinstance(value, list):
        return None
    return list(dict.fromkeys(value)) if all(isinstance(key, str) for key in value) else value


_COUNTS = [end + what for end in ("min", "max") for what in ("Length", "Items", "Properties")]
_BOUNDS = [*_EXCLUSIVE, *_EXCLUSIVE.values(), "multipleOf", "minContains", "maxContains", *_COUNTS]
_READERS: dict[str, Callable[[Any], Any]] = {
    "type": _type,
    "required": _required,
    "properties": lambda value: {} if value == [] else value,  # As PHP writes an empty map.
    **dict.fromkeys(_BOUNDS, _bound),
    **dict.fromkeys(["additionalProperties", "uniqueItems", "nullable"], _truth),
}


def mended(schema: Mapping[str, Any]) -> Mapping[str, Any]:
    """One schema's own keywords as they were meant. Without a slip, it is returned itself."""
    changes: dict[str, Any] = {}
    for keyword, value in schema.items():
        if value is None:
            if keyword not in _MAY_BE_NULL:
                changes[keyword] = None
        elif keyword in _READERS and not (keyword == "type" and str(value) in _PROPER):
            if (meant := _READERS[keyword](value)) is not value and meant != value:
                changes[keyword] = meant
            elif keyword in _EXCLUSIVE and isinstance(value, bool):  # Draft 4's flag on a bound.
                changes[keyword] = _bound(schema.get(_EXCLUSIVE[keyword])) if value else None
    if not changes:
        return schema
    return {k: v for k, v in {**schema, **changes}.items() if v is not None or k not in changes}
