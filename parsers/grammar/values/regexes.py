"""Rules for the quoted strings that match a schema's regular expression.

What they cannot hold, such as a look-ahead, is left out: they admit more, and never less.
"""

import re
from collections.abc import Iterator

from toolwire.parsers.grammar.rules import EMPTY, either
from toolwire.parsers.grammar.values.characters import BEYOND_ASCII, LAST, Ranges, escaped, others
from toolwire.parsers.grammar.values.notations import Json

_MAX_LENGTH, _MAX_NESTING = 2000, 20
_ESCAPE = r"\\u[0-9a-fA-F]{4}|\\x[0-9a-fA-F]{2}|\\[dDwWsSbBtnrfv]|\\[^A-Za-z0-9]"
_COUNT = r"[*+?]|\{\d{1,9}(?:,\d{0,9})?\}"
_TOKEN = re.compile(
    rf"{_ESCAPE}|\[(?:[^\]\\]|\\.)*\]|\((?:\?(?:[:=!]|<[=!]|P?<\w+>))?|(?:{_COUNT})\??|.", re.DOTALL
)
_SET_ITEM = re.compile(rf"({_ESCAPE}|.)(?:-({_ESCAPE}|.))?", re.DOTALL)
_CONTROLS = dict(zip("tnrfvb", "\t\n\r\f\v\b", strict=True))
_SPACES = [(9, 13), (32, 32), (0x2000, 0x200A), (0x2028, 0x2029)]
_SPACES += [(code, code) for code in (0xA0, 0x1680, 0x202F, 0x205F, 0x3000, 0xFEFF)]
_CLASSES = {"d": [(48, 57)], "w": [(48, 57), (65, 90), (95, 95), (97, 122)], "s": _SPACES}
_CLASSES |= {name.upper(): others(ranges) for name, ranges in _CLASSES.items()}
_LOOK_AROUNDS = ("(?=", "(?!", "(?<=", "(?<!")


class _UnreadableError(Exception):
    pass


def matching_text(notation: Json, quote: str, pattern: str) -> tuple[str, int] | None:
    """What stands between the quotes, and roughly its number of states.

    None unless each branch begins with `^`: a model could not close a string that lacks a match.
    """
    if len(pattern) > _MAX_LENGTH:
        return None
    try:
        return _Reader(notation, quote, iter(_TOKEN.findall(pattern))).group(0)
    except _UnreadableError:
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
            raise _UnreadableError
        return either(*branches), total

    def _branch(self, depth: int) -> tuple[str, int, str]:
        """Also gives the token that has ended it."""
        parts: list[tuple[str, int]] = []
        if depth > _MAX_NESTING or (not depth and next(self._tokens, "") != "^"):
            raise _UnreadableError
        last = ""
        while (token := next(self._tokens, "")) not in ("", "|", ")"):
            if token[0] == "(":
                inner = self.group(depth + 1)
                parts.append((EMPTY, 0) if token in _LOOK_AROUNDS else inner)
            elif token in ("^", "$", r"\b", r"\B"):
                parts.append((EMPTY, 0))
            elif re.match(_COUNT, token):
                if not parts or re.match(_COUNT, last):
                    raise _UnreadableError
                rule, size = parts.pop()
                size *= 1 + (last[0] == "(")  # xgrammar copies a repeated group.
                parts.append(self._repeated(rule, size, token[0] + token[1:].rstrip("?")))
            elif token == "{":  # Some engines read a count in it.
                raise _UnreadableError
            else:
                parts.append((self._one_of(_ranges(token)), 1))
            last = token
        if not depth and last != "$":
            parts.append(self._repeated(self._one_of([(0, LAST)]), 1, "*"))
        return " ".join(rule for rule, _ in parts) or EMPTY, sum(size for _, size in parts), token

    def _repeated(self, rule: str, size: int, count: str) -> tuple[str, int]:
        counts = [*map(int, re.findall(r"\d+", count))]
        if counts != sorted(counts):
            raise _UnreadableError
        return f"({rule}){count}", size * max([1, *counts])

    def _one_of(self, ranges: Ranges) -> str:
        if not (spellings := escaped(self._notation, self._quote, ranges)):
            raise _UnreadableError
        beyond_ascii = [BEYOND_ASCII] * (ranges[-1][1] > 0x7F)
        return self._rules.add(either(*spellings, *beyond_ascii))


def _ranges(token: str) -> Ranges:
    if token == ".":
        return others([(10, 10), (13, 13), (0x2028, 0x2029)])
    if token[0] != "[" or len(token) == 1:
        return _item(token)
    ranges: Ranges = []
    for first, last in _SET_ITEM.findall(token[1:-1].removeprefix("^")):
        low, high = _item(first), _item(last or first)
        if last and (first[1:] in _CLASSES or last[1:] in _CLASSES):
            ranges += [*low, *high, (45, 45)]  # Beside a class, a dash is only a dash.
        elif low > high:
            raise _UnreadableError
        else:
            ranges += [(low[0][0], high[0][0])] if last else low
    return others(ranges) if token[1] == "^" else others(others(ranges))


def _item(text: str) -> Ranges:
    if text in ("\\", "["):  # A back reference, a Unicode property or a POSIX class.
        raise _UnreadableError
    if text[1:] in _CLASSES:
        return _CLASSES[text[1:]]
    code = int(text[2:], 16) if text[2:] else ord(_CONTROLS.get(text[1:], text[-1]))
    if 0xD800 <= code < 0xE000:
        raise _UnreadableError
    return [(code, code)]
