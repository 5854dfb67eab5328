"""Rules for the literal values that fit a schema."""

from collections.abc import Callable, Hashable
from typing import Any, Literal

from toolwire.parsers.grammar.budget import Budget
from toolwire.parsers.grammar.rules import either, literal
from toolwire.parsers.grammar.values.embedded import TextGrammar
from toolwire.parsers.grammar.values.likeness import likeness
from toolwire.parsers.grammar.values.members import (
    MAX_TRACKED,
    Tracking,
    distinct_items,
    item_list,
    member_list,
    ordered_members,
)
from toolwire.parsers.grammar.values.notations import Gemma, Json
from toolwire.parsers.grammar.values.numbers import ANY_DIGITS, Digits, integers, numbers
from toolwire.parsers.grammar.values.regexes import matching_text
from toolwire.parsers.grammar.values.string_patterns import FORMATS, pattern_size
from toolwire.parsers.reading.literals import MAX_DEPTH
from toolwire.parsers.schema.shapes import Schemas, Shape, shapes_of
from toolwire.parsers.schema.walk import ANY, Schema, Types

MAX_COUNT, MAX_STRICT_COUNT = 64, 4096
"""Larger bounds on items and characters are left to the check."""
MAX_KEYS = 1000
"""An object with more keys than this admits any."""
STRICT_DIGITS = Digits(40, 30)
_MAX_MULTIPLES, _MAX_DISTINCT = 256, 8
_OVERHEAD = 8
"""What a key or a constant costs besides its characters."""

Use = Literal["call", "strict call", "answer"]


