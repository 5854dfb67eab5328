"""Rules for the literal values that fit a schema."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from toolwire.parsers.grammar.members import member_list
from toolwire.parsers.grammar.notations import Json
from toolwire.parsers.grammar.rules import EMPTY, either, literal, optional
from toolwire.parsers.grammar.scalars import FRACTION, NATURAL, integers, pattern_size
from toolwire.parsers.grammar.shapes import Schemas, Shape, shapes_of
from toolwire.parsers.schema import ANY, Schema, Types

MAX_COUNT = 64
"""Larger bounds on items and characters are left to the check on the finished call."""
MAX_RULES = 20_000
MAX_NESTING = 24
"""Past either of these, a part of a schema admits any value."""


@dataclass
class Budget:
    """What one grammar may still spend on the costly kinds of state, so that it compiles soon."""

    wide: int = 400
    """States that nearly every token can leave. Each takes milliseconds to compile."""
    spelled: int = 40_000
    """Characters in the values of enums."""

    def take_wide(self, states: int) -> bool:
        fits = states <= self.wide
        self.wide -= states * fits
        return fits

    def take_spelled(self, choices: list[Any]) -> bool:
        characters = len(str(choices))
        fits = characters <= self.spelled
        self.spelled -= characters * fits
        return fits


class Values:
    """The values of one schema document, in one notation."""

    def __init__(self, notation: Json, root: Schema, budget: Budget, any_value: "Values | None"):
        self.notation, self.rules, self.root, self.budget = notation, notation.rules, root, budget
        self._unconstrained = any_value or self
        self._known: dict[tuple[int, ...], str] = {}
        self._made_up: list[Schema] = []
        self._nesting = 0
        self.comma = self.rules.add(f'{self.rules.space} "," {self.rules.space}')

    def value(self, schemas: Schemas) -> str:
        if self._nesting > MAX_NESTING or len(self.rules) > MAX_RULES:
            schemas = ()
        schemas = tuple(schema for schema in schemas if schema and isinstance(schema, dict))
        if not schemas and self._unconstrained is not self:
            return self._unconstrained.value(())
        key = tuple(dict.fromkeys(map(id, schemas)))
        if key not in self._known:
            name = self._known[key] = self.rules.reserve()
            self._nesting += 1
            branches = [b for shape in shapes_of(self.root, schemas) for b in self.branches(shape)]
            self._nesting -= 1
            self.rules.define(name, either(*branches) if branches else self.value(()))
        return self._known[key]

    def branches(self, shape: Shape, types: Types = ANY) -> list[str]:
        choices = shape.choices
        if choices is not None and self.budget.take_spelled(choices):
            wanted = [c for c in choices if "string" in types or not isinstance(c, str)]
            return [self._constant(choice) for choice in wanted]
        makers: dict[str, Callable[[], str]] = {
            "string": lambda: self._string(shape),
            "number": lambda: self._number(shape),
            "integer": lambda: self.rules.add(integers(*shape.integer_range())),
            "boolean": lambda: self.rules.add(either(*map(self.notation.constant, (True, False)))),
            "null": lambda: self.notation.constant(None),
            "array": lambda: self._array(shape),
            "object": lambda: self.object(shape),
        }
        types &= shape.types
        types -= {"integer"} if "number" in types else set()
        return [make() for kind, make in makers.items() if kind in types]

    def object(self, shape: Shape, brackets: str = "{}", is_arguments: bool = False) -> str:
        notation, rules, space = self.notation, self.rules, self.rules.space
        assignment = rules.add(f"{space} {literal('=' if brackets == '()' else ':')} {space}")

        def member(key: str | list[str], schemas: Schemas) -> str:
            if isinstance(key, list):
                written = notation.other_key(key, is_arguments)
            else:
                written = notation.key(key, is_arguments)
            return f"{rules.add(written)} {assignment} {self.value(schemas)}"

        members = self.members(shape, member, self.comma, is_arguments)
        return self._enclosed(brackets, members)

    def members(
        self,
        shape: Shape,
        member: Callable[[str | list[str], Schemas], str],
        comma: str,
        is_arguments: bool,
    ) -> str:
        """`member` writes one with a given key, or with any key that is not in a given list."""
        properties, required = shape.properties, set(shape.required)
        keys = sorted(properties) if self.notation.sorts_keys else list(properties)
        possible = [key for key in keys if key in required or False not in properties[key]]
        written = {key: self.rules.add(member(key, properties[key])) for key in possible}
        other = None
        if (schemas := shape.other_keys(is_arguments)) is not None:
            told_apart = keys if self.budget.take_wide(sum(map(len, keys))) else []
            other = member(told_apart, schemas)
        needed = [rule for key, rule in written.items() if key in required]
        wished = [rule for key, rule in written.items() if key not in required]
        return member_list(self.rules, needed, wished, other, comma)

    def plain_pattern(self, shape: Shape) -> str | None:
        for pattern in shape.all("pattern", str):
            size = pattern_size(pattern)
            if size is not None and self.budget.take_wide(size // 4):
                return self.rules.add(f"Regex({literal(pattern)})")
        return None

    def _string(self, shape: Shape) -> str:
        if pattern := self.plain_pattern(shape):
            return self.notation.quoted(pattern)
        least, most = shape.counts("Length")
        most = None if most is None or most > MAX_COUNT else most
        if 0 < (most or least) <= MAX_COUNT and self.budget.take_wide(most or least):
            return self.rules.add(self.notation.sized_string(least, most))
        return self.notation.string()

    def _number(self, shape: Shape) -> str:
        sign = '"-"?' if shape.may_be_negative else ""
        return self.rules.add(f"{sign} {NATURAL} {FRACTION}")

    def _array(self, shape: Shape) -> str:
        firsts, others = shape.items
        least, most = shape.counts("Items")
        if len(firsts) > MAX_COUNT:
            firsts, others = [], ()
        if False in others:
            most = min(len(firsts), len(firsts) if most is None else most)
        most = None if most is None or most > MAX_COUNT else most
        least = min(least, MAX_COUNT if most is None else most)
        items = [*map(self.value, firsts or [others])][:most]
        more = self.rules.add(f"{self.comma} {self.value(others)}")
        limit = "" if most is None else most - len(items)
        body = f"{more}{{{max(least - len(items), 0)},{limit}}}" if limit != 0 else EMPTY
        for position, item in reversed(list(enumerate(items))):
            body = f"{self.comma if position else ''} {item} {body}"
            body = self.rules.add(body if position < least else optional(body))
        return either(*(self._enclosed(brackets, body) for brackets in self.notation.arrays))

    def _constant(self, value: Any) -> str:
        if isinstance(value, dict):
            properties = {key: {"const": item} for key, item in value.items()}
            schema = {"properties": properties, "required": [*value], "additionalProperties": False}
            return self.object(self._kept(schema))
        if isinstance(value, list):
            items = [{"const": item} for item in value]
            return self._array(
                self._kept({"prefixItems": items, "minItems": len(items), "items": False})
            )
        whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
        return either(*map(self.notation.constant, [value, int(value)] if whole else [value]))

    def _kept(self, schema: Schema) -> Shape:
        """Rules are remembered by their schemas' ids, so a made-up schema has to stay alive."""
        self._made_up.append(schema)
        return Shape((schema,))

    def _enclosed(self, brackets: str, body: str) -> str:
        space = self.rules.space
        return self.rules.add(
            f"{literal(brackets[0])} {space} {body} {space} {literal(brackets[1])}"
        )
