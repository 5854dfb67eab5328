"""Flatten a JSON Schema's references and unions into the few shapes that a value may take.

Wherever a schema says more than this understands, the shape is wider than the schema, never
narrower. The check on the finished call catches the rest.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any, NamedTuple

from toolwire.parsers.schema.walk import (
    ANY,
    Schema,
    Types,
    admits_nothing,
    items_of,
    listed,
    own_types,
    resolve,
    type_of,
)

MAX_SHAPES = 256
_BOUND_PLACES = 12
_OPENS_OBJECT = {"if", "dependentRequired", "dependentSchemas", "dependencies", "$dynamicRef"}
_OPENS_OBJECT |= {"propertyNames", "minProperties"}
_POINTS_OR_DESCRIBES = {"$ref", "allOf", "anyOf", "oneOf", "title", "description", "default"}
_COMBINES = {"$ref", "allOf", "anyOf", "oneOf", "not"}
_LISTS = ("enum", "type", "properties", "required", "prefixItems", "items")
_UNKNOWN = {"additionalProperties": True}
"""Stands for a reference that cannot be followed, and which may declare any key."""

Schemas = tuple[Any, ...]
"""Schemas that all apply to one value."""
Pay = Callable[[int], bool]
"""Takes so many steps of work from a budget, if it has them."""


class Bound(NamedTuple):
    value: Decimal
    exclusive: bool


@dataclass(frozen=True)
class Shape:
    """Schemas that all apply, with no references or unions left to follow."""

    parts: tuple[Schema, ...]
    siblings: tuple["Shape", ...] = ()
    """Other branches of its union, whose keys an object may have too."""

    @property
    def identity(self) -> tuple[int, ...]:
        """The same for all references to one definition, as long as its schemas stay alive."""
        others = (each for shape in self.siblings for each in (0, *shape.identity))
        return (*map(id, self.parts), *others)

    def all(self, keyword: str, *kinds: type) -> list[Any]:
        return [part[keyword] for part in self.parts if type(part.get(keyword)) in kinds]

    @cached_property
    def types(self) -> Types:
        return ANY.intersection(*map(own_types, self.parts))

    @property
    def choices(self) -> list[Any] | None:
        """The values that `const` or `enum` allow."""
        constants = [[part["const"]] for part in self.parts if "const" in part]
        lists, types = [*constants, *self.all("enum", list)], self.types
        return [value for value in lists[0] if type_of(value) in types] if lists else None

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

    def number_range(self) -> tuple[Bound | None, Bound | None]:
        """A bound with very many digits is moved outwards."""

        def tightest(keyword: str, sign: int) -> Bound | None:
            limits = [(sign * x, False) for x in self._bounds(keyword)]
            limits += [(sign * x, True) for x in self._bounds(f"exclusive{keyword.title()}")]
            if not limits:
                return None
            limit, exclusive = max(limits)
            scaled = Decimal(str(limit)).scaleb(_BOUND_PLACES)
            whole = math.floor(scaled)
            return Bound(Decimal(f"{sign * whole}e-{_BOUND_PLACES}"), exclusive or whole != scaled)

        return tightest("minimum", 1), tightest("maximum", -1)

    @property
    def step(self) -> Decimal | None:
        return next((Decimal(str(x)) for x in self._bounds("multipleOf") if x > 0), None)

    def multiples(self, most: int) -> list[float]:
        """All the numbers that fit, unless there are more than `most`."""
        step, (low, high) = self.step, self.number_range()
        if not (step and low and high) or (high.value - low.value) / step > most:
            return []
        counts = range(math.ceil(low.value / step), math.floor(high.value / step) + 1)
        ends = [bound.value for bound in (low, high) if bound.exclusive]
        found = (count * step for count in counts if count * step not in ends)
        if "number" in self.types:
            return [*map(float, found)]
        return [int(number) for number in found if number == int(number)]

    @property
    def properties(self) -> dict[str, Schemas]:
        found: dict[str, Schemas] = {}
        for properties in self.all("properties", dict):
            for key, schema in properties.items():
                found[key] = (*found.get(key, ()), schema)
        found |= {key: () for key in self.required if key not in found}
        borrowed: dict[str, Schemas] = {}
        for sibling in self.siblings:
            for key, schemas in sibling.properties.items():
                borrowed[key] = schemas if borrowed.get(key, schemas) == schemas else ()
        return found | {key: schemas for key, schemas in borrowed.items() if key not in found}

    @property
    def required(self) -> list[str]:
        return [key for keys in self.all("required", list) for key in keys if type(key) is str]

    def other_keys(self, is_arguments: bool) -> Schemas | None:
        """What undeclared keys may hold, or None if there are to be none.

        A schema that lists its properties and is silent on others counts as closed, so that a
        misspelt key is steered to the declared one.
        """
        plain = [part for part in self.parts if "patternProperties" not in part]
        stated = Shape(tuple(plain)).all("additionalProperties", bool, dict)
        if stated:
            return None if False in stated else tuple(stated)
        if len(plain) < len(self.parts) or not all(map(_OPENS_OBJECT.isdisjoint, plain)):
            return ()
        if stated := self.all("unevaluatedProperties", bool, dict):
            return None if False in stated else tuple(stated)
        declared = self.all("properties", dict)
        return None if any(declared) or (declared and is_arguments) else ()

    @property
    def items(self) -> tuple[list[Schemas], Schemas]:
        """The schemas of the first items, one by one, and of all others."""
        for first, rest in map(items_of, self.parts):
            if first:
                return [(item,) for item in first], () if rest is None else (rest,)
        return [], tuple(self.all("items", dict, bool))

    def _bounds(self, keyword: str) -> list[float]:
        return [bound for bound in self.all(keyword, int, float) if abs(bound) < 1e19]


def shapes_of(root: Schema, schemas: Schemas, pay: Pay) -> list[Shape]:
    """The shapes of which a value must have one. With none, no value fits."""
    if len(schemas) == 1 and type(only := schemas[0]) is dict and _COMBINES.isdisjoint(only):
        # Most schemas are this plain. The loop below would give the same.
        if pay(2 + _cost_to_read({0: only})):
            return [Shape(() if only.keys() <= _POINTS_OR_DESCRIBES else (only,))]
        return [Shape(())]
    shapes: list[Shape] = []
    work: list[tuple[dict[int, Schema], Schemas]] = [({}, schemas)]
    while work:
        parts, pending = work.pop()
        cost = _cost_to_expand(parts, pending) if pending else _cost_to_read(parts)
        if len(shapes) == MAX_SHAPES or not pay(cost):
            return [Shape(())]
        if not pending:
            telling = (part for part in parts.values() if not part.keys() <= _POINTS_OR_DESCRIBES)
            shapes.append(Shape(tuple(telling)))
        elif not admits_nothing(pending[0]):
            work += reversed(list(_expand(root, parts, pending[0], pending[1:])))
    return _with_siblings(shapes, pay)


def _with_siblings(shapes: list[Shape], pay: Pay) -> list[Shape]:
    """An object may fit several branches at once, unless a key's constant tells them apart."""
    objects = [shape for shape in shapes if "object" in shape.types and shape.properties]
    if len(objects) < 2 or any(_tells_apart(key, objects) for key in objects[0].properties):
        return shapes
    if not pay(len(objects) * sum(len(shape.properties) for shape in objects) // 4):
        return [Shape(())]

    def widened(shape: Shape) -> Shape:
        if shape.all("additionalProperties", bool, dict) or not any(shape is o for o in objects):
            return shape
        return replace(shape, siblings=tuple(other for other in objects if other is not shape))

    return [*map(widened, shapes)]


def _tells_apart(key: str, shapes: Sequence[Shape]) -> bool:
    seen: set[str] = set()
    for shape in shapes:
        declared = (one.get(key) for one in shape.all("properties", dict))
        choices = Shape(tuple(one for one in declared if type(one) is dict)).choices
        if choices is None or not seen.isdisjoint(map(repr, choices)):
            return False
        seen.update(map(repr, choices))
    return True


def _expand(
    root: Schema, parts: dict[int, Schema], schema: Any, pending: Schemas
) -> Iterator[tuple[dict[int, Schema], Schemas]]:
    if not isinstance(schema, Mapping) or id(schema) in parts:
        yield parts, pending
        return
    parts = {**parts, id(schema): schema}
    pending = (*listed(schema, "allOf"), *pending)
    if "$ref" in schema:
        target = resolve(root, schema["$ref"])
        pending = (_UNKNOWN if target is None else target, *pending)
    if "anyOf" in schema and "oneOf" in schema:
        pending = (*pending, {"oneOf": schema["oneOf"]})
    branches = _branches(schema)
    yield from ((parts, (b, *pending)) for b in branches) if branches else [(parts, pending)]


def _cost_to_expand(parts: Mapping[int, Schema], pending: Schemas) -> int:
    schema = pending[0] if isinstance(pending[0], Mapping) else {}
    reference = schema.get("$ref")
    copied = len(parts) + len(pending) + len(listed(schema, "allOf"))
    copied += len(reference) if isinstance(reference, str) else 0
    return (1 + len(_branches(schema))) * (1 + copied // 64)


def _cost_to_read(parts: Mapping[int, Schema]) -> int:
    lists = (part.get(keyword) for part in parts.values() for keyword in _LISTS)
    return 1 + len(parts) + sum(len(x) for x in lists if isinstance(x, list | dict)) // 4


def _branches(schema: Schema) -> Sequence[Any]:
    return listed(schema, "anyOf") or listed(schema, "oneOf")
