"""What a JSON Schema says about types, followed through references and unions."""

import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any
from urllib.parse import unquote

Schema = Mapping[str, Any]
Types = frozenset[str]

ANY: Types = frozenset({"string", "integer", "number", "boolean", "null", "array", "object"})
"""Here "number" stands for the numbers that are not integers."""


def resolve(root: Schema, reference: object) -> Any:
    """What a local `$ref` points to, or None."""
    if not isinstance(reference, str) or not re.match(r"#(/|$)", reference):
        return None
    target: Any = root
    for step in unquote(reference).split("/")[1:]:
        key = step.replace("~1", "/").replace("~0", "~")
        if isinstance(target, list) and re.fullmatch(r"0|[1-9][0-9]{0,8}", key):
            target = target[int(key)] if int(key) < len(target) else None
        else:
            target = target.get(key) if isinstance(target, Mapping) else None
    return target


def type_of(value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        return "integer"
    names = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array"}
    return "null" if value is None else names.get(type(value), "object")


def admits_nothing(schema: object) -> bool:
    """`false`, or `{"not": {}}`, which zod writes for "undefined"."""
    if not isinstance(schema, Mapping):
        return schema is False
    return schema.get("not") is True or schema.get("not") == {}


def declared_keys(schema: object) -> set[str]:
    """The keys that a schema names at any depth, mixed with its keywords."""
    keys: set[object] = set()
    work, seen = [schema], set()
    while work:
        if isinstance(node := work.pop(), Mapping | list) and id(node) not in seen:
            seen.add(id(node))
            work += node.values() if isinstance(node, Mapping) else node
            if isinstance(node, Mapping):
                required = node["required"] if isinstance(node.get("required"), list) else []
                keys.update(node, (key for key in required if isinstance(key, str)))
    return {key for key in keys if isinstance(key, str)}


def own_types(schema: Schema) -> Types:
    """The types that a schema's own `type`, `enum` and `const` leave open."""
    if admits_nothing(schema):
        return frozenset()
    types, declared = ANY, schema.get("type")
    names = declared if isinstance(declared, list) else [declared]
    if known := frozenset(name for name in names if isinstance(name, str) and name in ANY):
        types = known | {"integer"} if "number" in known else known
    values = [schema["const"]] if "const" in schema else schema.get("enum")
    if isinstance(values, list):
        types &= frozenset(map(type_of, values))
    return types | {"null"} if schema.get("nullable") is True else types


def argument_types(root: Schema, key: str) -> Types:
    """The types that a tool's schema allows for one argument."""

    def of_key(schema: Schema) -> Types | None:
        properties = schema.get("properties")
        if isinstance(properties, Mapping) and key in properties:
            return _combine(root, properties[key], own_types, {})
        others = schema.get("additionalProperties")
        return _combine(root, others, own_types, {}) if isinstance(others, Mapping) else None

    return _combine(root, root, of_key, {}) or ANY


class Place:
    """A place in a tool's arguments, with every schema that may apply there."""

    def __init__(self, root: Schema, schemas: list[Any]) -> None:
        self._root, self._schemas = root, schemas

    @cached_property
    def types(self) -> Types:
        found = (_combine(self._root, schema, own_types, {}) for schema in self._schemas)
        return frozenset().union(*filter(None, found))

    @cached_property
    def keys(self) -> set[str]:
        return {key for properties in self._all("properties", Mapping) for key in properties}

    @cached_property
    def is_open(self) -> bool:
        """Whether undeclared keys are to be expected."""
        others = self._all("additionalProperties", object) + self._all("patternProperties", Mapping)
        return not self.keys or any(schema is not False for schema in others)

    @property
    def limits_text(self) -> bool:
        return any(word in part for part in self._parts for word in ("enum", "const", "pattern"))

    def member(self, key: str) -> "Place":
        declared = [one[key] for one in self._all("properties", Mapping) if key in one]
        return Place(self._root, declared or self._all("additionalProperties", Mapping))

    def item(self, position: int) -> "Place":
        tuples = self._all("prefixItems", list) + self._all("items", list)
        placed = [one[position] for one in tuples if position < len(one)]
        return Place(self._root, placed or self._all("items", Mapping))

    def _all(self, keyword: str, kind: type) -> list[Any]:
        return [p[keyword] for p in self._parts if keyword in p and isinstance(p[keyword], kind)]

    @cached_property
    def _parts(self) -> list[Schema]:
        parts: dict[int, Schema] = {}
        work = list(self._schemas)
        while work:
            if isinstance(schema := work.pop(), Mapping) and id(schema) not in parts:
                parts[id(schema)] = schema
                work.append(resolve(self._root, schema.get("$ref")))
                for keyword in "allOf", "anyOf", "oneOf":
                    work += schema[keyword] if isinstance(schema.get(keyword), list) else []
        return list(parts.values())


def _combine(
    root: Schema,
    schema: object,
    ask: Callable[[Schema], Types | None],
    seen: dict[int, Types | None],
    depth: int = 0,
) -> Types | None:
    """Put a question to a schema and to all that it is composed of. None is no answer."""
    if schema is True:
        return ask({})
    if not isinstance(schema, Mapping) or id(schema) in seen or depth > 64:
        return seen.get(id(schema))
    seen[id(schema)] = None

    def answers(parts: object) -> list[Types]:
        listed = parts if isinstance(parts, list) else []
        found = (_combine(root, part, ask, seen, depth + 1) for part in listed)
        return [types for types in found if types is not None]

    limits = [] if (own := ask(schema)) is None else [own]
    limits += answers([resolve(root, schema.get("$ref"))]) + answers(schema.get("allOf"))
    for keyword in "anyOf", "oneOf":
        if branches := answers(schema.get(keyword)):
            limits.append(frozenset().union(*branches))
    seen[id(schema)] = ANY.intersection(*limits) if limits else None
    return seen[id(schema)]
