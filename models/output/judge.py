"""Hold one output's calls and answer to what was asked, whatever the grammar has let through."""

import json
from typing import NamedTuple

from toolwire.models.constraints.demands import Constraints
from toolwire.models.request.errors import InvalidCallError
from toolwire.models.request.trace import Attempt, Trace
from toolwire.parsers import CallEnd, CallStart
from toolwire.parsers.schema.checker import Verdict


class Failure(NamedTuple):
    error: InvalidCallError
    may_retry: bool = True


class Judge:
    def __init__(
        self, constraints: Constraints, several: bool, trace: Trace, attempts: list[Attempt]
    ) -> None:
        self._constraints, self._demands, self._several = constraints, constraints.demands, several
        self._trace, self._attempts = trace, attempts
        self.call = Attempt("", [])
        self.texts: list[str] = []
        self.judges_text = bool(self._demands and (self._demands.must_call or constraints.answer))
        self.first_call = ""
        """As the model wrote it."""
        self.has_called = self.has_surplus = self.is_hiding = self._has_shown_call = False
        self.is_free = self._has_escaped = False
        """Whether the grammar let the tokens at hand pass, and some of this call or answer."""
        self.failure: Failure | None = None

    @property
    def has_value(self) -> bool:
        """Whether a call that is not hidden, or an answer, has begun."""
        return self._has_shown_call or bool(self.texts)

    def note_free(self, is_free: bool) -> None:
        self.is_free = is_free
        self._has_escaped |= is_free and bool(self.texts or self.call.name)

    def begin(self, event: CallStart) -> None:
        """A call that is not allowed is hidden, since its name alone would be sent at once."""
        self.call = Attempt(event.name, [])
        self._attempts.append(self.call)
        self._has_escaped = event.in_code or self.is_free
        self.is_hiding = not self._allows(event.name)
        self._has_shown_call |= not self.is_hiding
        if self.has_called and not self._several:
            self.has_surplus, self.call.verdict = True, "dropped"
            self._trace.depart("left_out", "call", "parallel_tool_calls allows only one")

    async def end(self, event: CallEnd) -> None:
        call = self.call
        call.raw, self.first_call = event.raw, self.first_call or event.raw
        if event.status == "whole":
            await self._check_call(call)
            self.has_called = True
        else:
            call.verdict = "cut" if event.status == "cut" else "invalid"
        assert call.verdict not in ("open", "dropped")
        self._trace.calls.append(call.verdict)

    async def finish(self) -> None:
        """For an output that no token limit has cut."""
        demands = self._demands
        if not demands or self.failure or (self.has_called and not self.texts):
            return
        if demands.must_call and not self.has_called:
            message = "the model called no tool, though tool_choice demands a call"
            self.failure = Failure(InvalidCallError(message, "tool_choice", "invalid_tool_call"))
        elif demands.answer and not demands.must_call:
            verdict = await self._answer_verdict(demands.answer.kind, "".join(self.texts))
            if verdict.status != "valid":
                message = f"the model's answer {_SAID[verdict.status]}: {verdict.reason}"
                error = InvalidCallError(message, "response_format", "invalid_answer")
                self.failure = Failure(error, verdict.status == "invalid")

    async def _answer_verdict(self, kind: str, text: str) -> Verdict:
        schema, has_escaped = self._constraints.answer, self._has_escaped or self.is_free
        if schema and kind == "json":
            return await schema.verdict(text, strict=True)
        if not has_escaped:  # These grammars are exact.
            return Verdict("valid")
        if schema:
            return await schema.verdict(json.dumps(text), strict=True)
        return Verdict("unchecked", "the engine did not hold it to the grammar")

    def _allows(self, name: str) -> bool:
        demands = self._demands
        is_clients_own = demands and demands.answer and demands.answer.kind == "structural_tag"
        if not demands or (is_clients_own and name not in self._constraints.schemas):
            return True
        return name in demands.schemas

    async def _check_call(self, call: Attempt) -> None:
        name, constraints = call.name, self._constraints
        is_strict, schema = name in constraints.strict, constraints.schemas.get(name)
        if self.is_hiding or not schema:
            call.verdict = "invalid"
            call.fault = "tool_choice excludes it" if schema else "no such tool is declared"
            if self.is_hiding:
                self._fail(f"the model called the tool {name!r:.300}, but {call.fault}")
            return
        if self._has_escaped and name in constraints.grammar_only:
            call.verdict, call.fault = "unchecked", "it began where no grammar could hold it"
            self._fail(f"the model's call to {name!r} cannot be checked: {call.fault}")
            return
        verdict = await schema.verdict("".join(call.arguments), is_strict)
        call.verdict, call.fault = verdict.status, verdict.reason
        if call.verdict == "valid":
            return
        is_invalid = call.verdict == "invalid"
        if is_strict or (is_invalid and self._has_escaped and name in constraints.held):
            tool = f"{'strict ' * is_strict}tool {name!r}"
            message = f"the model's call to the {tool} {_SAID[call.verdict]}: {call.fault}"
            self._fail(message, may_retry=is_invalid)

    def _fail(self, message: str, may_retry: bool = True) -> None:
        self.failure = Failure(InvalidCallError(message, "tools", "invalid_tool_call"), may_retry)


_SAID = {"invalid": "breaks its schema", "unchecked": "could not be checked against its schema"}
