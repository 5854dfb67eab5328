"""Flatten a JSON Schema's references and unions into the few shapes that a value may take.

Wherever a schema says more than this understands, the shape is wider than the schema, never
narrower. The check on the finished call catches the rest.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from toolwire.parsers.schema import ANY, Schema, Types, own_types, resolve, type_of

MAX_SHAPES = 256
MAX_STEPS = 4096
_OPENS_OBJECT = ("patternProperties", "if", "dependentSchemas", "dependencies", "$dynamicRef")

Schemas = tuple[Any, ...]
"""Schemas that all apply to one value."""


@dataclass(frozen=True)
class Shape:
    """Schemas that all apply, with no references or unions left to follow."""

    parts: tuple[Schema, ...]

    def all(self, keyword: str, *kinds: type) -> list[Any]:
        return [part[keyword] for part in self.parts if type(part.get(keyword)) in kinds]

    @property
    def types(self) -> Types:
        return ANY.intersection(*map(own_types, self.parts))

    @property
    def choices(self) -> list[Any] | None:
        """The values that `const` or `enum` allow."""
        constants = [[part["const"]] for part in self.parts if "const" in part]
        listed, types = [*constants, *self.all("enum", list)], self.types
        return [value for value in listed[0] if type_of(value) in types] if listed else None

    def counts(self, of: str) -> tuple[int, int | None]:
        """The bounds that minItems and maxItems, or minLength and maxLength, set."""
        least = max([0, *self.all(f"min{of}", int)])
        most = min(self.all(f"max{of}", int), default=None)
        return (least, most) if most is None or least <= most else (0, None)

    def integer_range(self) -> tuple[int | None, int | None]:
        lows = [math.ceil(x) for x in self._bounds("minimum")]
        lows += [math.floor(x) + 1 for x in self._bounds("exclusiveMinimum")]
        highs = [math.floor(x) for x in self._bounds("maximum")]
        highs += [math.ceil(x) - 1 for x in self._bounds("exclusiveMaximum")]
        return max(lows, default=None), min(highs, default=None)

    @property
    def may_be_negative(self) -> bool:
        return all(x < 0 for x in self._bounds("minimum") + self._bounds("exclusiveMinimum"))

    @property
    def properties(self) -> dict[str, Schemas]:
        found: dict[str, Schemas] = {}
        for properties in self.all("properties", dict):
            for key, schema in properties.items():
                found[key] = (*found.get(key, ()), schema)
        return found | {key: () for key in self.required if key not in found}

    @property
    def required(self) -> list[str]:
        return [key for keys in self.all("required", list) for key in keys if type(key) is str]

    def other_keys(self, is_arguments: bool) -> Schemas | None:
        """What undeclared keys may hold, or None if there are to be none.

        A schema that lists its properties and is silent on others counts as closed, so that a
        misspelt key is steered to the declared one.
        """
        if any(keyword in part for part in self.parts for keyword in _OPENS_OBJECT):
            return ()
        stated = self.all("additionalProperties", bool, dict)
        stated = stated or self.all("unevaluatedProperties", bool, dict)
        if stated:
            return None if False in stated else tuple(stated)
        listed = self.all("properties", dict)
        return None if any(listed) or (listed and is_arguments) else ()

    @property
    def items(self) -> tuple[list[Schemas], Schemas]:
        """The schemas of the first items, one by one, and of all others."""
        if tuples := self.all("prefixItems", list):
            owner = next(part for part in self.parts if part.get("prefixItems") is tuples[0])
            return [(item,) for item in tuples[0]], (owner.get("items"),)
        if tuples := self.all("items", list):
            return [(item,) for item in tuples[0]], ()
        return [], tuple(self.all("items", dict, bool))

    def _bounds(self, keyword: str) -> list[float]:
        return [bound for bound in self.all(keyword, int, float) if abs(bound) < 1e19]


def shapes_of(root: Schema, schemas: Schemas) -> list[Shape]:
    """The shapes of which a value must have one. With none, no value fits."""
    shapes: list[Shape] = []
    work: list[tuple[dict[int, Schema], Schemas]] = [({}, schemas)]
    for _ in range(MAX_STEPS):
        if not work:
            return shapes
        parts, pending = work.pop()
        if not pending:
            shapes.append(Shape(tuple(parts.values())))
        elif pending[0] is not False:
            work += reversed(list(_expand(root, parts, pending[0], pending[1:])))
        if len(shapes) > MAX_SHAPES:
            break
    return [Shape(())]


def _expand(
    root: Schema, parts: dict[int, Schema], schema: Any, pending: Schemas
) -> Iterator[tuple[dict[int, Schema], Schemas]]:
    if not isinstance(schema, Mapping) or id(schema) in parts:
        yield parts, pending
        return
    parts = {**parts, id(schema): schema}
    pending = (resolve(root, schema.get("$ref")), *_listed(schema, "allOf"), *pending)
    if "anyOf" in schema and "oneOf" in schema:
        pending = (*pending, {"oneOf": schema["oneOf"]})
    for branch in _listed(schema, "anyOf") or _listed(schema, "oneOf") or [None]:
        yield parts, (branch, *pending)


def _listed(schema: Schema, keyword: str) -> Sequence[Any]:
    found = schema.get(keyword)
    return found if isinstance(found, list) else []
