"""What may stand around a forced call or a formatted answer.

A model that is denied prose takes any other way that is open, so there is room only for the spacing
and the wrappers that vendors' templates write.
"""

import re
from collections.abc import Sequence

from toolwire.parsers.formats.patterns import Pattern, Slot, opener
from toolwire.parsers.formats.spec import Format
from toolwire.parsers.grammar.markup import markup
from toolwire.parsers.grammar.rules import EMPTY, Rules, either, literal, optional
from toolwire.parsers.reading.parser import AFTER_REASONING

_ESCAPED_PUNCTUATION = re.compile(r"\\[^A-Za-z0-9\n]")
_WIDE = r"\\[^dw]|\[\^|[\0-\t]"
_MAY_MATCH_NEWLINE = {
    "regex": re.compile(rf"{_WIDE}|[.\n]"),
    "grammar": re.compile(rf"{_WIDE}|\w\("),  # A macro, such as Regex(...), may match anything.
}


class Padding:
    def __init__(self, rules: Rules, format: Format) -> None:
        self.blank = rules.add('"\\n"? "\\n"? " "?')
        # A model that wants a further call would fill up with empty ones, and not stop.
        sections = {dialect.openers for dialect in format.dialects if dialect.start}
        ignored = [
            pattern
            for pattern in format.ignore
            if opener(pattern) not in sections and not any(isinstance(p, Slot) for p in pattern)
        ]
        opens, closes = ([format.answer.open], [format.answer.close]) if format.answer else ([], [])

        def wrappers(answer: Sequence[Pattern], spacing: str) -> str:
            def spaced(patterns: Sequence[Pattern]) -> str:
                return rules.add(f"{either(*(markup(rules, p) for p in patterns))} {spacing}")

            first = optional(spaced(answer)) if answer else EMPTY
            return rules.add(f"{first} {spaced(ignored)}{{0,3}}" if ignored else first)

        self.before = rules.add(f"{self.blank} {wrappers(opens, self.blank)}")
        self.after = rules.add(f'"\\n"? {wrappers(closes, EMPTY)}')
        self.before_exact, self.after_exact = wrappers(opens, EMPTY), wrappers(closes, EMPTY)
        """Beside an answer that keeps its whitespace, there is only markup."""
        first = [markup(rules, pattern) for pattern in (*opens, *ignored)]
        self._wrapped = f"{either(*first)} {wrappers([], EMPTY)}" if first else None

    def between_reasoning_and_exact(self, may_begin_with_newline: bool) -> str:
        """The parser drops up to two newlines here, and must not take them from the answer."""
        separated = f"{literal(AFTER_REASONING)} {self.before_exact}"
        rest = self._wrapped if may_begin_with_newline else self.before_exact
        return either(separated, f'"\\n"? {rest}') if rest else separated


def may_hold_newline(kind: str, source: str) -> bool:
    """Whether text under a regex or grammar might. In doubt, it might."""
    signs = _MAY_MATCH_NEWLINE.get(kind)
    return not signs or bool(signs.search(_ESCAPED_PUNCTUATION.sub("x", source)))