class Values:
    """The values of one schema document, in one notation."""

    def __init__(
        self,
        notation: Json,
        root: Schema,
        budget: Budget,
        any_value: "Values | None",
        use: Use = "call",
    ) -> None:
        """What fails the check is delivered only in a plain call, so other uses hold more here."""
        self._use, self._is_strict = use, use != "call"
        self.notation, self.rules, self.root, self.budget = notation, notation.rules, root, budget
        self._unconstrained = any_value or self
        self._steps = budget.steps()
        self._known: dict[tuple[tuple[int, ...], Types], tuple[Shape, list[str]]] = {}
        self._alike: dict[Hashable, str] = {}
        self.comma = self.rules.add(f'{self.rules.space} "," {self.rules.space}')

    def shapes(self, schemas: Schemas) -> list[Shape]:
        if self.rules.depth > MAX_DEPTH:  # A chain of references: xgrammar is slow on a long one.
            return [Shape(())]
        return shapes_of(self.root, schemas, self._steps.take)

    def value(self, schemas: Schemas) -> str:
        branches = [branch for shape in self.shapes(schemas) for branch in self.branches(shape)]
        return self.rules.add(either(*branches or self.branches(Shape(()))))

    def shared(self, schemas: Schemas, write: Callable[["Values"], str], *context: Hashable) -> str:
        """What `write` makes of an argument's schemas, once for all tools that have the like."""
        common, parts = self._unconstrained, likeness(schemas[0]) if len(schemas) == 1 else None
        if parts is None or self.rules.depth >= MAX_DEPTH:
            return write(self)
        if (key := (parts, context)) not in common._alike:
            if not self._steps.take(len(parts)):
                return write(self)
            # With steps of its own, so that a tool which has none left spoils it for no other.
            apart = Values(self.notation, {}, self.budget, common, self._use)
            common._alike[key] = write(apart)
        return common._alike[key]

    def branches(self, shape: Shape, types: Types = ANY) -> list[str]:
        if not shape.parts and self._unconstrained is not self:
            return self._unconstrained.branches(shape, types)
        key = shape.identity, types
        if key not in self._known:
            self._known[key] = shape, self._branches(shape, types)
        return self._known[key][1]

    def can_spell(self, choices: list[Any]) -> bool:
        lengths = (len(c) if isinstance(c, str | list | dict) else len(str(c)) for c in choices)
        return self.budget.constants.take(sum(lengths) + _OVERHEAD * len(choices))

    def _branches(self, shape: Shape, types: Types) -> list[str]:
        rules = self.rules
        if (choices := shape.choices) is not None:
            wanted = [c for c in choices if "string" in types or not isinstance(c, str)]
            if self.can_spell(wanted):
                return [rules.add(either(*map(self._constant, wanted)))] if wanted else []
        makers: dict[str, Callable[[], str]] = {
            "string": lambda: self._string(shape),
            "number": lambda: self._number(shape, numbers, shape.number_range()),
            "integer": lambda: self._number(shape, integers, shape.integer_range()),
            "boolean": lambda: rules.add(either(*map(self.notation.constant, (True, False)))),
            "null": lambda: self.notation.constant(None),
            "array": lambda: rules.later(lambda: self._array(shape)),
            "object": lambda: rules.later(lambda: self.object(shape)),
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
            value = self.shared(schemas, lambda values: values.value(schemas))
            return f"{rules.add(written)} {assignment} {value}"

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
        properties = shape.properties
        length = sum(map(len, properties))
        cost = length + _OVERHEAD * len(properties)
        if len(properties) > MAX_KEYS or not self.budget.keys.take(cost):
            shape, properties, length = Shape(()), {}, 0
        required = set(shape.required)
        keys = list(properties)
        possible = [key for key in keys if key in required or False not in properties[key]]
        written = {key: self.rules.add(member(key, properties[key])) for key in possible}
        other, is_ambiguous = None, False
        if (schemas := shape.other_keys(is_arguments)) is not None:
            told_apart = keys if self.budget.wide.take(length) else []
            other, is_ambiguous = member(told_apart, schemas), told_apart != keys
        if self._use == "answer":
            listed = [(rule, key in required) for key, rule in written.items()]
            return ordered_members(self.rules, listed, other, comma)
        tracking: Tracking = "each" if len(required) <= MAX_TRACKED else "count"
        if tracking == "count" and is_ambiguous:  # Every count would stay possible, at each token.
            required, tracking = set(), "each"
        needed = [rule for key, rule in written.items() if key in required]
        wished = [rule for key, rule in written.items() if key not in required]
        return member_list(self.rules, needed, wished, other, comma, tracking)

    def plain_pattern(self, shape: Shape) -> str | None:
        """For text that needs no escapes. `format` only describes a plain call's value."""
        for pattern in shape.all("pattern", str)[:1]:
            size = pattern_size(pattern)
            if size is not None and self.budget.wide.take_once(1 + size // 4, pattern):
                return self.rules.regex(pattern)
        named = [FORMATS[name] for name in shape.all("format", str) if name in FORMATS]
        return self.rules.regex(named[0]) if named and self._is_strict else None

    def _string(self, shape: Shape) -> str:
        if grammar := TextGrammar.of(shape):
            return grammar.quoted(self.notation)
        holds_more = self._is_strict and not isinstance(self.notation, Gemma)
        for pattern in shape.all("pattern", str)[:holds_more]:
            if matching := self._matching(pattern):
                return matching
        if plain := self.plain_pattern(shape):
            return self.notation.quoted(plain)
        least, most = shape.counts("Length")
        most = None if most is None or most > self._max_count else most
        states = most or least
        if most == 0 or (
            0 < states <= MAX_COUNT and self.budget.wide.take_once(states, (least, most))
        ):
            return self.notation.sized_string(least, most)
        if holds_more and 0 < states <= MAX_STRICT_COUNT:
            return self.notation.long_string(least, most)
        return self.notation.string()

    @property
    def _max_count(self) -> int:
        return MAX_STRICT_COUNT if self._is_strict else MAX_COUNT

    def _matching(self, pattern: str) -> str | None:
        options = []
        for quote in self.notation.quotes:
            found = matching_text(self.notation, quote, pattern)
            if not found or not self.budget.strict.take_once(found[1], pattern):
                return None
            options.append(f"{literal(quote)} {found[0]} {literal(quote)}")
        return either(*options)

    def _number(
        self, shape: Shape, spell: Callable[[Any, Any, Digits], str], bounds: tuple[Any, Any]
    ) -> str:
        digits, step = (STRICT_DIGITS, shape.step) if self._is_strict else (ANY_DIGITS, None)
        # Multiples are held only within a range: made to go on to one, 37 would become 375.
        if step and (multiples := shape.multiples(_MAX_MULTIPLES)) and self.can_spell(multiples):
            return self.rules.add(either(*map(self._constant, multiples)))
        if step and step < 1:
            digits = digits._replace(places=-int(step.normalize().as_tuple().exponent))
        body = spell(*bounds, digits)
        affordable = self.budget.constants.take_once(len(body) // 4, body)
        return self.rules.add(body if affordable else spell(None, None, digits))

    def _set(self, shape: Shape) -> str | None:
        """A list of distinct constants."""
        (firsts, others), (least, most) = shape.items, shape.counts("Items")
        kinds = [] if firsts else [item.choices for item in self.shapes(others)]
        if not kinds or None in kinds:
            return None
        choices = [choice for kind in kinds for choice in kind or ()]
        if len(choices) > _MAX_DISTINCT or not self.budget.strict.take(2 ** len(choices)):
            return None
        items = [*dict.fromkeys(self.rules.add(self._constant(choice)) for choice in choices)]
        most = len(items) if most is None else most
        return distinct_items(self.rules, items, least, most, self.comma)

    def _array(self, shape: Shape) -> str:
        is_set = self._is_strict and True in shape.all("uniqueItems", bool)
        body = (is_set and self._set(shape)) or self._items(shape)
        return either(*(self._enclosed(brackets, body) for brackets in self.notation.arrays))

    def _items(self, shape: Shape) -> str:
        firsts, others = shape.items
        least, most = shape.counts("Items")
        counted = len(firsts) + min(max(least, most or 0), MAX_COUNT)
        if len(firsts) > MAX_COUNT or not self.budget.keys.take(_OVERHEAD * counted):
            firsts, others, least, most = [], () if firsts else others, 0, None
        schemas, counts = (firsts, others), (least, most)
        return item_list(self.rules, schemas, counts, self.value, self.comma, self._max_count)

    def _constant(self, value: Any) -> str:
        schema: dict[str, Any]
        if isinstance(value, dict):
            properties = {key: {"const": item} for key, item in value.items()}
            schema = {"properties": properties, "required": [*value], "additionalProperties": False}
            return self.rules.later(lambda: self.object(Shape((schema,))))
        if isinstance(value, list):
            items = [{"const": item} for item in value]
            schema = {"prefixItems": items, "minItems": len(items), "items": False}
            return self.rules.later(lambda: self._array(Shape((schema,))))
        whole = isinstance(value, float) and value.is_integer() and abs(value) < 1e15
        return either(*map(self.notation.constant, [value, int(value)] if whole else [value]))

    def _enclosed(self, brackets: str, body: str) -> str:
        space = self.rules.space
        return self.rules.add(
            f"{literal(brackets[0])} {space} {body} {space} {literal(brackets[1])}"
        )
