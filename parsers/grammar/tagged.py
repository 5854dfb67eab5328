"""Rules for the arguments of one tool, where they stand as raw text between tags."""

from functools import partial

from toolwire.parsers.escapes import CDATA_CLOSE, CDATA_OPEN
from toolwire.parsers.grammar.rules import any_literal, either, literal
from toolwire.parsers.grammar.tags import Keys, Tags
from toolwire.parsers.grammar.values.embedded import TextGrammar
from toolwire.parsers.grammar.values.literals import MAX_COUNT, Values
from toolwire.parsers.grammar.values.members import item_list
from toolwire.parsers.grammar.values.notations import Python
from toolwire.parsers.reading.literals import JSON_WORDS, WORDS
from toolwire.parsers.schema.shapes import Schemas, Shape
from toolwire.parsers.schema.walk import type_of
from toolwire.parsers.writing.writer import tag_key, tag_value


class TaggedArguments:
    def __init__(self, values: Values, tags: Tags) -> None:
        self.values, self.rules, self.tags, self.dialect = values, values.rules, tags, tags.dialect
        self._keys: Keys = ()
        self._nested: dict[tuple[str, tuple[int, ...]], tuple[Shape, str]] = {}

    def arguments(self, shape: Shape) -> str:
        # Where undeclared keys have a type, one that hid in a string would go unchecked.
        types_others = any(schema not in (True, {}) for schema in shape.other_keys(True) or ())
        self._keys = None if types_others else tuple(shape.properties)
        member = partial(self._member, is_nested=False)
        return self.values.members(shape, member, self.tags.separator, is_arguments=True)

    def _member(self, key: str | list[str], schemas: Schemas, is_nested: bool = True) -> str:
        tags = self.tags
        written = None if isinstance(key, list) else tag_key(key, self.dialect)
        name = tags.other_key(key) if isinstance(key, list) else literal(written or "")
        any_text, closer = tags.any_text(written, self._keys, is_nested), tags.closer(written)

        def value_with(values: Values) -> str:
            return TaggedArguments(values, tags)._value(schemas, any_text, closer)

        if self.dialect.item_key:  # Its elements depend on the tool's keys.
            value = self._value(schemas, any_text, closer)
        else:
            value = self.values.shared(schemas, value_with, tags, any_text)
        return f"{tags.before_key} {name} {value}"

    def _value(self, schemas: Schemas, any_text: str, closer: str) -> str:
        """With its closer, which `any_text` already has."""
        tags, shapes = self.tags, self.values.shapes(schemas) or [Shape(())]
        texts = [text for shape in shapes for text in self._texts(shape, any_text)]
        if any_text in texts and not tags.states_type:
            texts, typed = [any_text], []
        else:
            typed = [value for shape in shapes for value in self._typed(shape)]
        branches = []
        if texts or not typed:
            closed = [text if text == any_text else f"{text} {closer}" for text in texts]
            branches.append(f"{tags.before_text} {either(*closed or [any_text])}")
        if typed:
            branches.append(f"{tags.before_typed} {tags.typed(either(*typed))} {closer}")
        if nested := [rule for shape in shapes for rule in self._elements(shape)]:
            branches.append(f"{tags.before_typed} {self.rules.gap} {either(*nested)} {closer}")
        return self.rules.add(either(*branches))

    def _texts(self, shape: Shape, any_text: str) -> list[str]:
        if "string" not in shape.types:
            return []
        if self.dialect.strings == "json":
            choices = [c for c in shape.choices or [] if isinstance(c, str)]
            strings = Shape(({"enum": choices},)) if choices else shape
            return [
                self.tags.framed(s) for s in self.values.branches(strings, frozenset({"string"}))
            ]
        if grammar := TextGrammar.of(shape):
            if self.dialect.strings == "cdata":
                in_cdata = grammar.bare(self.rules, CDATA_OPEN, CDATA_CLOSE)
                return [self.tags.framed(either(in_cdata, grammar.bare(self.rules, "", "")))]
            if self.tags.is_closed:
                return [grammar.bare(self.rules, self.tags.form.before, self.tags.form.after)]
            return [self.tags.framed(grammar.bare(self.rules, "", ""))]
        choices = [choice for choice in shape.choices or [] if isinstance(choice, str)]
        if choices and self.values.can_spell(choices):
            text: str | None = any_literal(tag_value(choice, self.dialect) for choice in choices)
        else:
            text = self.values.plain_pattern(shape)
        return [any_text if text is None else self.tags.framed(text)]

    def _elements(self, shape: Shape) -> list[str]:
        """Lists and objects as nested elements. They may also be JSON, like any typed value."""
        if not self.dialect.item_key or shape.choices is not None:
            return []
        makers = {"array": self._list, "object": self._object}
        kinds = [kind for kind in makers if kind in shape.types]
        for kind in kinds:
            if (kind, shape.identity) not in self._nested:
                rule = self.rules.later(partial(makers[kind], shape))
                self._nested[kind, shape.identity] = shape, rule
        return [self._nested[kind, shape.identity][1] for kind in kinds]

    def _object(self, shape: Shape) -> str:
        return self.values.members(shape, self._member, self.tags.separator, is_arguments=False)

    def _list(self, shape: Shape) -> str:
        schemas = shape.items if len(shape.items[0]) <= MAX_COUNT else ([], ())
        item, comma = partial(self._member, self.dialect.item_key), self.tags.separator
        return item_list(self.rules, schemas, shape.counts("Items"), item, comma, MAX_COUNT)

    def _typed(self, shape: Shape) -> list[str]:
        """JSON, and the words that Python spells otherwise."""
        types, choices = shape.types - {"string"}, shape.choices
        words = {"true": True, "false": False, "null": None}
        python = [
            literal(word)
            for word, means in WORDS.items()
            if word not in JSON_WORDS and type_of(words[means]) in types
            if choices is None or any(choice is words[means] for choice in choices)
        ]
        return [*self.values.branches(shape, types), *python, *self._whole_floats(shape)]

    def _whole_floats(self, shape: Shape) -> list[str]:
        """`60.0`, which the parser delivers as 60."""
        if "integer" not in shape.types:
            return []
        if shape.choices is None:
            is_number = "number" in shape.types
            integers = [] if is_number else self.values.branches(shape, frozenset({"integer"}))
        else:
            choices = [choice for choice in shape.choices if type(choice) is int]
            integers = [literal(str(n)) for n in choices if self.values.can_spell([n])]
        return [self.rules.add(f'{either(*integers)} ".0" "0"?')] if integers else []


def quoted_arguments(values: Values, shape: Shape, mark: str) -> str:
    """Gemma's arguments, where a value of any type may also stand between the marks."""
    rules, notation, quote = values.rules, values.notation, literal(mark)
    python = Values(Python(rules, tuples=False), values.root, values.budget, None)

    def member(key: str | list[str], schemas: Schemas) -> str:
        name = notation.other_key(key, True) if isinstance(key, list) else notation.key(key, True)
        shapes = python.shapes(schemas)
        typed = (rule for one in shapes for rule in python.branches(one, one.types - {"string"}))
        quoted = (f"{quote} {rule} {quote}" for rule in typed)
        return f'{name} ":" {rules.space} {either(values.value(schemas), *quoted)}'

    return f'"{{" {values.members(shape, member, values.comma, is_arguments=True)} "}}"'
