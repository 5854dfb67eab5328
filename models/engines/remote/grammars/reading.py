"""Grammars without xgrammar: how they are read, and why the server may refuse one."""

import json
import re
from collections.abc import Iterator
from typing import Any, Literal

from toolwire.models.engines.remote.grammars.lark import lark_as_ebnf
from toolwire.models.engines.remote.grammars.regexes import PlainRules, regex_items

_NOT_NAMES = re.compile(r'"(?:[^"\\]|\\.)*"|\[(?:[^\]\\]|\\.)*\]|#.*|\b\w+=\w*')


def to_ebnf(syntax: Literal["lark", "regex"], source: str) -> str:
    try:
        if syntax == "lark":
            return lark_as_ebnf(source)
        rules = PlainRules()
        rules.define("root", [regex_items(rules, source, re.DOTALL)])
        return rules.ebnf()
    except RecursionError:
        raise ValueError("it nests too deeply") from None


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
