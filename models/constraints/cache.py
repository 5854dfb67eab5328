"""Agents send the same tools on every turn, so their constraints and grammars are kept."""

import hashlib
import json
import re
import threading
from dataclasses import replace

from cachetools import cached

from toolwire.models.bounded_cache import BoundedCache
from toolwire.models.constraints.demands import (
    Constraints,
    GrammarReader,
    NotPlainError,
    cause,
    constraints_of,
)
from toolwire.models.options import StrictLevel
from toolwire.models.request.conversation import MAX_DEPTH
from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import Request, Scope
from toolwire.models.request.trace import Trace
from toolwire.parsers import Format
from toolwire.parsers.grammar import Answer, ReasoningState, structural_tag

CACHE_BYTES = 64 << 20


class ConstraintCache:
    def __init__(self, format: Format, level: StrictLevel | None, reader: GrammarReader) -> None:
        self._format, self._level, self._reader = format, level, reader
        self._known: BoundedCache[bytes, Constraints] = BoundedCache(CACHE_BYTES, lambda c: c.size)
        # The condition makes a key's requests that arrive together wait for one build.
        self._grammar = cached(
            BoundedCache(CACHE_BYTES, len),
            key=lambda constraints, reasoning, _: (constraints.key, reasoning),
            condition=threading.Condition(),
        )(self._build_grammar)

    def constraints(self, request: Request) -> Constraints:
        tools, choice, answer = request.conversation.tools, request.tool_choice, request.answer
        described = _describe(request.scope, tools, choice, answer)
        key = hashlib.sha256(described).digest()
        if (found := self._known.get(key)) is None:
            size = min(CACHE_BYTES, 2000 + 20 * len(described))  # As Python objects.
            found = constraints_of(request, self._level, self._reader)
            self._known[key] = found = replace(found, key=key, size=size)
        return found

    def grammar(self, wanted: Constraints, reasoning: ReasoningState, trace: Trace) -> str | None:
        if wanted.demands is None:
            return None
        if not (wanted.demands.must_call or wanted.demands.answer):
            reasoning = "possible"  # Free text is the same in and out of reasoning.
        before = trace.grammar_seconds
        grammar: str = self._grammar(wanted, reasoning, trace)
        trace.looked_up("grammar", trace.grammar_seconds == before)
        return grammar

    def _build_grammar(
        self, constraints: Constraints, reasoning: ReasoningState, trace: Trace
    ) -> str:
        assert constraints.demands
        answer, start = constraints.demands.answer, trace.seconds
        try:
            if answer and answer.kind == "structural_tag":
                grammar = str(answer.value)
            else:
                demands = replace(
                    constraints.demands, reasoning=reasoning, answer=_as_ebnf(answer, self._reader)
                )
                grammar = structural_tag(self._format, demands)
            self._reader.check_grammar(grammar)
        except (RuntimeError, ValueError) as error:
            param = "response_format" if answer else "tools"
            message = f"no grammar can be made of {param}: {cause(error)}"
            raise RequestError(message, param) from None
        finally:
            trace.grammar_seconds = trace.seconds - start
        return grammar


def _describe(scope: Scope, *parts: object) -> bytes:
    def fields(value: object) -> list[object]:
        return [getattr(value, name) for name in value.__dataclass_fields__]  # type: ignore[attr-defined]

    try:
        return json.dumps([scope, *parts], default=fields).encode()
    except RecursionError:
        raise RequestError(f"a schema nests deeper than {MAX_DEPTH} levels", "tools") from None


def _as_ebnf(answer: Answer | None, reader: GrammarReader) -> Answer | None:
    """Clients write grammars in EBNF or in Lark."""
    if (
        not answer
        or answer.kind != "grammar"
        or re.search(r"^[ \t]*[\w-]+\s*::=", answer.value, re.M)
    ):
        return answer
    try:
        return Answer("grammar", reader.to_ebnf("lark", answer.value))
    except NotPlainError:
        return Answer("lark", answer.value)
