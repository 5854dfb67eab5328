"""What a request's tools and answer format demand of the output: a grammar, and final checks."""

import hashlib
import json
import logging
import re
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol

from cachetools import LRUCache, cached

from toolwire.models.constraints.schema import Schema
from toolwire.models.options import StrictLevel
from toolwire.models.request.conversation import MAX_DEPTH, Json, OfferedTool, nests_deeper
from toolwire.models.request.errors import RequestError, first_line
from toolwire.models.request.request import Request, Scope
from toolwire.models.request.trace import Trace
from toolwire.parsers import Format
from toolwire.parsers.grammar import Answer, Demands, ReasoningState, structural_tag
from toolwire.parsers.grammar.embedded import KEYWORD, TextGrammar

logger = logging.getLogger(__name__)

CACHE_BYTES = 64 << 20
MAX_ANSWER_CHARACTERS = 1 << 20
MAX_TEXT_GRAMMAR_BYTES = 20_000
_NAME = re.compile(r"(?! )[\w./ -]{1,256}(?<! )")
_ANY_ARGUMENTS: Json = {"type": "object"}
_NO_ARGUMENTS: Json = {"type": "object", "properties": {}, "additionalProperties": False}


class GrammarReader(Protocol):
    """The engine's part in this, since xgrammar runs on its side."""

    def check_grammar(self, grammar: str) -> None:
        """Raise ValueError or RuntimeError if it cannot be used. Runs off the event loop."""

    def to_ebnf(self, syntax: Literal["lark", "regex"], source: str) -> str:
        """xgrammar's reading of a grammar. It raises and runs as `check_grammar` does."""


@dataclass(frozen=True, eq=False)
class Constraints:
    schemas: Mapping[str, Schema] = field(default_factory=dict)
    strict: frozenset[str] = frozenset()
    demands: Demands | None = None
    """None where the output is left free."""
    key: bytes = b""
    size: int = 0


class ConstraintCache:
    """Agents send the same tools on every turn, so all that derives from them is kept."""

    def __init__(self, format: Format, level: StrictLevel | None, reader: GrammarReader) -> None:
        """With no `level`, the call syntax is unknown and calls cannot be constrained."""
        self._format, self._level, self._reader = format, level, reader
        self._known: LRUCache[bytes, Constraints] = LRUCache(CACHE_BYTES, lambda item: item.size)
        self._lock = threading.Lock()
        # The condition makes requests that arrive together wait for one build.
        self._grammar = cached(
            LRUCache(CACHE_BYTES, len),
            key=lambda constraints, reasoning, _: (constraints.key, reasoning),
            condition=threading.Condition(),
        )(self._build_grammar)

    def constraints(self, request: Request) -> Constraints:
        tools, choice, answer = request.conversation.tools, request.tool_choice, request.answer
        described = _describe(request.scope, tools, choice, answer)
        key = hashlib.sha256(described).digest()
        with self._lock:
            found = self._known.get(key)
        if found is None:
            size = min(CACHE_BYTES, 2000 + 20 * len(described))  # As Python objects.
            found = replace(self._build_constraints(request), key=key, size=size)
            with self._lock:
                self._known[key] = found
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
            message = f"no grammar can be made of {param}: {_cause(error)}"
            raise RequestError(message, param) from None
        finally:
            trace.grammar_seconds = trace.seconds - start
        return grammar

    def _build_constraints(self, request: Request) -> Constraints:
        tools, choice, answer = request.conversation.tools, request.tool_choice, request.answer
        schemas = _schemas(request)
        offered = _offered(request)
        forced = choice.mode == "required"
        strict = frozenset(tool.name for tool in tools if tool.strict)
        enforced = {tool.name for tool in offered if forced or tool.strict}
        for name in enforced:
            schemas[name].check_well_formed()
        if answer:
            _check_answer(answer, forced)
        narrowed = forced or choice.names is not None
        if self._level is None and offered and (narrowed or answer):
            message = "this server's own parser has no format, so calls cannot be constrained"
            raise RequestError(message, "tool_choice")
        wanted = narrowed or enforced or answer or self._level != "auto"
        if not answer and not (offered and wanted and self._level):
            return Constraints(schemas, strict)
        arguments = {
            tool.name: _arguments(tool, self._reader)
            if self._level == "parameter" or tool.name in enforced
            else _ANY_ARGUMENTS
            for tool in offered
        }
        return Constraints(schemas, strict, Demands(arguments, forced, choice.several, answer))


