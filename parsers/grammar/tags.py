"""Rules for the markup and the free text of tagged arguments, which all tools share."""

from collections.abc import Iterable
from functools import cached_property

from toolwire.parsers.escapes import CDATA_CLOSE, CDATA_OPEN
from toolwire.parsers.formats.patterns import (
    Gap,
    Pattern,
    Slot,
    opener,
    solid,
    split,
    write_pattern,
)
from toolwire.parsers.formats.spec import Dialect
from toolwire.parsers.grammar.markup import exact, markup
from toolwire.parsers.grammar.rules import (
    EMPTY,
    WHITESPACE,
    Rules,
    any_literal,
    either,
    literal,
    none_of,
    optional,
)
from toolwire.parsers.reading.value_ends import before_call_end, followers, is_word
from toolwire.parsers.schema.walk import ANY
from toolwire.parsers.writing.writer import tag_key

Keys = tuple[str, ...] | None
"""The keys that may begin another argument. None is any word."""


class Tags:
    def __init__(self, rules: Rules, dialect: Dialect) -> None:
        self.rules, self.dialect, self.form = rules, dialect, dialect.parameters[0]
        self.states_type = Slot("string") in self.form.head or Slot("type") in self.form.head
        self.is_closed = bool(self.form.closer.spellings)
        self._texts: dict[tuple[str | None, Keys, bool], str] = {}
        self.before_key = self._markup(split(self.form.head, "key")[0], {})
        self.before_text = self._after_key('"true"', ["string"])
        self.before_typed = self._after_key('"false"', sorted(ANY - {"string"}))

    @cached_property
    def separator(self) -> str:
        separator = self.dialect.parameter_separator
        if not self.is_closed or not separator.strip():
            return EMPTY if self.is_closed else literal(separator)
        return self.rules.add(f"{literal(separator.strip())} {self.rules.gap}")

    def closer(self, key: str | None) -> str:
        """No grammar can make a closer repeat an undeclared key, which None stands for."""
        if not self.form.repeats_key:
            return self._plain_closer
        before, _, after = self.form.closer.written.partition("{key}")
        if key is None:
            closer = f"{literal(before)} {self.other_key([])} {literal(after)}"
        else:
            closer = any_literal(self.form.closers(key))
        return self.rules.add(f"{closer} {self.rules.gap}")

    def framed(self, value: str) -> str:
        before, after = literal(self.form.before), literal(self.form.after)
        if self.is_closed:
            return f"{optional(before)} {value} {optional(after)}"
        return f"{before} {value} {after}"

    def typed(self, value: str) -> str:
        if self.dialect.strings == "cdata":
            value = self.rules.add(value)
            value = either(value, f"{literal(CDATA_OPEN)} {value} {literal(CDATA_CLOSE)}")
        return (
            f"{self.rules.gap} {value} {self.rules.gap}" if self.is_closed else self.framed(value)
        )

    def any_text(self, key: str | None, keys: Keys, is_nested: bool) -> str:
        """Any string as the value of `key`, and its closer."""
        form = self.form
        key = key if form.repeats_key else None
        keys = () if form.has_telling_opener else keys
        kind = key, keys, self.dialect.may_lack_closer and not is_nested
        if kind not in self._texts:
            self._texts[kind] = self._any_text(*kind)
        return self._texts[kind]

    def other_key(self, declared: list[str]) -> str:
        rules, form = self.rules, self.form
        never = "".join(end[0] for end in opener(split(form.head, "key")[1])) + "\n<>"
        if form.repeats_key:
            never += form.closer_start[-1]
        if not form.has_telling_opener:  # Only a word is then known for a key.
            never += "".join(c for c in map(chr, range(1, 128)) if not is_word(c))
        keys = [tag_key(key, self.dialect) for key in declared] + self._words_of_call_closers
        return rules.other_word(keys, never, rules.add(f"{none_of(never)}*"), EMPTY)

    @cached_property
    def _words_of_call_closers(self) -> list[str]:
        """The keys whose closer would read as the end of the call or of its section."""
        before, slot, after = self.form.closer.written.partition("{key}")
        ends = (*self.dialect.call_ends, *opener(self.dialect.end)) if slot else ()
        fitting = (end for end in ends if end.startswith(before) and end.endswith(after))
        return [end[len(before) : -len(after)] for end in fitting]

    @cached_property
    def _plain_closer(self) -> str:
        closers = self.form.closer.spellings
        return self.rules.add(f"{any_literal(closers)} {self.rules.gap}") if closers else EMPTY

    def _after_key(self, is_string: str, types: Iterable[str]) -> str:
        words = any_literal(map(self.dialect.type_word, types))
        return self._markup(split(self.form.head, "key")[1], {"string": is_string, "type": words})

    def _markup(self, pattern: Pattern, slots: dict[str, str]) -> str:
        pattern = pattern if self.is_closed else exact(pattern)
        return self.rules.add(markup(self.rules, pattern, slots))

    def _any_text(self, key: str | None, keys: Keys, may_lack_closer: bool) -> str:
        is_escaped = self.dialect.strings in ("entities", "cdata")
        never = [CDATA_OPEN] * is_escaped
        heads = opener(self.form.head) if self.form.has_telling_opener else self._heads(keys)
        text = self._closed(key, heads, never) if self.is_closed else self._unclosed(heads, never)
        # Text takes in a garbled closer and all that follows, so the model could never stop.
        closer = self.closer(key)
        text = f"{text} {optional(closer) if may_lack_closer else closer}"
        if not is_escaped:
            return self.rules.add(text)
        part = self.rules.text(without=[CDATA_CLOSE])
        cdata = self.rules.add(f"{literal(CDATA_OPEN)} {part} {literal(CDATA_CLOSE)}")
        return self.rules.add(either(text, f"{self.framed(f'{cdata}+')} {closer}"))

    def _closed(self, key: str | None, heads: tuple[str, ...], never: list[str]) -> str:
        """A closing tag is data unless another parameter or the call's end comes next."""
        rules, form, dialect = self.rules, self.form, self.dialect
        if form.any_closer or (form.repeats_key and key is None):
            elements = opener(form.head) if form.any_closer and dialect.item_key else ()
            return rules.text(without=[*never, form.closer_start, *elements])
        closers = form.closers(key or "")
        text = rules.text(without=[*closers, *never])
        if "" in heads:
            return text
        # The character that differs may itself begin a closing tag, which `text` would not see.
        no_closer = rules.text(without=[*(closer[1:] or closer for closer in closers), *never])
        after = {closer[0]: no_closer for closer in closers}
        marks = [*followers(dialect), *heads, *filter(None, [dialect.parameter_separator.strip()])]
        unlike = rules.unlike([*marks, *closers, *WHITESPACE], text, after)
        return rules.add(f"{text} ({any_literal(closers)} [ \\t\\r\\n]* {unlike})*")

    def _unclosed(self, heads: tuple[str, ...], never: list[str]) -> str:
        form, dialect = self.form, self.dialect
        ends = [dialect.between_values(form) + head for head in heads]
        ends += [pad + end for pad in before_call_end(dialect, form) for end in dialect.call_ends]
        return self.rules.add(self.framed(self.rules.text(without=[*never, *ends])))

    def _heads(self, keys: Keys) -> tuple[str, ...]:
        """How each argument begins, up to the marker after its key."""
        before, after = split(self.form.unindented, "key")
        if keys is None:
            return (write_pattern(before),)
        space = write_pattern(after[:1]) if isinstance(after[0], Gap) else ""
        end = space + write_pattern(solid(after))[0]
        return tuple(write_pattern(before) + tag_key(key, self.dialect) + end for key in keys)
