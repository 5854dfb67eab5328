"""Rules for arguments that stand as raw text between tags."""

from functools import cached_property

from toolwire.parsers.grammar.embedded import TextGrammar
from toolwire.parsers.grammar.markup import markup
from toolwire.parsers.grammar.rules import (
    EMPTY,
    WHITESPACE,
    any_literal,
    either,
    literal,
    none_of,
    optional,
)
from toolwire.parsers.grammar.shapes import Schemas, Shape
from toolwire.parsers.grammar.values import Values
from toolwire.parsers.literals import JSON_WORDS, WORDS
from toolwire.parsers.patterns import Slot, opener, split
from toolwire.parsers.schema import ANY, type_of
from toolwire.parsers.spec import Dialect
from toolwire.parsers.tagged import followers
from toolwire.parsers.writer import tag_key

_OTHER_TYPES = sorted(ANY - {"string"})


class TaggedArguments:
    def __init__(self, values: Values, dialect: Dialect) -> None:
        self.values, self.rules, self.dialect = values, values.rules, dialect
        self.form = dialect.parameters[0]
        self.states_type = Slot("string") in self.form.head or Slot("type") in self.form.head

    def arguments(self, shape: Shape) -> str:
        return self.values.members(shape, self._member, EMPTY, is_arguments=True)

    def _member(self, key: str | list[str], schemas: Schemas) -> str:
        rules, form = self.rules, self.form
        name = (
            self._other_key(key) if isinstance(key, list) else literal(tag_key(key, self.dialect))
        )
        before, after = split(form.head, "key")
        shapes = self.values.shapes(schemas) or [Shape(())]
        texts = [text for shape in shapes for text in self._texts(shape)]
        typed = [value for shape in shapes for value in self._typed(shape)]
        if self._any_text in texts and not self.states_type:
            texts, typed = [self._any_text], []
        branches = []
        if texts or not typed:
            head = markup(rules, after, {"string": '"true"', "type": '"string"'})
            branches.append(f"{rules.add(head)} {either(*texts or [self._any_text])}")
        if typed:
            head = markup(rules, after, {"string": '"false"', "type": any_literal(_OTHER_TYPES)})
            branches.append(f"{rules.add(head)} {rules.gap} {either(*typed)} {rules.gap}")
        closer = rules.add(f"{any_literal(form.closer.spellings)} {rules.gap}")
        return f"{rules.add(markup(rules, before))} {name} {either(*branches)} {closer}"

    def _texts(self, shape: Shape) -> list[str]:
        if "string" not in shape.types:
            return []
        if grammar := TextGrammar.of(shape, self.values.budget):
            return [grammar.bare(self.rules, self.form.before, self.form.after)]
        choices = [choice for choice in shape.choices or [] if isinstance(choice, str)]
        if choices and self.values.can_spell(choices):
            text: str | None = any_literal(choices)
        else:
            text = self.values.plain_pattern(shape)
        if text is None:
            return [self._any_text]
        return [
            f"{optional(literal(self.form.before))} {text} {optional(literal(self.form.after))}"
        ]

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

    @cached_property
    def _any_text(self) -> str:
        """A closing tag is data unless another parameter or the call's end comes next."""
        rules, closers = self.rules, self.form.closer.spellings
        text = rules.text(without=closers)
        # The character that differs may itself begin a closing tag, which `text` would not see.
        no_closer = rules.text(without=[closer[1:] or closer for closer in closers])
        after = {closer[0]: no_closer for closer in closers}
        unlike = rules.unlike([*followers(self.dialect), *closers, *WHITESPACE], text, after)
        return rules.add(f"{text} ({any_literal(closers)} [ \\t\\r\\n]* {unlike})*")

    def _other_key(self, declared: list[str]) -> str:
        ends = [end[0] for end in opener(split(self.form.head, "key")[1])]
        never = "".join(ends) + "\n<>"
        keys = [tag_key(key, self.dialect) for key in declared]
        return self.rules.other_word(keys, never, self.rules.add(f"{none_of(never)}*"), EMPTY)
