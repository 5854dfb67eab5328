"""Rules for arguments that stand as raw text between tags."""

from collections.abc import Collection
from functools import cache, partial

from toolwire.parsers.escapes import CDATA_CLOSE, CDATA_OPEN
from toolwire.parsers.grammar.embedded import TextGrammar
from toolwire.parsers.grammar.markup import exact, markup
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
from toolwire.parsers.grammar.values import MAX_COUNT, Values
from toolwire.parsers.literals import JSON_WORDS, WORDS
from toolwire.parsers.patterns import Gap, Pattern, Slot, opener, split, write_pattern
from toolwire.parsers.schema import ANY, type_of
from toolwire.parsers.spec import Dialect
from toolwire.parsers.value_ends import before_call_end, followers, is_word
from toolwire.parsers.writer import tag_key, tag_value

_OTHER_TYPES = sorted(ANY - {"string"})


class TaggedArguments:
    def __init__(self, values: Values, dialect: Dialect) -> None:
        self.values, self.rules, self.dialect = values, values.rules, dialect
        self.form = dialect.parameters[0]
        self.states_type = Slot("string") in self.form.head or Slot("type") in self.form.head
        self._is_closed = bool(self.form.closer.spellings)
        self._keys: Collection[str] = ()
        self._nested: dict[tuple[str, tuple[int, ...]], tuple[Shape, str]] = {}
        self._any_text = cache(self._make_any_text)

    def arguments(self, shape: Shape) -> str:
        self._keys = shape.properties
        return self.values.members(shape, self._member, self._separator, is_arguments=True)

    @property
    def _separator(self) -> str:
        separator = self.dialect.parameter_separator
        if not self._is_closed or not separator.strip():
            return EMPTY if self._is_closed else literal(separator)
        return self.rules.add(f"{literal(separator.strip())} {self.rules.gap}")

    def _markup(self, pattern: Pattern, slots: dict[str, str] | None = None) -> str:
        pattern = pattern if self._is_closed else exact(pattern)
        return self.rules.add(markup(self.rules, pattern, slots))

    def _member(self, key: str | list[str], schemas: Schemas) -> str:
        form, gap = self.form, self.rules.gap
        written = None if isinstance(key, list) else tag_key(key, self.dialect)
        name = self._other_key(key) if isinstance(key, list) else literal(written or "")
        before, after = split(form.head, "key")
        shapes = self.values.shapes(schemas) or [Shape(())]
        any_text = self._any_text(written if form.repeats_key and not form.any_closer else None)
        texts = [text for shape in shapes for text in self._texts(shape, any_text)]
        typed = [value for shape in shapes for value in self._typed(shape)]
        if any_text in texts and not self.states_type:
            texts, typed = [any_text], []
        branches = []
        if texts or not typed:
            head = self._markup(after, {"string": '"true"', "type": '"string"'})
            branches.append(f"{head} {either(*texts or [any_text])}")
        head = self._markup(after, {"string": '"false"', "type": any_literal(_OTHER_TYPES)})
        if typed and self._is_closed:
            branches.append(f"{head} {gap} {self._maybe_in_cdata(either(*typed))} {gap}")
        elif typed:
            branches.append(f"{head} {self._framed(self._maybe_in_cdata(either(*typed)))}")
        if nested := [rule for shape in shapes for rule in self._elements(shape)]:
            branches.append(f"{head} {gap} {either(*nested)}")
        return f"{self._markup(before)} {name} {either(*branches)} {self._closer(written)}"

    def _closer(self, key: str | None) -> str:
        """No grammar can make a closer repeat an undeclared key."""
        if not self._is_closed:
            return EMPTY
        if key is None and self.form.repeats_key:
            before, _, after = self.form.closer.written.partition("{key}")
            closer = f"{literal(before)} {self._other_key([])} {literal(after)}"
        else:
            closer = any_literal(self.form.closers(key or ""))
        return self.rules.add(f"{closer} {self.rules.gap}")

    def _framed(self, value: str) -> str:
        before, after = literal(self.form.before), literal(self.form.after)
        if self._is_closed:
            return f"{optional(before)} {value} {optional(after)}"
        return f"{before} {value} {after}"

    def _maybe_in_cdata(self, value: str) -> str:
        if self.dialect.strings != "cdata":
            return value
        value = self.rules.add(value)
        return either(value, f"{literal(CDATA_OPEN)} {value} {literal(CDATA_CLOSE)}")

    def _texts(self, shape: Shape, any_text: str) -> list[str]:
        if "string" not in shape.types:
            return []
        if self.dialect.strings == "json":
            choices = [c for c in shape.choices or [] if isinstance(c, str)]
            strings = Shape(({"enum": choices},)) if choices else shape
            return [self._framed(s) for s in self.values.branches(strings, frozenset({"string"}))]
        if grammar := TextGrammar.of(shape, self.values.budget):
            if self._is_closed:
                return [grammar.bare(self.rules, self.form.before, self.form.after)]
            return [self._framed(grammar.bare(self.rules, "", ""))]
        choices = [choice for choice in shape.choices or [] if isinstance(choice, str)]
        if choices and self.values.can_spell(choices):
            text: str | None = any_literal(tag_value(choice, self.dialect) for choice in choices)
        else:
            text = self.values.plain_pattern(shape)
        return [any_text if text is None else self._framed(text)]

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
        return self.values.members(shape, self._member, self._separator, is_arguments=False)

    def _list(self, shape: Shape) -> str:
        firsts, others = shape.items
        least, most = shape.counts("Items")
        most = None if most is None or most > MAX_COUNT else most
        if most == 0:
            return EMPTY
        is_alike = not firsts and False not in others
        item = self.rules.add(self._member(self.dialect.item_key, others if is_alike else ()))
        more = self.rules.add(f"{self._separator} {item}")
        counts = f"{max(min(least, MAX_COUNT) - 1, 0)},{'' if most is None else most - 1}"
        items = item if most == 1 else f"{item} {more}{{{counts}}}"
        return items if least else optional(items)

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

    def _make_any_text(self, key: str | None) -> str:
        """Any string. `key` is given where the closer repeats it."""
        is_escaped = self.dialect.strings in ("entities", "cdata")
        never = [CDATA_OPEN] * is_escaped
        text = self._closed_text(key, never) if self._is_closed else self._unclosed_text(never)
        if not is_escaped:
            return text
        part = self.rules.text(without=[CDATA_CLOSE])
        cdata = self.rules.add(f"{literal(CDATA_OPEN)} {part} {literal(CDATA_CLOSE)}")
        return self.rules.add(either(text, self._framed(f"{cdata}+")))

    def _closed_text(self, key: str | None, never: list[str]) -> str:
        """A closing tag is data unless another parameter or the call's end comes next."""
        rules, form, dialect = self.rules, self.form, self.dialect
        if form.repeats_key and key is None:
            elements = opener(form.head) if form.any_closer and dialect.item_key else ()
            return rules.text(without=[*never, form.closer_start, *elements])
        closers = form.closers(key or "")
        text = rules.text(without=[*closers, *never])
        # The character that differs may itself begin a closing tag, which `text` would not see.
        no_closer = rules.text(without=[*(closer[1:] or closer for closer in closers), *never])
        after = {closer[0]: no_closer for closer in closers}
        heads = [] if form.has_telling_opener else self._heads()
        marks = [*followers(dialect), *heads, *filter(None, [dialect.parameter_separator.strip()])]
        unlike = rules.unlike([*marks, *closers, *WHITESPACE], text, after)
        return rules.add(f"{text} ({any_literal(closers)} [ \\t\\r\\n]* {unlike})*")

    def _unclosed_text(self, never: list[str]) -> str:
        form, dialect = self.form, self.dialect
        heads = opener(form.head) if form.has_telling_opener else self._heads()
        ends = [dialect.between_values(form) + head for head in heads]
        ends += [pad + end for pad in before_call_end(dialect, form) for end in dialect.call_ends]
        return self.rules.add(self._framed(self.rules.text(without=[*never, *ends])))

    def _heads(self) -> list[str]:
        """How each declared argument begins, up to the marker after its key."""
        before, after = split(self.form.unindented, "key")
        marker = write_pattern(after[: 2 if isinstance(after[0], Gap) else 1])
        return [write_pattern(before) + tag_key(key, self.dialect) + marker for key in self._keys]

    def _other_key(self, declared: list[str]) -> str:
        rules, form = self.rules, self.form
        ends = [end[0] for end in opener(split(form.head, "key")[1])]
        never = "".join(ends) + "\n<>"
        if form.repeats_key or not form.has_telling_opener:  # Only a word is then known for a key.
            never += "".join(c for c in map(chr, range(1, 128)) if not is_word(c))
        keys = [tag_key(key, self.dialect) for key in declared]
        return rules.other_word(keys, never, rules.add(f"{none_of(never)}*"), EMPTY)
