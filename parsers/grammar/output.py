"""The rules for a whole output: reasoning, prose, calls and formatted answers."""

from collections.abc import Mapping, Sequence

from toolwire.parsers.grammar.budget import Budget
from toolwire.parsers.grammar.calls import Calls, ToolArguments
from toolwire.parsers.grammar.markup import markup
from toolwire.parsers.grammar.rules import (
    EMPTY,
    Rules,
    any_literal,
    either,
    literal,
    optional,
)
from toolwire.parsers.grammar.triggers import NAME_PREFIX, Triggers
from toolwire.parsers.patterns import Slot, opener, solid, write_pattern
from toolwire.parsers.prose import FENCES
from toolwire.parsers.schema import Schema
from toolwire.parsers.spec import Dialect, Format


class Output:
    def __init__(self, format: Format, schemas: Mapping[str, Schema], several: bool) -> None:
        self.format, self.several = format, several
        self.rules, self.budget = Rules(), Budget()
        arguments = ToolArguments(self.rules, schemas, self.budget)
        dialects = _distinct(format.dialects) if schemas else []
        self.calls = [Calls(self.rules, dialect, arguments.of(dialect)) for dialect in dialects]
        self.closers = [s for block in format.reasoning for s in opener(block.close)]
        self.filler = self._filler()

    def free(self) -> str:
        """Any text, in which whatever the parser would take for a call is a valid one."""
        rules = self.rules
        text, beginning = rules.reserve(), rules.reserve()
        triggers = Triggers(text)
        first_calls = []
        for calls in self.calls:
            then = rules.add(f"{calls.rest_of_run(self.several)} {self._after_run(calls, text)}")
            if calls.dialect.at_start:
                first_calls.append(f"{calls.after(calls.dialect.lead)} {then}")
            else:
                triggers.add(calls, then)
        closed = [f"{literal(closer)} {beginning}" for closer in self.closers]
        others = self._fences(text, unclosed=either(EMPTY, *closed))
        others |= dict.fromkeys(self.closers if first_calls else [], beginning)
        watched = triggers.watched(rules) | others
        rules.define(text, rules.text(watched, triggers.impossible))
        if not first_calls:
            return rules.define(beginning, text)

        # Nothing can tie free text to the start of the output. So an output that might begin with
        # a call is either a valid call, or text that lacks one of the things that a call needs.
        ends_of_headers = [*self.format.ignore, *(block.open for block in self.format.reasoning)]
        past_start = {s: text for pattern in ends_of_headers for s in opener(solid(pattern)[-1:])}
        past_start = {s: text for s in past_start if not any(t.startswith(s) for t in watched)}
        lacking = [
            rules.text(
                triggers.watched(rules, signs) | others | past_start, [*triggers.impossible, *signs]
            )
            for signs in self._signs_of_a_first_call()
        ]
        firsts = [seen[0] for seen in [*watched, *self._first_openers()]]
        plain = rules.spaced_text(firsts, text)
        return rules.define(
            beginning, either(f"{rules.space} {either(*first_calls)}", plain, *lacking)
        )

    def only_calls(self, at_start: bool = True) -> str:
        """One call or more, and nothing else. Some dialects count only at an answer's start."""
        rules, runs = self.rules, []
        for calls in self.calls:
            dialect = calls.dialect
            counts_here = at_start or not dialect.at_start
            lacks_opener = dialect.declared_only and not dialect.at_start
            if counts_here and not lacks_opener:
                before = rules.space if dialect.at_start else self.filler
                runs.append(
                    f"{before} {calls.after(dialect.lead)} {calls.rest_of_run(self.several)}"
                )
        return rules.add(f"{either(*runs)} {self.filler}") if runs else ""

    def reasoning_then(self, answer: str, is_open: bool, may_open: bool) -> str:
        """Reasoning, if there is any, and then `answer`. A call may also end the reasoning."""
        rules = self.rules
        if not self.closers or not (is_open or may_open):
            return answer
        thought, reasoning = rules.reserve(), rules.reserve()
        triggers = Triggers(reasoning, may_end=False)
        for one in self.calls:
            if not one.dialect.at_start:
                triggers.add(one, EMPTY)
        banned = [*self.closers, *triggers.found, *triggers.impossible]
        rules.define(thought, rules.text(self._fences(thought, unclosed=None), banned))
        unclosed = f"{any_literal(FENCES)} {rules.text(without=[*FENCES, *self.closers])}"
        closer = either(*(markup(rules, block.close) for block in self.format.reasoning))
        ends = [f"{optional(unclosed)} {closer} {rules.space} {answer}"]
        ends += filter(None, [self.only_calls(at_start=False)])
        ends += [f"{literal(f'`{closer}`')} {reasoning}" for closer in self.closers]
        ends += [f"{literal(seen)} {prose}" for seen, prose in triggers.mentions.items()]
        rules.define(reasoning, f"{thought} {either(*ends)}")
        if is_open:
            return reasoning
        opens = either(*(markup(rules, block.open) for block in self.format.reasoning))
        return either(f"{rules.space} {opens} {reasoning}", answer)

    def _after_run(self, calls: Calls, text: str) -> str:
        dialect = calls.dialect
        if not self.several:
            return self.filler
        if dialect.end or opener(dialect.head):
            return text
        # The parser would take a further object for a call, so text must begin otherwise.
        openers = [spelling[0] for one in self.calls for spelling in one.dialect.openers]
        prose = self.rules.spaced_text(["{", *write_pattern(dialect.separator), *openers], text)
        return either(prose, self.only_calls())

    def _fences(self, text: str, unclosed: str | None) -> dict[str, str]:
        """Code fences, inside which anything goes. `unclosed` is how one may end otherwise."""
        rules, watched = self.rules, {}
        for fence in FENCES:
            mark, branches = literal(fence[0]), [EMPTY]
            for start, closer in ("[A-Za-z\\n]", fence), (mark, fence + fence[0]):
                inside = rules.text(without=[closer, *self.closers])
                ends = [f"{literal(closer)} {text}", *filter(None, [unclosed])]
                branches.append(f"{start} {inside} {either(*ends)}")
            branches.append(f"[^A-Za-z\\n{fence[0]}] {text}")
            watched[fence] = rules.add(either(*branches))
        return watched

    def _first_openers(self) -> list[str]:
        dialects = (calls.dialect for calls in self.calls if calls.dialect.at_start)
        return [spelling for dialect in dialects for spelling in dialect.openers or ("{",)]

    def _signs_of_a_first_call(self) -> list[list[str]]:
        """Groups of strings. A call at the start holds one string of every group."""
        calls = next(calls for calls in self.calls if calls.dialect.at_start)
        names = [name[:NAME_PREFIX] for name in calls.arguments]
        if calls.dialect.in_object:
            return [['"parameters"', '"arguments"'], [f'"{name}' for name in names]]
        if not calls.dialect.declared_only:
            return [self._first_openers()]
        ended = [f"{name}(" if name in calls.arguments else name for name in names]
        gaps = ["", " ", "\n"]
        return [[o + gap + name for o in self._first_openers() for gap in gaps for name in ended]]

    def _filler(self) -> str:
        """Markup that means nothing, such as the wrappers that some families put around text."""
        rules, answer = self.rules, self.format.answer
        patterns = [*self.format.ignore, *([answer.open, answer.close] if answer else [])]
        # A model that wants a further call would fill up with empty ones, and not stop.
        openers = {dialect.openers for dialect in self.format.dialects if dialect.start}
        patterns = [pattern for pattern in patterns if opener(pattern) not in openers]
        fixed = [markup(rules, p) for p in patterns if not any(isinstance(x, Slot) for x in p)]
        one = rules.add(f"{either(*fixed)} {rules.space}") if fixed else None
        return rules.add(f"{rules.space} {one}{{0,3}}" if one else rules.space)


def _distinct(dialects: Sequence[Dialect]) -> list[Dialect]:
    """Of the dialects that the parser cannot tell apart by their leads, it uses the first."""
    by_lead: dict[object, Dialect] = {}
    for dialect in dialects:
        lead = tuple(getattr(part, "spellings", part) for part in solid(dialect.lead))
        if not dialect.read_only:
            by_lead.setdefault((lead, dialect.at_start), dialect)
    return list(by_lead.values())
