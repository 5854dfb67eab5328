"""Read a Messages request."""

import itertools
import re
from collections.abc import Iterator
from typing import Any, ClassVar, Literal

from pydantic import Field

from toolwire.models.request.conversation import (
    Conversation,
    Effort,
    Json,
    Message,
    OfferedTool,
    PastCall,
)
from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import Request, Scope, ToolChoice
from toolwire.parsers import Reasoning, Text
from toolwire.parsers.grammar import Answer
from toolwire.server.dialects.body import Body
from toolwire.server.dialects.content import Part, forced_hosted, text_of, unsupported
from toolwire.server.dialects.history import Piece, join_turns, unpack
from toolwire.server.dialects.history_cache import once
from toolwire.server.dialects.options import NamedSchema, SamplingFields, TemplateFields
from toolwire.server.errors import Refusal

# Claude Code puts a fingerprint here, at the very start. Each new one would miss the prefix cache.
_BILLING = re.compile(r"^x-anthropic-billing-header:.*\n*", re.MULTILINE)
_ERROR_MARK = "Error: "


class ResultPart(Part):
    tool_name: str = ""


class ContentBlock(Part):
    thinking: str = ""
    signature: str = ""
    id: str | None = None
    name: str = ""
    input: Any = Field(default_factory=dict)
    tool_use_id: str | None = None
    content: str | list[ResultPart] | Json = ""
    is_error: bool = False

    @property
    def is_hosted(self) -> bool:
        return self.type.endswith(("_tool_use", "_tool_result"))

    def piece(self, role: str, place: str) -> Piece:
        if self.type == "tool_result" and role == "user":
            return Message("tool", self._result(place), call_id=self.tool_use_id)
        if self.type in ("thinking", "redacted_thinking") and role == "assistant":
            return Reasoning(self.thinking or unpack(self.signature))
        if self.type == "tool_use" and role == "assistant":
            if not self.name:
                raise RequestError(f"{place}.name: Field required", f"{place}.name")
            return PastCall.read(self.name, self.input, self.id)
        if self.type in ("tool_result", "thinking", "redacted_thinking", "tool_use"):
            raise RequestError(f"{place}: the role {role} cannot have a {self.type} block", place)
        raise unsupported(self.type, place)

    def _result(self, place: str) -> str:
        content = self.content
        if isinstance(content, dict):
            raise RequestError(f"{place}.content must be text or a list of blocks", place)
        parts = (
            content
            if isinstance(content, str)
            else [f"Tool: {p.tool_name}" if p.type == "tool_reference" else p for p in content]
        )
        text = text_of(parts, place, is_result=True)
        # No template has a flag for a failed call.
        return _ERROR_MARK + text if self.is_error and text[:5].lower() != "error" else text


class InputMessage(Body):
    role: Literal["user", "assistant", "system"]
    content: str | list[ContentBlock]

    @once
    def pieces(self, index: int) -> list[Piece]:
        return list(self._pieces(index))

    def _pieces(self, index: int) -> Iterator[Piece]:
        content = self.content
        if isinstance(content, str) or not content:
            yield self._text(content if isinstance(content, str) else "")
            return
        blocks = [(at, block) for at, block in enumerate(content) if not block.is_hosted]
        # Results belong right after their calls, wherever the client put its own text.
        blocks.sort(key=lambda placed: placed[1].type != "tool_result")
        for is_text, run in itertools.groupby(blocks, lambda placed: placed[1].type == "text"):
            if is_text:
                yield self._text("\n".join(block.text for _, block in run))
            else:
                for at, block in run:
                    yield block.piece(self.role, f"messages[{index}].content[{at}]")

    def _text(self, text: str) -> Piece:
        return Text(text) if self.role == "assistant" else Message(self.role, text)


class MessagesTool(Body):
    type: str = "custom"
    name: str = ""
    description: str | None = None
    input_schema: Json | None = None
    strict: bool = False

    @property
    def is_hosted(self) -> bool:
        return self.type != "custom" and self.input_schema is None


