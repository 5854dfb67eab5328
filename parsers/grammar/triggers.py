"""The places in free text where a call begins, each with the rule for the rest of that call.

xgrammar watches free text for literal strings only, so the ways to begin a call are spelled out:
the opener, a little whitespace, and the first characters of the call's own syntax.
"""

import itertools
import string
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from toolwire.parsers.grammar.calls import Calls
from toolwire.parsers.grammar.markup import markup
from toolwire.parsers.grammar.rules import WHITESPACE, Rules, either, literal
from toolwire.parsers.patterns import Gap, Markup, Pattern, Slot, solid

TELLING = 2
"""This many characters of call syntax after an opener tell a call from a mention."""
NAME_PREFIX = 12
"""Where only a declared name tells them apart, this much of the name does."""
_NAME_STARTS = string.ascii_letters + string.digits + "_"


class Triggers:
    def __init__(self, text: str) -> None:
        self.text = text
        """The rule for free text."""
        self.found: dict[str, list[str]] = defaultdict(list)
        self._undeclared: list[str] = []

    def add(self, calls: Calls, then: str) -> None:
        """Watch for one dialect's calls. The rule `then` follows the first of them."""
        self._calls, self._then = calls, then
        opener, rest = calls.dialect.lead[0], calls.dialect.lead[1:]
        assert isinstance(opener, Markup), "a format's calls in free text begin with a marker"
        for spelling in opener.spellings:
            if solid(rest)[:1] == (Slot("name"),):
                self._by_name(spelling, spaced=isinstance(rest[0], Gap))
            else:
                self._walk(spelling, rest, TELLING)

    @property
    def impossible(self) -> list[str]:
        """Beginnings of calls to tools that are not declared."""
        return [text for text in self._undeclared if text not in self.found]

    @cached_property
    def _prose(self) -> str:
        return self._calls.rules.spaced_text("<[{(", self.text)

    def _walk(self, seen: str, rest: Pattern, wanted: int) -> None:
        calls = self._calls
        part = rest[0] if rest else None
        if part is None and wanted:
            self._commit(seen + "{", calls.inside_object())
        elif isinstance(part, Slot) or not wanted:
            self._commit(seen, calls.after(rest))
        elif isinstance(part, Markup):
            for spelling in part.spellings:
                left = (Markup("", (spelling[wanted:],)),) if spelling[wanted:] else ()
                still = max(wanted - len(spelling), 0)
                self._walk(seen + spelling[:wanted], (*left, *rest[1:]), still)
        elif rest[1:] and isinstance(rest[1], Slot):
            self._commit(seen, calls.after(rest))
        else:
            longest = 2 if wanted == TELLING else 1
            for gap in _gaps(longest):
                self._walk(seen + gap, rest[1:], wanted)
                for more in WHITESPACE if len(gap) == longest else "\t\r":
                    self._commit(seen + gap + more, calls.after(rest))

    def _by_name(self, opener: str, spaced: bool) -> None:
        calls = self._calls
        if not calls.dialect.declared_only:
            for name in calls.arguments:
                self._commit(opener + name[:1], calls.named(name, 1))
            self._undeclared += [opener + first for first in _NAME_STARTS]
        for gap in [""] * calls.dialect.declared_only + [" ", "\n"] * spaced:
            for name in calls.arguments:
                self._commit_to_name(opener + gap, name)

    def _commit_to_name(self, before: str, name: str) -> None:
        """A declared name may still be a mention, as long as no arguments follow it."""
        calls, rules = self._calls, self._calls.rules
        seen = before + name[:NAME_PREFIX]
        self._commit(seen, calls.named(name, NAME_PREFIX))
        head = calls.dialect.head
        markers = markup(rules, solid(head[head.index(Slot("name")) + 1 :])[:1])
        longer = rules.add(f"[A-Za-z0-9_.-]* {markers} {self._prose}")
        self.found[seen].append(f"{literal(name[NAME_PREFIX:])} {longer}")

    def _commit(self, seen: str, rest_of_call: str) -> None:
        self.found[seen].append(f"{rest_of_call} {self._then}")

    def watched(self, rules: Rules, banned: Sequence[str] = ()) -> dict[str, str]:
        """Each trigger and its rule. Triggers fire before a banned string is complete."""
        merged: dict[str, list[str]] = {}
        shortest = None
        for seen in sorted(self.found):
            if shortest is None or not seen.startswith(shortest):
                ends = [seen.index(ban) + len(ban) - 1 for ban in banned if ban in seen]
                shortest = seen[: min(ends, default=None)]
            more = literal(seen[len(shortest) :])
            merged.setdefault(shortest, []).extend(f"{more} {rest}" for rest in self.found[seen])
        return {seen: rules.add(either(*rests)) for seen, rests in merged.items()}


def _gaps(longest: int) -> list[str]:
    lengths = range(longest + 1)
    return ["".join(gap) for n in lengths for gap in itertools.product(" \n", repeat=n)]
