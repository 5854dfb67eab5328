"""The places in free text where a call begins, each with the rule for the rest of that call.

xgrammar watches free text for literal strings only, so the ways to begin a call are spelled out:
the opener, a little whitespace, and the first characters of the call's own syntax.
"""

import itertools
import string
from collections import defaultdict
from collections.abc import Collection, Sequence

from toolwire.parsers.formats.patterns import Gap, Markup, Pattern, Slot, opener, solid
from toolwire.parsers.formats.spec import Dialect
from toolwire.parsers.grammar.calls import NAME_PREFIX, Calls
from toolwire.parsers.grammar.rules import EMPTY, WHITESPACE, Rules, either, literal, none_of
from toolwire.parsers.reading.value_ends import followers

TELLING = 2
"""This many characters of call syntax after an opener tell a call from a mention."""
_WORD = r"A-Za-z0-9_./\-\u00aa-\U0010ffff"
_NAME_STARTS = string.ascii_letters + string.digits + "_"


class Triggers:
    def __init__(self, text: str, may_end: bool = True) -> None:
        """`text` is the rule for free text. `may_end` says that the output may stop anywhere."""
        self._text, self._may_end = text, may_end
        self.mentions: dict[str, str] = {}
        """The triggers after which prose may still follow, and the rule for it."""
        self.found: dict[str, list[str]] = defaultdict(list)
        self._undeclared: list[str] = []

    def add(self, calls: Calls, then: str) -> None:
        """Watch for one dialect's calls. The rule `then` follows the first of them."""
        self._calls, self._then = calls, then
        dialect = calls.dialect
        marker, rest = dialect.lead[0], dialect.lead[1:]
        assert isinstance(marker, Markup), "a format's calls in free text begin with a marker"
        for spelling in marker.spellings:
            if solid(rest)[:1] == (Slot("name"),):
                self._by_name(spelling, rest[0] if isinstance(rest[0], Gap) else None)
            elif dialect.name_is_last or (dialect.declared_only and spelling.startswith("```")):
                self._commit(spelling, calls.after(rest))
                self.mentions[spelling] = self._other_than(calls.beginnings())
            else:
                self._walk(spelling, rest, TELLING)

    def steer_away(self, slip: Dialect) -> None:
        """Rule out a JSON object that the parser would read, but no rule holds to a schema."""
        if slip.in_object and len(solid(slip.lead)) == 1:
            self._undeclared += [f"{marker}{gap}{{" for marker in slip.openers for gap in _gaps(2)]

    @property
    def impossible(self) -> list[str]:
        """Beginnings of calls to undeclared tools, or in a syntax that is not offered."""
        return [text for text in self._undeclared if text not in self.found]

    def _walk(self, seen: str, rest: Pattern, wanted: int) -> None:
        calls = self._calls
        part = rest[0] if rest else None
        if part is None and wanted:
            self._commit(seen + "{", calls.inside_object)
        elif part == Slot("name") and wanted and seen.endswith("<"):  # As any other tag does.
            self._by_first_letter(seen)
        elif isinstance(part, Slot) or not wanted:
            self._commit(seen, calls.after(rest))
        elif isinstance(part, Markup):
            for spelling in part.spellings:
                first_letter = next((at for at, c in enumerate(spelling) if c.isalnum()), 0)
                told = max(wanted, first_letter + 1)  # Other markers begin with "<|" too.
                left = (Markup("", (spelling[told:],)),) if spelling[told:] else ()
                still = max(wanted - len(spelling), 0)
                self._walk(seen + spelling[:told], (*left, *rest[1:]), still)
        elif rest[1:] and isinstance(rest[1], Slot):
            self._commit(seen, calls.after(rest))
        else:
            longest = 2 if wanted == TELLING else 1
            for gap in _gaps(longest):
                self._walk(seen + gap, rest[1:], wanted)
                for more in WHITESPACE if len(gap) == longest else "\t\r":
                    self._commit(seen + gap + more, calls.after(rest))

    def _by_name(self, marker: str, gap: Gap | None) -> None:
        """The name comes first. Unless it stands right at the opener, it may be a word of prose."""
        calls, declared_only = self._calls, self._calls.dialect.declared_only
        adjacent = [] if gap and gap.required else [marker]
        apart = [marker + space for space in " \n"] if gap else []
        unsure = adjacent + apart if declared_only else apart
        for before in [] if declared_only else adjacent:
            self._by_first_letter(before)
        mention = self._mention() if unsure else ""
        for before in unsure:
            if gap and gap.written and not declared_only:  # The parser takes any name here.
                self._commit(before, calls.after((Gap(), *calls.dialect.lead[2:])))
                self.mentions[before] = calls.rules.add(f"{calls.rules.space} {mention}")
                continue
            for name in calls.arguments:
                self._commit(before + name[:NAME_PREFIX], calls.named(name, NAME_PREFIX))
                self.mentions[before + name[:NAME_PREFIX]] = mention

    def _by_first_letter(self, before: str) -> None:
        for name in self._calls.arguments:
            self._commit(before + name[:1], self._calls.named(name, 1))
        self._undeclared += [before + first for first in _NAME_STARTS]

    def _mention(self) -> str:
        """The rest of a word that no arguments follow, and then free text."""
        rules, dialect = self._calls.rules, self._calls.dialect
        markers = opener(dialect.after_name)
        ends = followers(dialect) if dialect.parameters else opener(dialect.tail)
        syntax = {*"<[{(", *(marker[0] for marker in (*markers, *ends))}
        prose = rules.spaced_text(syntax, self._text, self._may_end)
        spaced = f"[ \\t\\r\\n] {prose}"
        if dialect.has_bare_arguments:  # On the next line, any word may be a key.
            spaced = f'" " {none_of([*syntax, *WHITESPACE])} {self._text}'
        name = rules.reserve()
        branches = [
            f"[{_WORD}] {name}",
            spaced,
            f"{none_of([*syntax, *WHITESPACE], also=_WORD)} {self._text}",
        ]
        # After the only marker of a call's head, a bare key would pass for prose.
        if not dialect.has_bare_arguments or len(solid(dialect.after_name)) > 1:
            branches += [f"{literal(marker)} {prose}" for marker in markers]
        return rules.define(name, " | ".join(branches + [EMPTY] * self._may_end))

    def _other_than(self, beginnings: Collection[str]) -> str:
        """Free text that begins with none of these, whitespace aside, such as ordinary code."""
        rules, firsts = self._calls.rules, sorted({text[:1] for text in beginnings} - {""})
        name = rules.reserve()
        branches = [f"[ \\t\\r\\n] {name}", f"{none_of([*firsts, *WHITESPACE])} {self._text}"]
        for first in firsts:
            rests = {text[1:] for text in beginnings if text.startswith(first)}
            branches += [] if "" in rests else [f"{literal(first)} {self._other_than(rests)}"]
        return rules.define(name, " | ".join(branches + [EMPTY] * self._may_end))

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
            rests = [*self.found[seen], *filter(None, [self.mentions.get(seen)])]
            merged.setdefault(shortest, []).extend(f"{more} {rest}" for rest in rests)
        return {seen: rules.add(either(*rests)) for seen, rests in merged.items()}


def _gaps(longest: int) -> list[str]:
    lengths = range(longest + 1)
    return ["".join(gap) for n in lengths for gap in itertools.product(" \n", repeat=n)]
