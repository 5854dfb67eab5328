"""A growing set of rules in xgrammar's EBNF, and the small expressions that they are made of."""

from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial
from itertools import groupby, takewhile

MAX_WHITESPACE = 40
"""The deepest indentation within a value."""
_LINE_ENDS = r"( ?\r?\n){0,2}"
WHITESPACE = " \t\r\n"
EMPTY = '""'
_FEW_LITERALS = 8

_ESCAPES = {c: f"\\u{c:04x}" for c in [*range(32), 0x7F, *b'"\\']}
_ESCAPES |= dict.fromkeys(range(0xD800, 0xE000), "\\ufffd")


def literal(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'


def either(*alternatives: str) -> str:
    distinct = dict.fromkeys(alternatives)
    return f"({' | '.join(distinct)})" if len(distinct) > 1 else alternatives[0]


def any_literal(texts: Iterable[str]) -> str:
    return either(*map(literal, texts))


def optional(expression: str) -> str:
    return f"({EMPTY} | {expression})"


def one_of(characters: Iterable[str]) -> str:
    return f"[{''.join(map(_escape, sorted(set(characters))))}]"


def none_of(characters: Iterable[str], also: str = "") -> str:
    """Any other character. `also` holds further ranges, as they stand in a character class."""
    return f"[^{''.join(map(_escape, sorted(set(characters))))}{also}]"


def _escape(character: str) -> str:
    code = 0xFFFD if 0xD800 <= ord(character) < 0xE000 else ord(character)
    return f"\\u{code:04x}" if code < 0x10000 else f"\\U{code:08x}"


class Rules:
    def __init__(self) -> None:
        self._bodies: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._waiting: deque[tuple[str, Callable[[], str], int]] = deque()
        self.depth = 0
        """How many rules from `later` enclose the one that is being made."""
        self.are_own = True
        """False once a client's grammar has been copied in."""
        self.space = self.regex(rf"{_LINE_ENDS}[ \t]{{0,{MAX_WHITESPACE}}}")
        """Within a value."""
        self.gap = self.regex(rf"{_LINE_ENDS}[ \t]{{0,8}}")
        """Between markers."""

    def add(self, body: str) -> str:
        """The name of a rule with this body. Equal bodies share one, and so compile once."""
        if body not in self._names:
            self._names[body] = self.define(self.reserve(), body)
        return self._names[body]

    def reserve(self) -> str:
        """A name to use before its rule is defined."""
        return self.define(f"r{len(self._bodies)}", EMPTY)

    def later(self, make_body: Callable[[], str]) -> str:
        """A rule that is made last. Nesting then needs no recursion, and outer values pay first."""
        name = self.reserve()
        self._waiting.append((name, make_body, self.depth + 1))
        return name

    def define(self, name: str, body: str) -> str:
        self._bodies[name] = body
        return name

    def regex(self, pattern: str) -> str:
        return self.add(f"Regex({literal(pattern)})")

    def any_of_many(self, texts: Iterable[str]) -> str:
        """One of these texts. They form a tree, so that few are followed at a time."""

        def branches(some: list[str], at: int) -> str:
            if len(some) <= _FEW_LITERALS:
                return any_literal(text[at:] for text in some)
            pairs = takewhile(
                lambda p: p[0] == p[1], zip(some[0][at:], some[-1][at:], strict=False)
            )
            if shared := "".join(character for character, _ in pairs):
                return f"{literal(shared)} {branches(some, at + len(shared))}"
            groups = ([*group] for _, group in groupby(some, lambda text: text[at : at + 1]))
            return either(
                *(
                    self.later(partial(branches, group, at)) if group[1:] else branches(group, at)
                    for group in groups
                )
            )

        return branches(sorted(set(texts)), 0)

    def spaced_text(self, never_first: Iterable[str], text: str, may_end: bool = True) -> str:
        """Free text after any whitespace.

        One rule holds both. Were it to end after the space, xgrammar would have to try most of
        the vocabulary anew for each request.
        """
        name = self.reserve()
        branches = [f"[ \\t\\r\\n] {name}", f"{none_of([*never_first, *WHITESPACE])} {text}"]
        return self.define(name, " | ".join(branches + [EMPTY] * may_end))

    def text(self, triggers: Mapping[str, str] | None = None, without: Iterable[str] = ()) -> str:
        """Free text. At a trigger, that trigger's rule takes over for good."""
        parts = [f"({literal(text)}, {rule})" for text, rule in (triggers or {}).items()]
        parts.append("loop_after_dispatch=false")
        if excluded := ", ".join(map(literal, dict.fromkeys(without))):
            parts.append(f"excludes=({excluded})")
        return self.add(f"TagDispatch({', '.join(parts)})")

    def unlike(self, beginnings: Collection[str], rest: str, after: Mapping[str, str]) -> str:
        """Text, maybe none, that has none of the beginnings.

        Once it differs, `rest` goes on, or the rule that `after` has for the differing character.
        """
        firsts = sorted({text[0] for text in beginnings})
        branches = [f"{none_of([*firsts, *after])} {rest}", EMPTY]
        branches += [f"{literal(c)} {rule}" for c, rule in after.items() if c not in firsts]
        for first in firsts:
            if all(tails := [text[1:] for text in beginnings if text[0] == first]):
                branches.append(f"{literal(first)} {self.unlike(tails, rest, after)}")
        return self.add(either(*branches))

    def other_word(
        self, words: Collection[str], never: str, rest: str, end: str, detour: str | None = None
    ) -> str:
        """A word that is none of these, holds no character of `never`, and closes with `end`.

        `rest` finishes any word, its end included. `detour` is a further way to differ, such as an
        escape, that may follow the first character.
        """

        def after_prefix(tails: Collection[str], begun: bool) -> str:
            firsts = sorted({tail[0] for tail in tails if tail} - set(never))
            branches = [f"{none_of([*firsts, *never])} {rest}"]
            branches += [end] if begun and all(tails) else []
            if begun and detour and not any(tail[0] in never for tail in tails if tail):
                branches.append(f"{detour} {rest}")
            for first in firsts:
                longer = [tail[1:] for tail in tails if tail[:1] == first]
                branches.append(f"{literal(first)} {after_prefix(longer, begun=True)}")
            return self.add(either(*branches))

        return after_prefix(words, begun=False)

    def ebnf(self, root: str) -> str:
        while self._waiting:
            name, make_body, self.depth = self._waiting.popleft()
            self.define(name, make_body())
        return "\n".join(f"{n} ::= {body}" for n, body in {"root": root, **self._bodies}.items())
