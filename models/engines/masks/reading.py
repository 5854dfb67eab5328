"""Read a rule's body, in as much of xgrammar's EBNF as `parsers/grammar/rules.py` writes."""

import re
from collections.abc import Callable, Iterator
from functools import cache, lru_cache

from toolwire.models.engines.masks import nodes
from toolwire.models.engines.masks.nodes import Node, Part

_STRING, _SET = r'"(?:[^"\\]++|\\.)*+"', r"\[(?:[^\]\\]|\\.)*+\]"
_EBNF_TOKEN = re.compile(rf"{_STRING}|{_SET}|\{{[\d,]+\}}|\(=|\w+|\S")
_REGEX_TOKEN = re.compile(rf"{_SET}|\{{[\d,]+\}}|\(\?:|\\.|.", re.DOTALL)
_ESCAPE = r"\\u....|\\U.{8}|\\x..|\\."
_SET_ITEM = re.compile(rf"({_ESCAPE}|.)(?:-({_ESCAPE}|.))?", re.DOTALL)
_TRIGGER_OR_BAN = re.compile(rf"\(({_STRING}), (\w+)\)|({_STRING})")
_CONTROLS = {"t": "\t", "n": "\n", "r": "\r"}
_NAMED_SETS = {r"\d": [(48, 57)], r"\w": [(48, 57), (65, 90), (95, 95), (97, 122)]}
_COUNTS: dict[str, tuple[int, int | None]] = {"*": (0, None), "+": (1, None), "?": (0, 1)}
_NOTHING = nodes.text(b"")


def read_rule(body: str) -> Node:
    """Its first node. The rules that it names are not looked at."""
    if body.startswith("TagDispatch("):
        found = _TRIGGER_OR_BAN.findall(body)
        triggers = {_bytes(seen): rule for seen, rule, _ in found if seen}
        part = nodes.free_text(triggers, [_bytes(banned) for *_, banned in found if banned])
    elif body.startswith("Regex("):
        pattern = _unescaped(body[len('Regex("') : -len('")')]).removeprefix("^").removesuffix("$")
        part = _group(iter(_REGEX_TOKEN.findall(pattern)), _regex_atom)
    else:
        part = _group(iter(_EBNF_TOKEN.findall(body)), cache(_ebnf_atom))
    return part(nodes.RETURN)


def _group(tokens: Iterator[str], atom: Callable[[str], Part]) -> Part:
    """EBNF and regular expressions differ only in their atoms."""
    sequences: list[list[Part]] = [[]]
    for token in tokens:
        parts = sequences[-1]
        if token == ")":
            break
        if token == "|":
            sequences.append([])
        elif token[0] == "(":
            inner = _group(tokens, atom)
            parts.append(_NOTHING if token == "(=" else inner)  # A look-ahead is only a hint.
        elif token in _COUNTS:
            parts.append(nodes.repeated(parts.pop(), *_COUNTS[token]))
        elif token[0] == "{":
            bounds = token[1:-1].split(",")
            most = int(bounds[-1]) if bounds[-1] else None
            parts.append(nodes.repeated(parts.pop(), int(bounds[0]), most))
        else:
            parts.append(_set(token) if token[0] == "[" else atom(token))
    return nodes.choice(sequences)


def _ebnf_atom(token: str) -> Part:
    return nodes.text(_bytes(token)) if token[0] == '"' else nodes.reference(token)


def _regex_atom(token: str) -> Part:
    return _set(f"[{token}]") if token in _NAMED_SETS else nodes.text(_unescaped(token).encode())


@lru_cache(1024)
def _set(token: str) -> Part:
    ranges = []
    for first, last in _SET_ITEM.findall(token[1:-1].removeprefix("^")):
        ranges += _NAMED_SETS.get(first) or [
            (ord(_unescaped(first)), ord(_unescaped(last or first)))
        ]
    if token[1] != "^":
        return nodes.characters(ranges)
    others, start = [], 0
    for low, high in [*sorted(ranges), (0x110000, 0x110000)]:
        others += [(start, low - 1)] if start < low else []
        start = max(start, high + 1)
    return nodes.characters(others)


def _bytes(quoted: str) -> bytes:
    return _unescaped(quoted[1:-1]).encode()


def _unescaped(written: str) -> str:
    def character(found: re.Match[str]) -> str:
        kind, digits = found[0][1], found[0][2:]
        return chr(int(digits, 16)) if digits else _CONTROLS.get(kind, kind)

    return re.sub(_ESCAPE, character, written) if "\\" in written else written
