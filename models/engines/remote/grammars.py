"""Grammars without xgrammar: what is sent to the server, and why it may refuse one."""

import json
import re
from collections.abc import Iterator
from typing import Any, Literal

from toolwire.models.engines.remote.lark import lark_as_ebnf
from toolwire.models.engines.remote.regexes import NotPlainError, PlainRules, regex_items

# A structural tag can hold Lark, but ours are built from EBNF. So what only xgrammar can read
# travels inside this rule until the tag is sent. An answer can be held to that; a tool's text not.
_LARK = "with_extensions_of_lark ::= Lark() # "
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
    except NotPlainError:
        if syntax == "regex":
            raise
        return _LARK + json.dumps(source)


def as_sent(grammar: str) -> str:
    if _LARK not in grammar:
        return grammar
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
