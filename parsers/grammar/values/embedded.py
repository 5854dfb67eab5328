"""A client's grammar for the text in a string, respelled as a notation escapes that text."""

import re
from collections.abc import Callable
from functools import partial

from toolwire.parsers.characters import Ranges, read_set, unescaped
from toolwire.parsers.grammar.rules import EMPTY, Rules, either, literal
from toolwire.parsers.grammar.values.notations import Gemma, Json
from toolwire.parsers.grammar.values.spelling import escaped, written
from toolwire.parsers.schema.shapes import Shape

KEYWORD = "textGrammar"
"""Holds a `TextGrammar` in a string's schema. JSON cannot, so no client's schema does."""

Alternatives = dict[str, list[list[re.Match[str]]]]
Spell = Callable[[Ranges], list[str]]

_MAX_COPIES = 200
_MAX_UNROLLED = 16
_ITEM = re.compile(
    r'(?P<name>\w+)(?:\{(?P<least>\d+), (?P<most>-?\d+)\})?|"(?P<text>(?:[^"\\]|\\.)*)"'
    r"|\[(?P<set>(?:[^\]\\]|\\.)*)\](?P<star>\*)?|(?P<bar>\|)|(?P<lookahead>\(=.*)"
)
_ONE_OR_MORE = re.compile(
    r"^(\w+) ::= \(\((\[(?:[^\]\\\n]|\\.)*\]) \1\) \| \(\2\)\)$", re.MULTILINE
)


class TextGrammar:
    def __init__(self, ebnf: str) -> None:
        """Takes EBNF as xgrammar prints it. Raises ValueError for what is not plain rules."""
        ebnf = _ONE_OR_MORE.sub(r"\1 ::= \2 \2*", ebnf)  # One way to read each character, not two.
        heads = (line.partition(" ::= ") for line in ebnf.split("\n") if line)
        bodies = {name: body for name, _, body in heads}
        self._rules: Alternatives = {name: [[]] for name in bodies}
        for name, body in bodies.items():
            for item in _ITEM.finditer(body):
                if not name.isidentifier() or (item["name"] and item["name"] not in bodies):
                    raise ValueError(f"its rule {name} is not a plain one")
                if item["set"] is not None and not read_set(item["set"]):
                    raise ValueError("one of its classes has no character")
                if item["bar"]:
                    self._rules[name].append([])
                elif not item["lookahead"]:
                    self._rules[name][-1].append(item)

    @staticmethod
    def of(shape: Shape) -> "TextGrammar | None":
        """Nothing checks such a text later, so no budget may leave it out."""
        return next(iter(shape.all(KEYWORD, TextGrammar)), None)

    def bare(self, rules: Rules, before: str, after: str) -> str:
        copier = _Copier(self._rules, rules, lambda ranges: [written(ranges)])
        return f"{literal(before)} {copier.rule('root', literal(after), frozenset())}"

    def quoted(self, notation: Json) -> str:
        if isinstance(notation, Gemma):
            return self.bare(notation.rules, notation.mark, notation.mark)
        options, lookahead = [], f" (={notation.after_string})"
        for quote in notation.quotes:
            copier = _Copier(
                self._rules, notation.rules, partial(escaped, notation, quote), lookahead
            )
            options.append(f"{literal(quote)} {copier.rule('root', literal(quote), frozenset())}")
        return either(*options)


class _Copier:
    """Copies each rule with what follows it built in.

    xgrammar tries anew, at every step, each token that can run past the end of a rule. With rules
    that end after a character or two, that is most of the vocabulary.
    """

    def __init__(
        self, source: Alternatives, rules: Rules, spell: Spell, lookahead: str = ""
    ) -> None:
        self._source, self._rules, self._spell = source, rules, spell
        rules.are_own = False
        self._copies: dict[tuple[str, str], str] = {}
        self._lookahead = lookahead
        # The lookahead holds only for rules that end where the whole text does.
        self._inner = _Copier(source, rules, spell) if lookahead else self

    def rule(self, name: str, then: str, within: frozenset[str]) -> str:
        if (name, then) not in self._copies:
            if then != EMPTY and (name in within or len(self._copies) > _MAX_COPIES):
                return self._add(f"{self._inner.rule(name, EMPTY, within)} {then}")
            body = partial(self._body, name, then, within | {name})
            self._copies[name, then] = self._rules.later(body)
        return self._copies[name, then]

    def _body(self, name: str, then: str, within: frozenset[str]) -> str:
        branches = []
        for items in self._source[name]:
            rest = then
            for item in reversed(items):
                rest = (
                    self._reference(item, rest, within) if item["name"] else self._text(item, rest)
                )
            branches.append(rest)
        return either(*branches) + self._lookahead

    def _reference(self, item: re.Match[str], then: str, within: frozenset[str]) -> str:
        name = item["name"]
        least, most = int(item["least"] or 1), int(item["most"] or 1)
        if max(least, most) > _MAX_UNROLLED:
            counts = f"{{{least},{most if most >= 0 else ''}}}"
            return self._add(f"{self._inner.rule(name, EMPTY, within)}{counts} {then}")
        rest = then
        if most < 0:
            rest = self._rules.reserve()
            self._define(rest, either(then, self.rule(name, rest, within)))
        for _ in range(least, most):
            rest = self._add(either(then, self.rule(name, rest, within)))
        for _ in range(least):
            rest = self.rule(name, rest, within)
        return rest

    def _text(self, item: re.Match[str], then: str) -> str:
        if item["set"] is None:
            codes = map(ord, unescaped(item["text"]))
            return self._add(" ".join([*(either(*self._spell([(c, c)])) for c in codes), then]))
        spellings = self._spell(read_set(item["set"]))
        if not item["star"]:
            return self._add(either(*(f"{one} {then}" for one in spellings)))
        run = self._rules.reserve()
        return self._define(run, either(then, *(f"{one} {run}" for one in spellings)))

    def _add(self, body: str) -> str:
        return self._rules.add(body + self._lookahead)

    def _define(self, name: str, body: str) -> str:
        return self._rules.define(name, body + self._lookahead)
