"""A text that a regular expression matches. A reader has to confirm it: not all syntax is known."""

import re
from collections.abc import Iterator, Mapping

_PIECE = re.compile(
    r"\(\?P=\w+\)|\(\?P?<\w+>|\(\?<?[=!]|\(\?[a-z]*:|\(\?[a-z]+\)|\[\^?\]?(?:\\.|[^\]\\])*\]|\\."
    r"|(?:[*+?]|\{\d*,?\d*\})[?+]?|.",
    re.DOTALL,
)
_NAMED = re.compile(r"\(\?P?<(\w+)>")
_REPEAT = re.compile(r"([*+?]|\{(\d*),?\d*\})[?+]?")
_ESCAPES = {"n": "\n", "t": "\t", "r": "", "s": " ", "d": "0", "w": "a", "S": "a"}
_ESCAPES |= dict.fromkeys("AZzbB", "")


def example(pattern: str, groups: Mapping[str, str], fullest: bool = True) -> str:
    """With `groups` in its named groups. `fullest` takes first choices and what is optional."""
    pieces = _PIECE.findall(pattern)
    captures = [piece for piece in pieces if piece == "(" or _NAMED.fullmatch(piece)]
    again: dict[str, str] = {}
    for number, capture in enumerate(captures, 1):
        if (found := _NAMED.fullmatch(capture)) and found[1] in groups:
            again |= dict.fromkeys([f"\\{number}", f"(?P={found[1]})", capture], groups[found[1]])
    return _group(iter(pieces), again, fullest)


def _group(pieces: Iterator[str], groups: Mapping[str, str], fullest: bool) -> str:
    """`groups` has the text of each piece that opens a named group, or refers back to one."""
    choices: list[list[str]] = [[]]
    last = ""
    for piece in pieces:
        written = choices[-1]
        if piece == ")":
            break
        if piece == "|":
            choices.append([])
        elif (repeat := _REPEAT.fullmatch(piece)) and written:
            is_wanted = repeat[1] == "?" and fullest and last not in (".", r"\s")
            written[-1] *= int(repeat[2] or repeat[1] == "+" or is_wanted)
        elif piece.startswith("(") and not piece.endswith(")"):
            inner = _group(pieces, groups, fullest)
            written.append("" if piece[-1] in "=!" else groups.get(piece, inner))
        else:
            written.append(groups.get(piece) or _character(piece))
        last = piece
    return "".join(choices[0 if fullest else -1])


def _character(piece: str) -> str:
    if piece.startswith("\\"):
        return _ESCAPES.get(piece[1:], piece[1:])
    if piece.startswith("[") and len(piece) > 2:
        return "a" if piece[1] == "^" else _character(piece[1 : 3 if piece[1] == "\\" else 2])
    return "" if piece in "^$" or piece.startswith("(?") else piece
