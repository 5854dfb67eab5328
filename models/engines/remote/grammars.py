"""Grammars without xgrammar: the server reads them, and this process only passes them on."""

import json
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, Literal

# A structural tag can hold Lark, but ours are built from EBNF. So Lark travels inside this rule
# until the tag is sent. It looks like a macro, whose text the builder assumes nothing about.
_LARK = "in_lark ::= Lark() # "
_NOT_NAMES = re.compile(r'"(?:[^"\\]|\\.)*"|\[(?:[^\]\\]|\\.)*\]|#.*|\b\w+=\w*')


def to_ebnf(syntax: Literal["lark", "regex"], source: str) -> str:
    """An answer can be held to the result. A tool's text cannot: that needs the rules."""
    if syntax == "regex":
        raise ValueError("with --engine-url, nothing here can read it")
    return _LARK + json.dumps(source)


def as_sent(grammar: str) -> str:
    return _with_lark(grammar) if "in_lark ::= " in grammar else grammar


@lru_cache(16)
def _with_lark(grammar: str) -> str:
    tag = json.loads(grammar)
    for node in list(_nodes(tag)):
        if str(node.get("grammar")).startswith(_LARK):
            node |= {"syntax": "lark", "grammar": json.loads(node["grammar"].removeprefix(_LARK))}
    return json.dumps(tag)


def likely_fault(grammar: str) -> str | None:
    """vLLM does not say why it refuses a grammar, so look for the usual mistakes."""
    try:
        for node in _nodes(json.loads(grammar)):
            if node.get("type") == "regex":
                re.compile(str(node.get("pattern")))
            elif node.get("type") == "grammar" and node.get("syntax") != "lark":
                rules = _NOT_NAMES.sub(" ", str(node.get("grammar")))
                defined = set(re.findall(r"(?<![\w-])([\w-]+)\s*::=", rules))
                for name in ["root", *re.findall(r"(?<![\w-])[a-z_][\w-]*", rules)]:
                    if name not in defined:
                        return f"the rule {name!r:.100} is not defined"
    except (re.error, ValueError, OverflowError, RecursionError) as error:
        return str(error)
    return None


def _nodes(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _nodes(item)