def _describe(scope: Scope, *parts: object) -> bytes:
    def fields(value: object) -> list[object]:
        return [getattr(value, name) for name in value.__dataclass_fields__]  # type: ignore[attr-defined]

    try:
        return json.dumps([scope, *parts], default=fields).encode()
    except RecursionError:
        raise RequestError(f"a schema nests deeper than {MAX_DEPTH} levels", "tools") from None


def _schemas(request: Request) -> dict[str, Schema]:
    schemas: dict[str, Schema] = {}
    for tool in request.conversation.tools:
        if not _NAME.fullmatch(tool.name):
            rule = "1 to 256 letters, digits, '_', '-', '.', '/' and inner spaces"
            raise RequestError(f"the tool name {tool.name!r:.300} must be {rule}", "tools")
        schema = Schema(tool.parameters or {}, f"the tool {tool.name!r}", "tools")
        schema.check_limits()
        if schemas.setdefault(tool.name, schema).schema != schema.schema:
            raise RequestError(f"two different tools are called {tool.name!r}", "tools")
    return schemas


def _arguments(tool: OfferedTool, reader: GrammarReader) -> Json:
    """A grammar that cannot be enforced is only shown to the model: the tool stays usable."""
    if tool.parameters is None or tool.grammar is None:
        return _NO_ARGUMENTS if tool.parameters is None else tool.parameters
    syntax, source = tool.grammar
    try:
        if len(source.encode()) > MAX_TEXT_GRAMMAR_BYTES:
            raise ValueError(f"it is longer than {MAX_TEXT_GRAMMAR_BYTES} bytes")
        text = {"type": "string", KEYWORD: TextGrammar(reader.to_ebnf(syntax, source))}
    except (RuntimeError, ValueError) as error:
        logger.warning("The grammar of the tool %r is not enforced: %r", tool.name, _cause(error))
        return tool.parameters
    return tool.parameters | {"properties": dict.fromkeys(tool.parameters["properties"], text)}


def _cause(error: Exception) -> str:
    return re.sub(r"^\[[\d:]+\] \S+: ", "", first_line(error))[:300]


def _offered(request: Request) -> list[OfferedTool]:
    tools, choice = request.conversation.tools, request.tool_choice
    if choice.names is not None:
        names = set(choice.names)
        if unknown := names.difference(tool.name for tool in tools):
            message = f"tool_choice names {min(unknown)!r:.300}, which is not among the tools"
            raise RequestError(message, "tool_choice")
        tools = [tool for tool in tools if tool.name in names]
    if choice.mode == "required" and not tools:
        raise RequestError("tool_choice demands a call, but there are no tools", "tool_choice")
    return [] if choice.mode == "none" else list(tools)


def _check_answer(answer: Answer, forced: bool) -> None:
    param = "response_format"
    if answer.kind == "json":
        schema = Schema(answer.value, param, param)
        schema.check_limits()
        schema.check_well_formed()
    elif nests_deeper(answer.value, 1) or len(str(answer.value)) > MAX_ANSWER_CHARACTERS:
        raise RequestError(f"{param} is larger than {MAX_ANSWER_CHARACTERS} characters", param)
    elif answer.kind == "structural_tag" and forced:
        raise RequestError("a structural tag cannot be combined with a forced call", "tool_choice")


def _as_ebnf(answer: Answer | None, reader: GrammarReader) -> Answer | None:
    """Clients write grammars in EBNF or in Lark."""
    if (
        not answer
        or answer.kind != "grammar"
        or re.search(r"^[ \t]*[\w-]+\s*::=", answer.value, re.M)
    ):
        return answer
    return Answer("grammar", reader.to_ebnf("lark", answer.value))
