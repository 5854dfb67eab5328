"""Rules for the quoted strings that match a schema's regular expression.

What they cannot hold, such as a look-ahead, is left out: they admit more, and never less.
"""

import re
from collections.abc import Iterator

from toolwire.parsers.characters import LAST, Ranges, read_set
from toolwire.parsers.grammar.rules import EMPTY, either
from toolwire.parsers.grammar.values.notations import Json
from toolwire.parsers.grammar.values.spelling import BEYOND_ASCII, escaped
from toolwire.parsers.schema.ecma import respell

_MAX_LENGTH, _MAX_NESTING = 2000, 20
_COUNT = r"[*+?]|\{\d{1,9}(?:,\d{0,9})?\}"
# No back reference, Unicode property, POSIX class or half of a surrogate pair.
_CHARACTER = r"\\x\{(?!d[89a-f]..\})[0-9a-f]+\}|\\x[0-9a-fA-F]{2}|\\[dDwWtnrfv\W]|[^\\\[\]]"
_ATOM = re.compile(rf"(?P<one>{_CHARACTER})|\[(?P<set>(?:{_CHARACTER})*+)\]")
_LOOK_AROUNDS = ("(?=", "(?!", "(?<=", "(?<!")


def matching_text(notation: Json, quote: str, pattern: str) -> tuple[str, int] | None:
    """What stands between the quotes, and roughly its number of states.

    None unless each branch begins with `^`: a model could not close a string that lacks a match.
    """
    if len(pattern) > _MAX_LENGTH:
        return None
    flags, pieces = respell(pattern, "x")
    try:
        return None if flags else _Reader(notation, quote, iter(pieces)).group(0)
    except ValueError:
        return None


class _Reader:
    def __init__(self, notation: Json, quote: str, tokens: Iterator[str]) -> None:
        self._notation, self._quote, self._tokens = notation, quote, tokens
        self._rules = notation.rules

    def group(self, depth: int) -> tuple[str, int]:
        branches, total, token = [], 0, "|"
        while token == "|":
            branch, size, token = self._branch(depth)
            branches.append(branch)
            total += size
        if (token == ")") != bool(depth):
            raise ValueError
        return either(*branches), total

    def _branch(self, depth: int) -> tuple[str, int, str]:
        """Also gives the token that has ended it."""
        parts: list[tuple[str, int]] = []
        if depth > _MAX_NESTING or (not depth and next(self._tokens, "") != "^"):
            raise ValueError
        last = ""
        while (token := next(self._tokens, "")) not in ("", "|", ")"):
            if token[0] == "(":
                inner = self.group(depth + 1)
                parts.append((EMPTY, 0) if token in _LOOK_AROUNDS else inner)
            elif token in ("^", "$", r"\b", r"\B"):
                parts.append((EMPTY, 0))
            elif re.match(_COUNT, token):
                if not parts or re.match(_COUNT, last):
                    raise ValueError
                rule, size = parts.pop()
                size *= 1 + (last[0] == "(")  # xgrammar copies a repeated group.
                parts.append(self._repeated(rule, size, token[0] + token[1:].rstrip("?")))
            elif atom := _ATOM.fullmatch(token):
                parts.append((self._one_of(read_set(atom["one"] or atom["set"])), 1))
            else:
                raise ValueError
            last = token
        if not depth and last != "$":
            parts.append(self._repeated(self._one_of([(0, LAST)]), 1, "*"))
        return " ".join(rule for rule, _ in parts) or EMPTY, sum(size for _, size in parts), token

    def _repeated(self, rule: str, size: int, count: str) -> tuple[str, int]:
        counts = [*map(int, re.findall(r"\d+", count))]
        if counts != sorted(counts):
            raise ValueError
        return f"({rule}){count}", size * max([1, *counts])

    def _one_of(self, ranges: Ranges) -> str:
        if not (spellings := escaped(self._notation, self._quote, ranges)):
            raise ValueError
        beyond_ascii = [BEYOND_ASCII] * (ranges[-1][1] > 0x7F)
        return self._rules.add(either(*spellings, *beyond_ascii))