class MessagesToolChoice(Body):
    type: Literal["auto", "any", "tool", "none"] = "auto"
    name: str | None = None
    disable_parallel_tool_use: bool = False


class OutputFormat(NamedSchema):
    type: Literal["json_schema"]


class OutputConfig(Body):
    effort: Effort | None = None
    format: OutputFormat | None = None


class Thread(Body):
    type: Literal["create", "continue"]


class CountTokensRequest(SamplingFields, TemplateFields):
    HISTORY: ClassVar[str] = "messages"
    FIELD_NAMES: ClassVar[dict[str, str]] = {"response_format": "output_config.format"}

    messages: list[InputMessage] = Field(min_length=1)
    system: str | list[Part] = ""
    tools: list[MessagesTool] = Field(default_factory=list)
    tool_choice: MessagesToolChoice = Field(default_factory=MessagesToolChoice)
    mcp_servers: list[Json] = Field(default_factory=list)
    stop_sequences: list[str] = Field(default_factory=list)
    output_config: OutputConfig = Field(default_factory=OutputConfig)
    output_format: OutputFormat | None = None
    thread: Thread | None = None

    def request(self, key: str = "", max_tokens: int | None = None) -> Request:
        if self.thread and self.thread.type == "continue":  # The SDK then sends all again.
            message = "this server keeps no threads; send the whole conversation"
            raise Refusal(404, message, "thread", "thread_not_found")
        return Request(
            self._conversation(),
            self.sampling(self.stop_sequences, max_tokens=max_tokens),
            self._choice(),
            self._answer(),
            Scope(key, self.cache_salt),
        )

    def left_out(self) -> Iterator[str]:
        yield from (tool.type for tool in self.tools if tool.is_hosted)
        yield from ("mcp_servers" for _ in self.mcp_servers)
        for turn in self.messages:
            if not isinstance(turn.content, str):
                yield from (block.type for block in turn.content if block.is_hosted)

    def _conversation(self) -> Conversation:
        pieces = (piece for at, turn in enumerate(self.messages) for piece in turn.pieces(at))
        system = self._system()
        messages = [*([Message("system", system)] if system else []), *join_turns(pieces)]
        is_begun = bool(messages) and messages[-1].role == "assistant" and not messages[-1].calls
        if is_begun and not messages[-1].content:
            messages, is_begun = messages[:-1], False
        offered = (tool for tool in self.tools if not tool.is_hosted)
        return Conversation(
            messages,
            [OfferedTool(t.name, t.description, t.input_schema, t.strict) for t in offered],
            self.chat_template_kwargs,
            "continue" if is_begun else "new turn",
            self.effort(self.output_config.effort),
        )

    def _system(self) -> str:
        return _BILLING.sub("", text_of(self.system, "system"))

    def _choice(self) -> ToolChoice:
        choice = self.tool_choice
        several = not choice.disable_parallel_tool_use
        if choice.type == "auto" or choice.type == "none":
            return ToolChoice(choice.type, None, several)
        if choice.type == "tool" and not choice.name:
            raise RequestError("tool_choice.name: Field required", "tool_choice.name")
        meant = [tool for tool in self.tools if choice.type == "any" or tool.name == choice.name]
        if meant and all(tool.is_hosted for tool in meant):
            raise forced_hosted(meant[0].type)
        if choice.type == "tool" and choice.name:
            return ToolChoice("required", [choice.name], several=False)
        return ToolChoice("required", None, several)

    def _answer(self) -> Answer | None:
        given = self.output_config.format or self.output_format
        return given.answer() if given else None


class MessagesRequest(CountTokensRequest):
    NOT_BUILT: ClassVar[dict[str, object]] = SamplingFields.NOT_BUILT | {"compaction": None}

    max_tokens: int = Field(ge=1)
