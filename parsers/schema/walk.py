"""What a JSON Schema means, and what it says about types, through references and unions."""

import copy
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any, NamedTuple, TypeVar
from urllib.parse import unquote

from toolwire.parsers.schema.ecma import quick_match
from toolwire.parsers.schema.slips import mended

Schema = Mapping[str, Any]
Types = frozenset[str]
T = TypeVar("T")
S = TypeVar("S", bound=Schema)

ANY: Types = frozenset({"string", "integer", "number", "boolean", "null", "array", "object"})
"""Here "number" stands for the numbers that are not integers."""

_BY_NAME = {"properties", "patternProperties", "$defs", "definitions"}
_BY_NAME |= {"dependentSchemas", "dependencies"}
_APPLIED = {"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "contains", "propertyNames"}
_APPLIED |= {"items", "prefixItems", "additionalItems", "unevaluatedItems"}
_APPLIED |= {"additionalProperties", "unevaluatedProperties"}
_LEADING_ON = frozenset({*_BY_NAME, *_APPLIED, "$ref"})
_IN_PLACE = {"$ref", "allOf", "anyOf", "oneOf", "then", "else", "dependentSchemas", "dependencies"}
_MAX_DEPTH = 64
_PATTERN_CHARACTERS, _LEAST_PER_PATTERN = 512, 64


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


def listed(schema: Schema, keyword: str) -> list[Any]:
    found = schema.get(keyword)
    return found if isinstance(found, list) else []


def named(schema: Schema, keyword: str) -> Schema:
    found = schema.get(keyword)
    return found if isinstance(found, Mapping) else {}


def items_of(schema: Schema) -> tuple[list[Any], Any]:
    """The schemas of an array's first items, and that of the others or None, in any draft."""
    if isinstance(rest := schema.get("items"), list):
        return rest, schema.get("additionalItems")
    return listed(schema, "prefixItems"), rest


def subschemas(root: Schema) -> Iterator[dict[str, Any]]:
    """Each schema within one, once. Data, such as a `default`, holds none."""
    work: list[Any] = [root]
    seen = set()
    while work:
        if not isinstance(node := work.pop(), dict) or id(node) in seen:
            continue
        seen.add(id(node))
        yield node
        for keyword in _LEADING_ON.intersection(node):
            value = node[keyword]
            if keyword == "$ref":
                work.append(resolve(root, value))
            elif keyword in _BY_NAME:
                work += value.values() if isinstance(value, dict) else ()
            else:
                work += value if isinstance(value, list) else [value]


def as_meant(schema: S) -> S:
    """A copy with every slip mended, or the schema itself if it has none."""
    if all(mended(node) is node for node in subschemas(schema)):
        return schema
    schema = copy.deepcopy(schema)
    for node in subschemas(schema):
        if (meant := mended(node)) is not node:
            node.clear()
            node.update(meant)
    return schema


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
    """The keys that a schema names at any depth, constants included, mixed with its keywords."""
    keys: set[object] = set()
    work, seen = [schema], set()
    while work:
        if isinstance(node := work.pop(), Mapping | list) and id(node) not in seen:
            seen.add(id(node))
            work += node.values() if isinstance(node, Mapping) else node
            if isinstance(node, Mapping):
                keys.update(node, (key for key in listed(node, "required") if isinstance(key, str)))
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
    return Place(root, [root]).member(key).types or ANY


class _Found(NamedTuple):
    """What a place allows in any case, and what it asks for under some condition."""

    always: Types
    perhaps: Types = frozenset()

    @property
    def settled(self) -> Types:
        return (self.perhaps or ANY) if self.always == ANY else self.always


def _join_types(keyword: str, found: list[_Found]) -> _Found:
    always = [each.always for each in found]
    if keyword == "allOf":
        return _Found(ANY.intersection(*always), frozenset().union(*(f.perhaps for f in found)))
    settled = frozenset().union(*(each.settled for each in found))
    return _Found(frozenset().union(*always) if keyword == "anyOf" else ANY, settled)


def _join_schemas(keyword: str, schemas: list[Any]) -> Schema:
    return {"then": {"anyOf": schemas}} if keyword == "then" else {keyword: schemas}


class Place:
    """A place in a tool's arguments, with every schema that may apply there."""

    def __init__(self, root: Schema, schemas: list[Any]) -> None:
        self._root = root
        self._schema = schemas[0] if len(schemas) == 1 else {"anyOf": schemas}

    @cached_property
    def types(self) -> Types:
        found = self._ask(lambda schema: _Found(own_types(schema)), _join_types)
        return found.settled if found else ANY

    @cached_property
    def keys(self) -> set[str]:
        return {key for part in self._parts for key in named(part, "properties")}

    @cached_property
    def is_open(self) -> bool:
        """Whether undeclared keys are to be expected."""
        return not self.keys or any(
            part.get("additionalProperties", False) is not False or "patternProperties" in part
            for part in self._parts
        )

    @property
    def limits_text(self) -> bool:
        return any(word in part for part in self._parts for word in ("enum", "const", "pattern"))

    def member(self, key: str) -> "Place":
        left = _PATTERN_CHARACTERS  # This runs on the event loop.

        def of_key(schema: Schema) -> Any:
            nonlocal left
            properties, others = named(schema, "properties"), schema.get("additionalProperties")
            sure = [properties[key]] if key in properties else []
            unsure: list[Any] = []
            for pattern, wanted in named(schema, "patternProperties").items():
                left -= max(len(pattern), _LEAST_PER_PATTERN)
                matches = quick_match(pattern, key) if left >= 0 else None
                if matches is not False:
                    (sure if matches else unsure).append(wanted)
            if not sure and isinstance(others, Mapping):
                (unsure if unsure else sure).append(others)
            sure += [_join_schemas("then", unsure)] if unsure else []
            return {"allOf": sure} if len(sure) > 1 else next(iter(sure), None)

        return Place(self._root, [self._ask(of_key, _join_schemas)])

    def item(self, position: int) -> "Place":
        def at_position(schema: Schema) -> Any:
            first, rest = items_of(schema)
            return first[position] if position < len(first) else rest

        return Place(self._root, [self._ask(at_position, _join_schemas)])

    @cached_property
    def _parts(self) -> list[Schema]:
        parts: list[Schema] = []
        self._ask(parts.append, _join_schemas)
        return parts

    def _ask(
        self, ask: Callable[[Schema], T | None], join: Callable[[str, list[T]], T]
    ) -> T | None:
        """Put a question to the schema and to all that it is composed of. None is no answer.

        `join` makes one answer of those that all hold (`allOf`), of which one holds (`anyOf`),
        or that hold only under a condition (`then`).
        """
        if type(self._schema) is dict and _IN_PLACE.isdisjoint(self._schema):
            return ask(mended(self._schema))  # Most are this plain.
        seen: dict[int, T | None] = {}

        def answers(parts: list[Any], depth: int) -> list[T]:
            found = [walk(part, depth + 1) for part in parts]
            return [answer for answer in found if answer is not None]

        def walk(schema: object, depth: int) -> T | None:
            if schema is True:
                return ask({})
            if not isinstance(schema, Mapping) or id(schema) in seen or depth > _MAX_DEPTH:
                return seen.get(id(schema))
            seen[id(schema)] = None
            found = [] if (own := ask(mended(schema))) is None else [own]
            if not _IN_PLACE.isdisjoint(schema):
                found += answers([resolve(self._root, schema.get("$ref"))], depth)
                found += answers(listed(schema, "allOf"), depth)
                outcomes = answers([schema.get("then"), schema.get("else")], depth)
                dependent = named(schema, "dependentSchemas"), named(schema, "dependencies")
                groups = [
                    ("anyOf", answers(listed(schema, "anyOf"), depth)),
                    ("anyOf", answers(listed(schema, "oneOf"), depth)),
                    ("anyOf" if len(outcomes) == 2 else "then", outcomes),
                    (
                        "then",
                        answers([part for each in dependent for part in each.values()], depth),
                    ),
                ]
                found += [join(keyword, group) for keyword, group in groups if group]
            seen[id(schema)] = join("allOf", found) if len(found) > 1 else next(iter(found), None)
            return seen[id(schema)]

        return walk(self._schema, 0)
