"""Rules for Markdown code, in which a call is only quoted.

A grammar cannot see where a line began, nor wait to learn whether a fence closes. Where that leaves
a doubt it admits more, and the check on the finished call is all that holds.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from toolwire.parsers.grammar.rules import EMPTY, Rules, any_literal, either, literal, none_of

_NEWLINE = "\n"
_LINE_ENDS = ("\n", "\r", " \n")
_OPENER_PREFIX = 3
"""A fence also closes right before a call. This much of the call's opener shows that."""


@dataclass(frozen=True)
class CodeRules:
    """Code may stop anywhere. If it closes, the rule `text` goes on."""

    rules: Rules
    text: str
    openers: Collection[str]
    """What calls begin with."""
    call: str | None
    """The rule for a call, with its opener."""
    closers: Sequence[str] = ()
    """The ends of reasoning, if the code stands in reasoning and must not run past them."""
    fence_exit: str | None = None
    """A further way to leave a fence."""

    def watched(self) -> dict[str, str]:
        """The marks that open code, unless calls begin with them, and the rule after each."""
        taken = {opener[0] for opener in self.openers}
        makers = {"`": self._after_backtick, "~~~": self._after_tildes}
        return {mark: make() for mark, make in makers.items() if mark[0] not in taken}

    def _after_backtick(self) -> str:
        rules = self.rules
        rest = rules.add(f'"`"* {self._fence_or_inline("`````")}')
        for length in 4, 3:
            rest = rules.add(either(f'"`" {rest}', self._fence_or_inline("`" * length)))
        for length in 2, 1:
            rest = rules.add(either(f'"`" {rest}', self._inline("`" * length)))
        return rest

    def _after_tildes(self) -> str:
        def fence(marks: str) -> str:
            first_line = f"{self._line('~^', [])} {self._next_line(marks)}"
            return either(self._next_line(marks), f'"^" {self.text}', first_line)

        return self.rules.add(either(fence("~~~"), f'"~"+ {fence("~~~~")}'))

    def _inline(self, marks: str) -> str:
        line_ends = [literal(end) for end in ("\n", *(closer + marks for closer in self.closers))]
        ended = self.rules.add(either(EMPTY, f"{either(*line_ends)} {self.text}"))
        closed = f"{literal(marks)} {self.text}"
        return either(ended, f"{self._line('`', [marks])} {either(ended, closed)}")

    def _fence_or_inline(self, marks: str) -> str:
        fence, closed = self._next_line(marks), f'"```" {self.text}'
        first_line = f"{self._line('`', ['```'])} {either(fence, closed)}"
        # With a space or punctuation after them, the marks may be a word in a sentence.
        sentence = f'[ .,;:!?)\'"] {self._inside(["```", _NEWLINE])} "\\n" {self.text}'
        return either(fence, first_line, sentence)

    def _next_line(self, marks: str) -> str:
        exits = [EMPTY, f'"\\n" {self._fence_body(marks)}', *filter(None, [self.fence_exit])]
        return self.rules.add(either(*exits))

    def _fence_body(self, marks: str) -> str:
        before_call = self.call and marks == "```"
        prefixes = [opener[:_OPENER_PREFIX] for opener in self.openers if before_call]
        inside = self._inside([marks + end for end in (*_LINE_ENDS, *prefixes)])
        after = [f"{any_literal(_LINE_ENDS)} {self.text}", *filter(None, [self.call])]
        exits = [EMPTY, f"{literal(marks)} {either(*after)}", *filter(None, [self.fence_exit])]
        return self.rules.add(f"{inside} {either(*exits)}")

    def _inside(self, ends: Sequence[str]) -> str:
        return self.rules.text(without=[*ends, *self.closers])

    def _line(self, never_first: str, ends: Sequence[str]) -> str:
        """The rest of a line after a run of marks, which its first character must not prolong."""
        rules, inside = self.rules, self._inside([*ends, _NEWLINE])
        firsts = dict.fromkeys(closer[0] for closer in self.closers)
        branches = [f"{none_of([*never_first, _NEWLINE, *firsts])} {inside}"]
        for first in firsts:
            tails = [closer[1:] for closer in self.closers if closer[0] == first]
            others = rules.unlike([*tails, *never_first, _NEWLINE], inside)
            branches.append(f"{literal(first)} {others}")
        return rules.add(either(*branches))
