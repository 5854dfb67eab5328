"""The rules for a whole output: reasoning, prose, calls and formatted answers."""

from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from toolwire.parsers.formats.patterns import opener, solid, write_pattern
from toolwire.parsers.formats.spec import Dialect, Enclosure, Format
from toolwire.parsers.grammar.budget import Budget
from toolwire.parsers.grammar.calls import Calls, ToolArguments
from toolwire.parsers.grammar.code import CodeRules
from toolwire.parsers.grammar.markup import markup
from toolwire.parsers.grammar.padding import Padding
from toolwire.parsers.grammar.rules import (
    EMPTY,
    Rules,
    either,
    literal,
)
from toolwire.parsers.grammar.triggers import Triggers
from toolwire.parsers.schema.walk import Schema

ReasoningState = Literal["open", "possible", "none"]


class Output:
    def __init__(
        self, format: Format, schemas: Mapping[str, Schema], strict: Collection[str], several: bool
    ) -> None:
        self.format, self.several = format, several
        self.rules, self.budget = Rules(), Budget()
        arguments = ToolArguments(self.rules, schemas, strict, self.budget)
        dialects = _distinct(format.dialects) if schemas else []
        self.calls = [Calls(self.rules, dialect, arguments.of(dialect)) for dialect in dialects]
        self._openers = format.call_openers if schemas else ()
        self.closers = [s for block in format.reasoning for s in opener(block.close)]
        self.padding = Padding(self.rules, format)

    def free(self) -> str:
        """Any text, in which whatever the parser would take for a call is a valid one."""
        rules = self.rules
        text, beginning = rules.reserve(), rules.reserve()
        triggers = self.triggers(text, may_end=True)
        first_calls = []
        for calls in self.calls:
            then = rules.add(f"{calls.rest_of_run(self.several)} {self._after_run(calls, text)}")
            if calls.dialect.at_start:
                first_calls.append(f"{calls.after(calls.dialect.lead)} {then}")
            else:
                triggers.add(calls, then)
        call_triggers = triggers.watched(rules)
        # Reasoning takes an open fence along when it ends. In content, the fence goes on.
        closed = [f"{literal(closer)} {beginning}" for closer in self.closers]
        others = self.code(CodeRules(rules, text, self._by_opener(call_triggers), (), closed))
        others |= dict.fromkeys(self.closers if first_calls else [], beginning)
        watched = call_triggers | others
        rules.define(text, rules.text(watched, triggers.impossible))
        if not first_calls:
            return rules.define(beginning, text)

        # Nothing can tie free text to the start of the output. So an output that might begin with
        # a call is either a valid call, or text that lacks one of the things that a call needs.
        ends_of_headers = [*self.format.ignore, *(block.open for block in self.format.reasoning)]
        past_start = {s: text for pattern in ends_of_headers for s in opener(solid(pattern)[-1:])}
        past_start = {s: text for s in past_start if not any(t.startswith(s) for t in watched)}
        starters = [calls for calls in self.calls if calls.dialect.at_start]
        lacking = [
            rules.text(
                triggers.watched(rules, signs) | others | past_start, [*triggers.impossible, *signs]
            )
            for signs in starters[0].signs()
        ]
        firsts = [seen[0] for seen in [*watched, *(s for c in starters for s in c.first_openers())]]
        plain = rules.spaced_text(firsts, text)
        return rules.define(
            beginning, either(f"{rules.gap} {either(*first_calls)}", plain, *lacking)
        )

    def only_calls(self, at_start: bool = True) -> str:
        """One call or more, and nothing else. Some dialects count only at an answer's start."""
        rules, runs = self.rules, []
        for calls in self.calls:
            dialect = calls.dialect
            counts_here = at_start or not dialect.at_start
            lacks_opener = (
                dialect.declared_only and not dialect.at_start and calls is not self.calls[0]
            )
            if counts_here and not lacks_opener:
                before = self.padding.blank if dialect.at_start else self.padding.before
                runs.append(
                    f"{before} {calls.after(dialect.lead)} {calls.rest_of_run(self.several)}"
                )
        return rules.add(f"{either(*runs)} {self.padding.after}") if runs else ""

    def reasoning_then(self, answer: str, after_reasoning: str, state: ReasoningState) -> str:
        """`answer`, or reasoning and then `after_reasoning`. A call may also end the reasoning."""
        rules, blocks = self.rules, self.format.reasoning
        if not blocks or state == "none":
            return answer
        if state == "open":
            return self._reasoning(blocks, after_reasoning)
        opened = (
            f"{self.padding.blank} {markup(rules, b.open)} {self._reasoning([b], after_reasoning)}"
            for b in blocks
            if b.open
        )
        return either(*opened, answer)

    def _reasoning(self, blocks: Sequence[Enclosure], then: str) -> str:
        rules = self.rules
        thought, reasoning = rules.reserve(), rules.reserve()
        triggers = self.triggers(reasoning, may_end=False)
        for one in self.calls:
            if not one.dialect.at_start:
                triggers.add(one, EMPTY)
        closers = [spelling for block in blocks for spelling in opener(block.close)]
        code = self.code(CodeRules(rules, thought, {}, closers))
        rules.define(thought, rules.text(code, [*closers, *triggers.found, *triggers.impossible]))
        ends = [f"{markup(rules, block.close)} {then}" for block in blocks]
        ends += filter(None, [self.only_calls(at_start=False)])
        ends += [f"{literal(seen)} {prose}" for seen, prose in triggers.mentions.items()]
        return rules.define(reasoning, f"{thought} {either(*ends)}")

    def triggers(self, text: str, may_end: bool) -> Triggers:
        triggers = Triggers(text, may_end)
        for dialect in self.format.dialects if self.calls else ():
            if dialect.read_only and not dialect.at_start:
                triggers.steer_away(dialect)
        return triggers

    def _after_run(self, calls: Calls, text: str) -> str:
        dialect = calls.dialect
        if not self.several or not dialect.is_closed:
            return self.padding.after
        if dialect.end or opener(dialect.head):
            return text
        # The parser would take a further object for a call, so text must begin otherwise.
        openers = [spelling[0] for one in self.calls for spelling in one.dialect.openers]
        prose = self.rules.spaced_text(["{", *write_pattern(dialect.separator), *openers], text)
        return either(prose, self.only_calls())

    def code(self, code: CodeRules) -> dict[str, str]:
        """The marks that open code, unless calls begin with them, and the rule after each."""
        taken = {opener[0] for opener in self._openers}
        makers = {"`": code.after_backtick, "~~~": code.after_tildes}
        return {mark: make() for mark, make in makers.items() if mark[0] not in taken}

    def _by_opener(self, triggers: Mapping[str, str]) -> dict[str, str]:
        """The triggers, merged where they begin with one opener."""
        merged = {}
        for marker in self._openers:
            fitting = (seen for seen in triggers if seen.startswith(marker))
            if rests := [f"{literal(seen[len(marker) :])} {triggers[seen]}" for seen in fitting]:
                merged[marker] = self.rules.add(either(*rests))
        return merged


def _distinct(dialects: Sequence[Dialect]) -> list[Dialect]:
    """Of the dialects that the parser cannot tell apart by their leads, it uses the first."""
    by_lead: dict[object, Dialect] = {}
    for dialect in dialects:
        lead = tuple(getattr(part, "spellings", part) for part in solid(dialect.lead))
        if not dialect.read_only:
            by_lead.setdefault((lead, dialect.at_start), dialect)
    return list(by_lead.values())
