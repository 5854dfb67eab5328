"""Read Lark and regular expressions with xgrammar, which imports torch."""

import re
from typing import Literal

import xgrammar

from toolwire.models.engines.remote.grammars.lark import patterns_in

_PIECE = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]", re.DOTALL)
# xgrammar takes these for letters: an escape that it does not know, and a class within a class.
_MISREAD = re.compile(r"\\[ghijlmoqyzACE-OQRTVX-Z]|\[.*(\[:[a-z]+:|&&\[).*", re.DOTALL)


def to_ebnf(syntax: Literal["lark", "regex"], source: str) -> str:
    for pattern in patterns_in(source) if syntax == "lark" else [source]:
        if piece := next(filter(_MISREAD.fullmatch, _PIECE.findall(pattern)), None):
            raise ValueError(f"{piece!r:.100} is not supported in a pattern")
    read = xgrammar.Grammar.from_lark if syntax == "lark" else xgrammar.Grammar.from_regex
    return str(read(source))
