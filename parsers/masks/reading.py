"""Read rules as they are reached, in as much of xgrammar's EBNF as `parsers/grammar` writes."""

import re
from collections.abc import Callable
from itertools import islice

from toolwire.parsers.characters import CLASSES, unescaped
from toolwire.parsers.masks.free_text import BANNED, FreeText
from toolwire.parsers.masks.nodes import CALL, FORK, MANY, RETURN, UNREAD, Graph
from toolwire.parsers.masks.utf8 import literal, one_of
from toolwire.parsers.masks.work import Work

_STRING, _SET = r'"(?:[^"\\]++|\\.)*+"', r"\[(?:[^\]\\]++|\\.)*+\]"
_EBNF_TOKEN = re.compile(rf"{_STRING}|{_SET}|\{{[\d,]+\}}|\(=|\w+|\S")
_REGEX_TOKEN = re.compile(rf"{_SET}|\{{[\d,]+\}}|\(\?:|\\.|.", re.DOTALL)
_TRIGGER_OR_BAN = re.compile(rf"\(({_STRING}), (\w+)\)|({_STRING})")
_COUNTS = {"*": (0, MANY), "+": (1, MANY), "?": (0, 1)}
_CHUNK, _TOKENS_AT_ONCE = 1 << 15, 128
_RULE_BYTES, _NAME_BYTES, _PLACE_BYTES = 150, 200, 400  # As Python objects, measured.

Repeat = tuple[int, int, int, int]
"""Its least and most rounds, the node that follows it, and the one that follows its body."""


class Grammar(Graph):
    def __init__(self, horizon: int) -> None:
        super().__init__(horizon)
        self._bodies: dict[str, str] = {}
        self._starts: dict[str, int] = {}
        self._names: dict[int, str] = {}
        self._texts: dict[int, FreeText] = {}
        self._characters = 0

    @property
    def size(self) -> int:
        rules = _RULE_BYTES * len(self._bodies) + _NAME_BYTES * len(self._names)
        return super().size + rules + 2 * self._characters + _PLACE_BYTES * len(self._texts)

    def add_rules(self, ebnf: str) -> Work[None]:
        start, self._characters = 0, len(ebnf)
        while start < len(ebnf):
            end = ebnf.find("\n", start + _CHUNK) % (len(ebnf) + 1)
            self._bodies |= dict(line.split(" ::= ", 1) for line in ebnf[start:end].split("\n"))
            start = end + 1
            yield

    def rule(self, name: str) -> int:
        """Its first node."""
        if (node := self._starts.get(name)) is None:
            node = self._starts[name] = self.node(UNREAD)
            self._names[node] = name
        return node

    def name_at(self, node: int) -> str | None:
        """Of the rule that begins at this node."""
        return self._names.get(node)

    def text_at(self, node: int) -> FreeText | None:
        return self._texts.get(node)

    def read(self, node: int) -> Work[None]:
        """Make an UNREAD node. The rules that it names are not looked at."""
        if text := self._texts.get(node):
            start = yield from text.read(self, node)
        else:
            body = self._bodies[self._names[node]]
            if body.startswith("TagDispatch("):
                text = yield from self._free_text(body)
                start = text.place(self, b"")
                self._names[start] = self._names[node]
            elif body.startswith("Regex("):
                pattern = unescaped(body[len('Regex("') : -len('")')])
                pattern = pattern.removeprefix("^").removesuffix("$")
                start = yield from self._expression(pattern, _REGEX_TOKEN, self._regex_atom)
            else:
                start = yield from self._expression(body, _EBNF_TOKEN, self._ebnf_atom)
        if text:
            self._texts |= dict.fromkeys(text.seen, text)
        if self.kinds[node] == UNREAD:  # Other work may have read it meanwhile.
            self.redirect(node, start, start)

    def _free_text(self, body: str) -> Work[FreeText]:
        """Any bytes, but no banned string. After a trigger, its rule takes over."""
        ends: dict[bytes, int] = {}
        for found in _TRIGGER_OR_BAN.finditer(body):
            seen, rule, banned = found.groups()
            target = self.node(CALL, self.rule(rule), RETURN) if seen else BANNED
            ends.setdefault(unescaped((seen or banned)[1:-1]).encode(), target)
            if not len(ends) & 31:
                yield
        return FreeText(ends)

    def _expression(
        self, text: str, token_pattern: re.Pattern[str], atom: Callable[[str, int], Work[int]]
    ) -> Work[int]:
        """EBNF and regular expressions differ only in their atoms.

        It is read from its end, so that each part knows the node that follows it.
        """
        found, tokens = token_pattern.finditer(text), []
        while more := [each[0] for each in islice(found, 4 * _TOKENS_AT_ONCE)]:
            tokens += more
            yield
        node = end = RETURN
        starts: list[int] = []
        repeats: list[Repeat] = []
        groups = []
        while tokens:
            token = tokens.pop()
            if not len(tokens) + 1 & _TOKENS_AT_ONCE - 1:
                yield
            if token in _COUNTS or token[0] == "{":
                repeats.append(self._begin_repeat(token, node))
                node = repeats[-1][-1]
            elif token == ")":
                groups.append((end, starts, repeats))
                end, starts, repeats = node, [], []
            elif token == "|":
                starts.append(node)
                node = end
            else:
                if token[0] == "(":  # A look-ahead is only a hint.
                    node = end if token == "(=" else (yield from self.either([*starts, node]))
                    end, starts, repeats = groups.pop()
                elif token[0] == "[":
                    node = yield from one_of(self, token[1:-1], node)
                else:
                    node = yield from atom(token, node)
                while repeats:
                    node = self._end_repeat(node, *repeats.pop())
        return (yield from self.either([*starts, node]))

    def _begin_repeat(self, token: str, then: int) -> Repeat:
        bounds = _COUNTS.get(token) or [int(n or MANY) for n in token[1:-1].split(",")]
        least, most = min(bounds[0], MANY), min(bounds[-1], MANY)
        if least <= 1 and most == MANY:
            return least, most, then, self.node(FORK)
        return least, most, then, then if most == 1 else RETURN

    def _end_repeat(self, body: int, least: int, most: int, then: int, after_body: int) -> int:
        if least <= 1 and most == MANY:
            self.redirect(after_body, body, then)
            return body if least else after_body
        if most == 1:
            return body if least else self.node(FORK, body, then)
        return self.loop(body, then, least, most)

    def _ebnf_atom(self, token: str, then: int) -> Work[int]:
        if token[0] == '"':
            return (yield from literal(self, token[1:-1], then))
        return self.node(CALL, self.rule(token), then)

    def _regex_atom(self, token: str, then: int) -> Work[int]:
        return (one_of if token in CLASSES else literal)(self, token, then)
