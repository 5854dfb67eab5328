"""Read Lark and regular expressions with xgrammar, which imports torch."""

from typing import Literal

import xgrammar


def to_ebnf(syntax: Literal["lark", "regex"], source: str) -> str:
    read = xgrammar.Grammar.from_lark if syntax == "lark" else xgrammar.Grammar.from_regex
    return str(read(source))
