"""A regular expression as plain EBNF rules, read as xgrammar reads it."""

import re
from collections.abc import Iterable
from re import _parser  # type: ignore[attr-defined]
from typing import Any

from toolwire.models.constraints.demands import NotPlainError
from toolwire.parsers.characters import CLASSES, Ranges, merged, others
from toolwire.parsers.grammar.rules import literal
from toolwire.parsers.grammar.values.spelling import written

_ESCAPE = re.compile(r"\\.", re.DOTALL)
_NESTED_CLASS = re.compile(r"\[\^?\]?[^\]]*(\[:|&&|--|~~|\|\|)")  # Python reads these as letters.


class PlainRules:
    """Rules in the form in which xgrammar prints them: no groups, and only names repeated."""

    def __init__(self) -> None:
        self._bodies: dict[str, str] = {}

    def define(self, name: str, branches: Iterable[str]) -> str:
        self._bodies[name] = " | ".join(branch or '""' for branch in branches)
        return name

    def add(self, *branches: str) -> str:
        return self.define(f"part_{len(self._bodies)}", branches)

    def repeat(self, items: str, least: int, most: int) -> str:
        """A `most` of -1 sets no bound."""
        if not (least < 2**31 > most and (most < 0 or least <= most)):
            raise ValueError(f"nothing can be repeated {least} to {most} times")
        if least <= 1 and most < 0 and re.fullmatch(r"\[[^ ]*\]", items):
            return f"{items} " * least + f"{items}*"  # xgrammar masks this form far faster.
        return f"{self.add(items)}{{{least}, {most}}}"

    def ebnf(self) -> str:
        return "".join(f"{name} ::= {body}\n" for name, body in self._bodies.items())


def regex_items(rules: PlainRules, pattern: str, flags: int = 0) -> str:
    """Raises ValueError for what is not regular, or not Python's syntax."""
    if _NESTED_CLASS.search(_ESCAPE.sub("x", pattern)):
        raise NotPlainError(f"the pattern {pattern!r:.100} combines classes")
    try:
        parsed = _parser.parse(pattern, flags)
    except (re.error, OverflowError) as error:
        kind = NotPlainError if re.search("escape|extension", str(error)) else ValueError
        raise kind(f"the pattern {pattern!r:.100} cannot be read: {error}") from None
    return _sequence(rules, parsed, parsed.state.flags, True, True)


def text_items(text: str, flags: int = 0) -> str:
    if flags & re.IGNORECASE:
        return " ".join(class_item([(ord(one), ord(one))], flags) for one in text)
    return literal(text)


def class_item(ranges: Ranges, flags: int = 0, is_negated: bool = False) -> str:
    if flags & re.IGNORECASE:
        letters = (c for low, high in ranges for c in range(max(low, 65), min(high, 122) + 1))
        ranges = [*ranges, *((c ^ 32, c ^ 32) for c in letters if chr(c).isalpha())]
    ranges = others(ranges) if is_negated else merged(ranges)
    if not ranges:
        raise ValueError("one of its classes has no character")
    return written(ranges)


def _sequence(rules: PlainRules, nodes: Any, flags: int, begins: bool, ends: bool) -> str:
    """The whole text has to match, so an anchor says nothing where it `begins` or `ends`."""
    last = len(nodes) - 1
    items = (
        _item(rules, str(kind), value, flags, begins and at == 0, ends and at == last)
        for at, (kind, value) in enumerate(nodes)
    )
    return " ".join(filter(None, items))


def _item(rules: PlainRules, kind: str, value: Any, flags: int, begins: bool, ends: bool) -> str:
    match kind:
        case "LITERAL":
            return text_items(chr(value), flags)
        case "NOT_LITERAL":
            return class_item([(value, value)], flags, True)
        case "ANY":
            return class_item([] if flags & re.DOTALL else [(10, 10)], 0, True)
        case "IN":
            ranges = [one for part in value for one in _ranges(str(part[0]), part[1])]
            return class_item(ranges, flags, str(value[0][0]) == "NEGATE")
        case "BRANCH":
            return rules.add(*(_sequence(rules, one, flags, begins, ends) for one in value[1]))
        case "SUBPATTERN":
            return _sequence(rules, value[3], (flags | value[1]) & ~value[2], begins, ends)
        case "MAX_REPEAT" | "MIN_REPEAT":
            items = _sequence(rules, value[2], flags, False, False)
            return rules.repeat(items, value[0], -1 if value[1] is _parser.MAXREPEAT else value[1])
        case "AT" if (begins and "BEGINNING" in str(value)) or (ends and "END" in str(value)):
            return ""
    raise ValueError("a pattern looks around, refers back, or has an anchor in its middle")


def _ranges(kind: str, value: Any) -> Ranges:
    if kind == "CATEGORY":
        ranges = CLASSES["\\" + str(value).rpartition("_")[2][0].lower()]  # DIGIT, SPACE or WORD.
        return others(ranges) if "_NOT_" in str(value) else ranges
    return [] if kind == "NEGATE" else [value if kind == "RANGE" else (value, value)]
