"""What a request's tools and answer format demand of the output."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, Protocol

from toolwire.models.constraints.schema import Schema
from toolwire.models.options import StrictLevel
from toolwire.models.request.conversation import Json, OfferedTool, nests_deeper
from toolwire.models.request.errors import RequestError, first_line
from toolwire.models.request.request import Request
from toolwire.models.request.tool_changes import by_name
from toolwire.parsers.grammar import Answer, Demands
from toolwire.parsers.grammar.values.embedded import KEYWORD, TextGrammar

MAX_ANSWER_CHARACTERS = 1 << 20
MAX_TEXT_GRAMMAR_BYTES = 20_000
_ANY_ARGUMENTS: Json = {"type": "object"}
_NO_ARGUMENTS: Json = {"type": "object", "properties": {}, "additionalProperties": False}


class NotPlainError(ValueError):
    """The grammar has no reading here. It may be valid all the same: xgrammar reads more."""


class GrammarReader(Protocol):
    """The engine's part in this, since xgrammar runs on its side."""

    def check_grammar(self, grammar: str) -> None:
        """Raise ValueError or RuntimeError if it cannot be used. Runs off the event loop."""

    def to_ebnf(self, syntax: Literal["lark", "regex"], source: str) -> str:
        """xgrammar's reading of a grammar. It raises and runs as `check_grammar` does."""


@dataclass(frozen=True, eq=False)
class Constraints:
    schemas: Mapping[str, Schema] = field(default_factory=dict)
    """Of every declared tool."""
    strict: frozenset[str] = frozenset()
    demands: Demands | None = None
    """None where the output is left free."""
    held: frozenset[str] = frozenset()
    """The tools whose arguments the grammar holds to their schemas."""
    grammar_only: frozenset[str] = frozenset()
    """Those whose text has a grammar of its own, which nothing checks afterwards."""
    answer: Schema | None = None
    """For a choice or a regex, that of the answer as a JSON string."""
    key: bytes = b""
    size: int = 0

    @property
    def is_checked(self) -> bool:
        """Whether an output that breaks the grammar would be noticed."""
        return bool(self.answer or not (self.demands and self.demands.answer))


def constraints_of(
    request: Request, level: StrictLevel | None, reader: GrammarReader
) -> Constraints:
    """With no `level`, the call syntax is unknown and calls cannot be constrained."""
    tools, choice, answer = request.conversation.tools, request.tool_choice, request.answer
    schemas, offered, forced = _schemas(request), _offered(request), choice.mode == "required"
    strict = frozenset(tool.name for tool in tools if tool.strict)
    grammar_only = frozenset(tool.name for tool in offered if tool.grammar)
    enforced = {tool.name for tool in offered if forced or tool.strict} | grammar_only
    for name in enforced:
        schemas[name].check_well_formed()
    narrowed = forced or choice.names is not None
    if level is None and offered and (narrowed or answer or grammar_only):
        message = "this server's own parser has no format, so calls cannot be constrained"
        raise RequestError(message, "tool_choice")
    if not (answer or (tools and level and (narrowed or enforced or level != "auto"))):
        return Constraints(schemas, strict)
    answer_schema = _answer_schema(answer, forced) if answer else None
    if answer and answer_schema and answer.kind == "json":
        answer = replace(answer, value=answer_schema.meant)
    held = frozenset(tool.name for tool in offered) if level == "parameter" else frozenset(enforced)
    arguments = {
        tool.name: _arguments(tool, schemas[tool.name], reader)
        if tool.name in held
        else _ANY_ARGUMENTS
        for tool in offered or tools
    }
    demands = Demands(
        arguments, forced, choice.several, answer, strict=strict, may_call=bool(offered)
    )
    return Constraints(schemas, strict, demands, held, grammar_only, answer_schema)


def cause(error: Exception) -> str:
    return re.sub(r"^\[[\d:]+\] \S+: ", "", first_line(error))[:300]


def _schemas(request: Request) -> dict[str, Schema]:
    schemas: dict[str, Schema] = {}
    for name, tool in by_name(request.conversation.tools).items():
        schemas[name] = Schema(tool.parameters or {}, f"the tool {name!r}", "tools")
        schemas[name].check_limits()
    return schemas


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


def _arguments(tool: OfferedTool, schema: Schema, reader: GrammarReader) -> Json:
    if tool.parameters is None or tool.grammar is None:
        return _NO_ARGUMENTS if tool.parameters is None else schema.meant
    syntax, source = tool.grammar
    try:
        if len(source.encode()) > MAX_TEXT_GRAMMAR_BYTES:
            raise ValueError(f"it is longer than {MAX_TEXT_GRAMMAR_BYTES} bytes")
        text = {"type": "string", KEYWORD: TextGrammar(reader.to_ebnf(syntax, source))}
    except (RuntimeError, ValueError) as error:
        message = f"the grammar of the tool {tool.name!r} cannot be enforced: {cause(error)}"
        raise RequestError(message, "tools") from None
    return tool.parameters | {"properties": dict.fromkeys(tool.parameters["properties"], text)}


def _answer_schema(answer: Answer, forced: bool) -> Schema | None:
    param = "response_format"
    if answer.kind == "json":
        schema = Schema(answer.value, param, param)
        schema.check_limits()
        schema.check_well_formed()
        return schema
    if nests_deeper(answer.value, 1) or len(str(answer.value)) > MAX_ANSWER_CHARACTERS:
        raise RequestError(f"{param} is larger than {MAX_ANSWER_CHARACTERS} characters", param)
    if answer.kind == "structural_tag" and forced:
        raise RequestError("a structural tag cannot be combined with a forced call", "tool_choice")
    if answer.kind == "regex":
        return Schema({"pattern": f"^(?:{answer.value})$"}, param, param)
    return Schema({"enum": answer.value}, param, param) if answer.kind == "choice" else None
