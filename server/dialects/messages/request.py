"""Read a Messages request."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import ClassVar, Literal

from pydantic import Field

from toolwire.models.request.conversation import (
    Conversation,
    Effort,
    Message,
)
from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import Request, Scope, ToolChoice
from toolwire.parsers.grammar import Answer
from toolwire.server.dialects.messages.blocks import ContentBlock, InputMessage
from toolwire.server.dialects.messages.fitting import FittingFields
from toolwire.server.dialects.messages.mcp import LISTING, TOOLSET, ServerFields, read_servers
from toolwire.server.dialects.messages.tools import MessagesTool, changed_tools
from toolwire.server.dialects.shared.body import Body
from toolwire.server.dialects.shared.content import Part, text_of
from toolwire.server.dialects.shared.history import Piece, is_in_tool_turn, join_turns
from toolwire.server.dialects.shared.hosted import check_hosted, forced_hosted, left_out
from toolwire.server.dialects.shared.options import NamedSchema, SamplingFields, TemplateFields
from toolwire.server.dialects.shared.stand_ins import departures_in
from toolwire.server.dialects.shared.summaries import since_summary
from toolwire.server.errors import Refusal
from toolwire.server.hosted.mcp import UNLISTED, McpServers
from toolwire.server.hosted.tool_search import ToolSearch

# Claude Code puts a fingerprint here, at the very start. Each new one would miss the prefix cache.
_BILLING = re.compile(r"^x-anthropic-billing-header:.*\n*", re.MULTILINE)


def system_messages(system: str | list[Part]) -> list[Message]:
    text = _BILLING.sub("", text_of(system, "system"))
    return [Message("system", text)] if text else []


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


class CountTokensRequest(SamplingFields, TemplateFields, FittingFields):
    HISTORY: ClassVar[str] = "messages"
    FIELD_NAMES: ClassVar[dict[str, str]] = {"response_format": "output_config.format"}

    messages: list[InputMessage] = Field(min_length=1)
    system: str | list[Part] = ""
    tools: list[MessagesTool] = Field(default_factory=list)
    tool_choice: MessagesToolChoice = Field(default_factory=MessagesToolChoice)
    mcp_servers: list[ServerFields] = Field(default_factory=list)
    stop_sequences: list[str] = Field(default_factory=list)
    output_config: OutputConfig = Field(default_factory=OutputConfig)
    output_format: OutputFormat | None = None
    thread: Thread | None = None

    def request(self, key: str = "", max_tokens: int | None = None) -> Request:
        if self.thread and self.thread.type == "continue":  # The SDK then sends all again.
            message = "this server keeps no threads; send the whole conversation"
            raise Refusal(404, message, "thread", "thread_not_found")
        hosted = [tool.type for tool in self._tools if tool.is_opaque]
        conversation, choice = self._conversation(hosted), self._choice()
        offered = [tool.offered for tool in self._tools if tool.offered]
        check_hosted(hosted, [*offered, *self.mcp_servers], choice)
        return Request(
            conversation,
            self.sampling(self.stop_sequences, max_tokens=max_tokens),
            choice,
            self._answer(),
            Scope(key, self.cache_salt),
        )

    def mcp(self) -> list[McpServers]:
        changed = (change.tool for block in self._blocks for change in block.changes())
        defined = (tool.definition for tool in changed if tool and tool.definition)
        servers = read_servers(
            self.mcp_servers,
            [tool for tool in self.tools if tool.type == TOOLSET],
            [tool for tool in defined if tool.type == TOOLSET],
            {block.mcp_server_name: block for block in self._blocks if block.type == LISTING},
        )
        return [McpServers(servers)] if servers else []

    def searches(self) -> list[ToolSearch]:
        return [tool.search for tool in self._tools if tool.search]

    def without_effect(self) -> Iterator[str]:
        if self.thread:
            yield "thread"
        if self.output_format and self.output_config.format not in (None, self.output_format):
            yield "output_format"

    @cached_property
    def _blocks(self) -> list[ContentBlock]:
        lists = (turn.content for turn in self.messages if isinstance(turn.content, list))
        return [block for blocks in lists for block in blocks]

    @cached_property
    def _tools(self) -> list[MessagesTool]:
        """The request's, with the changes in its history applied in order."""
        changes = [change for block in self._blocks for change in block.changes()]
        return changed_tools(self.tools, changes) if changes else self.tools

    def _conversation(self, hosted: list[str]) -> Conversation:
        last_question = max(
            (at for at, t in enumerate(self.messages) if t.role == "user"), default=0
        )
        history = since_summary(list(join_turns(self._pieces(last_question))))
        messages = [*system_messages(self.system), *history]
        efforts = [
            turn.output_config.effort
            for turn in self.messages[last_question:]
            if turn.output_config
        ]
        is_begun = bool(messages) and messages[-1].role == "assistant" and not messages[-1].calls
        if is_begun and not messages[-1].content:
            messages, is_begun = messages[:-1], False
        hosted = [*hosted, *(block.type for block in self._blocks if block.is_hosted)]
        unlisted = [UNLISTED] if self.mcp_servers else []
        return Conversation(
            messages,
            [tool.offered for tool in self.tools if tool.offered],
            self.template_options(),
            "continue" if is_begun else "new turn",
            self.effort(next(filter(None, reversed(efforts)), self.output_config.effort)),
            [*left_out(hosted), *unlisted, *departures_in(messages)],
        )

    def _pieces(self, last_question: int) -> Iterator[Piece]:
        follows_result = False
        for at, turn in enumerate(self.messages):
            if at >= last_question or turn.clear_at == "never":
                is_tools = follows_result and turn.role == "user"
                pieces = turn.after_result(at) if is_tools else turn.pieces(at)
                # Results come first in their message.
                has_result = pieces and type(pieces[0]) is Message and pieces[0].role == "tool"
                follows_result = is_in_tool_turn(
                    follows_result, "tool" if has_result else turn.role
                )
                yield from pieces
            yield from turn.tool_note(at)

    def _choice(self) -> ToolChoice:
        choice = self.tool_choice
        several = not choice.disable_parallel_tool_use
        if choice.type == "auto" or choice.type == "none":
            return ToolChoice(choice.type, None, several)
        if choice.type == "tool" and not choice.name:
            raise RequestError("tool_choice.name: Field required", "tool_choice.name")
        meant = [tool for tool in self._tools if choice.type == "any" or tool.name == choice.name]
        has_more = choice.type == "any" and self.mcp_servers
        if meant and not (has_more or any(tool.offered for tool in meant)):
            raise forced_hosted(meant[0].type)
        if choice.type == "tool" and choice.name:
            return ToolChoice("required", [choice.name], several=False, is_forced=True)
        return ToolChoice("required", None, several)

    def _answer(self) -> Answer | None:
        given = self.output_config.format or self.output_format
        return given.answer() if given else None


class MessagesRequest(CountTokensRequest):
    max_tokens: int = Field(ge=0)
    """0 only fills the prefix cache."""
