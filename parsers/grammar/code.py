"""Rules for Markdown code, in which a call is only quoted.

A grammar cannot see where a line began, nor wait to learn whether a fence closes. Where that leaves
a doubt it admits more, and the check on the finished call is all that holds.

A state that most tokens can leave takes long to compile, unless it loops or no rule for a tool can
follow it: xgrammar then reuses it between requests. The rules here are cut to fit that.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from toolwire.parsers.grammar.rules import (
    EMPTY,
    Rules,
    any_literal,
    either,
    literal,
    none_of,
    one_of,
    optional,
)

_NEWLINE = "\n"
_LINE_ENDS = ("\n", "\r", " \n")


@dataclass(frozen=True)
class CodeRules:
    """Code may stop anywhere. If it closes, the rule `text` goes on."""

    rules: Rules
    text: str
    calls: Mapping[str, str]
    """Beginnings of calls that may directly follow a fence, and the rule for the rest of each."""
    closers: Sequence[str] = ()
    """The ends of reasoning, if the code stands in reasoning and must not run past them."""
    fence_exits: Sequence[str] = ()
    """Further ways to leave a fence."""

    def after_backtick(self) -> str:
        rest = f'"`"* {self._fence("````", "`")}'
        for shorter in self._fence("```", "`"), self._double_inline(), self._inline():
            rest = self.rules.add(either(f'"`" {rest}', shorter))
        return rest

    def after_tildes(self) -> str:
        fences = self._fence("~~~", "~^"), f'"~"+ {self._fence("~~~~", "~^")}'
        return self.rules.add(either(*fences, f'"~"* "^" {self.text}'))  # A traceback's ~~~^~~.

    def _inline(self) -> str:
        """A character stands before the closing backtick, so no longer run is read as this one."""
        rules, text = self.rules, self.text
        plain, name = none_of(["`", "\n", *self._stops]), rules.reserve()
        ends = {"`": text, "\n": text}
        branches = [f"{plain} {name}", f'{plain} "`" {text}', self._line_end("`")]
        if self._stops:
            rest = f"{rules.text(ends, self._banned)} {self._quoted_closer('`')}"
            branches.append(f"{any_literal(self._stops)} {rest}")
        return rules.define(name, " | ".join(branches))

    def _double_inline(self) -> str:
        line = self.rules.add(f"{none_of(['`', _NEWLINE])} {self._without('``', _NEWLINE)}")
        ends = self._line_end("``")
        return either(ends, f"""{line} {either(ends, f'"``" {self.text}')}""")

    def _fence(self, marks: str, no_fence: str) -> str:
        """What follows the marks. A character of `no_fence` on their line shows that it is none."""
        rules, body = self.rules, self._body(marks)
        line, unfinished = self._first_lines[no_fence]
        exits, rest = [EMPTY, *self.fence_exits], self._without(_NEWLINE)
        # With a space or punctuation after them, the marks may also be a word in a sentence.
        sentence = rules.add(f"[ .,;:!?)'\"] {line}")
        branches = [f'"\\n" {body}', f"{line} {body}", f"{sentence} {self.text}", *exits]
        branches.append(f"{unfinished} {either(*exits)}")
        branches.append(f"{unfinished} {any_literal(no_fence)} {rest} {self._line_end(marks)}")
        if self._stops:
            stopped = f"{optional(unfinished)} {any_literal(self._stops)} {rest}"
            branches.append(f"{stopped} {optional(f'{literal(_NEWLINE)} {body}')}")
        return rules.add(either(*branches))

    @cached_property
    def _first_lines(self) -> dict[str, tuple[str, str]]:
        """Rules for plain text on the line that opens a fence, with and without the line's end."""
        rules, lines = self.rules, {}
        for no_fence in "`", "~^":
            breaks = [*no_fence, *self._stops]
            plain, whole, part = none_of([*breaks, _NEWLINE]), rules.reserve(), rules.reserve()
            rules.define(whole, f'{plain} {whole} | {plain} "\\n"+')
            rules.define(part, f"{plain} {part} | {plain} (={one_of(breaks)})")
            lines[no_fence] = whole, part
        return lines

    def _body(self, marks: str) -> str:
        calls = self.calls if marks == "```" else {}
        inside = self._without(*(marks + end for end in (*_LINE_ENDS, *calls)))
        after = [f"{any_literal(_LINE_ENDS)} {self.text}"]
        after += [f"{literal(seen)} {rest}" for seen, rest in calls.items()]
        exits = either(EMPTY, *self.fence_exits, f"{literal(marks)} {either(*after)}")
        return self.rules.add(f"{inside} {exits}")

    def _line_end(self, marks: str) -> str:
        return either(f'"\\n" {self.text}', self._quoted_closer(marks))

    def _quoted_closer(self, marks: str) -> str:
        """Nothing, or an end of reasoning that the marks after it show to be text."""
        return either(EMPTY, *(f"{literal(c + marks)} {self.text}" for c in self.closers))

    def _without(self, *ends: str) -> str:
        return self.rules.text(without=[*ends, *self._banned])

    @cached_property
    def _stops(self) -> list[str]:
        return sorted({closer[0] for closer in self.closers})

    @cached_property
    def _banned(self) -> list[str]:
        """The closers without their first character, which another rule may have read."""
        return [closer[1:] or closer for closer in self.closers]
