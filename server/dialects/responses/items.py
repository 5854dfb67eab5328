"""Read the items of a Responses history."""

from typing import Any, Literal

from pydantic import Field, field_validator, model_validator
from pydantic.json_schema import SkipJsonSchema

from toolwire.models.request.conversation import Json, Message, PastCall, ToolChange
from toolwire.models.request.errors import RequestError
from toolwire.parsers import Reasoning, Text
from toolwire.parsers.grammar import Answer
from toolwire.server.dialects.history_cache import once
from toolwire.server.dialects.responses.fitting import COMPACTION, TRIGGER, own_summary
from toolwire.server.dialects.responses.server_tools.mcp_items import LISTING, MCP_ITEMS, McpItem
from toolwire.server.dialects.responses.server_tools.tool_search import past_tool_search
from toolwire.server.dialects.responses.server_tools.web_search import (
    CARRIED,
    FoundPage,
    past_search,
)
from toolwire.server.dialects.responses.tools import (
    ResponsesTool,
    Toolbox,
    ToolUpdate,
    flat_name,
    offered_in,
)
from toolwire.server.dialects.responses.vendor_tools import VENDOR_CALLS, as_written
from toolwire.server.dialects.shared.body import Body, validated
from toolwire.server.dialects.shared.content import REDACTED, Part, parts_of, text_of
from toolwire.server.dialects.shared.free_text import INPUT
from toolwire.server.dialects.shared.history import AnyPiece, Piece, unpack
from toolwire.server.dialects.shared.options import NamedSchema, ReasoningOptions
from toolwire.server.dialects.shared.summaries import summary_mark
from toolwire.server.hosted.mcp import MCP
from toolwire.server.hosted.tool_search import TOOL_SEARCH

_CALLS = ("function_call", "custom_tool_call", *VENDOR_CALLS)
_RESULTS = tuple(f"{call}_output" for call in _CALLS)
_SEARCHES = ("tool_search_call", "tool_search_output")
_SETTINGS = ("additional_tools", "configuration_update", LISTING)


class TextFormat(NamedSchema):
    type: Literal["text", "json_object", "json_schema"] = "text"

    def answer(self) -> Answer | None:
        return None if self.type == "text" else super().answer()

    def echo(self) -> Json:
        if self.type != "json_schema":
            return {"type": self.type}
        return self.model_dump(by_alias=True) | {"name": self.name or "response"}


class TextOptions(Body):
    format: TextFormat = Field(default_factory=lambda: TextFormat.model_validate({}))


class OutputPart(Part):
    stdout: str | None = None
    stderr: str = ""
    outcome: Json = Field(default_factory=dict)

    def readable(self) -> Part | str:
        if self.stdout is None:
            return self
        ending = " ".join(map(str, self.outcome.values()))
        return "\n".join(filter(None, [self.stdout, self.stderr, ending and f"[{ending}]"]))


class Item(Body):
    """One shape for every kind, so that each item is validated once."""

    type: str = ""
    id: str = ""
    role: Literal["system", "developer", "user", "assistant"] | None = None
    content: str | list[Part | str] = ""
    summary: list[Part] = Field(default_factory=list)
    encrypted_content: str = ""
    call_id: str | None = None
    name: str = ""
    namespace: str | None = None
    arguments: Any = "{}"
    input: str = ""
    output: str | list[OutputPart | str] | Json = Field("", union_mode="left_to_right")
    tools: list[ResponsesTool] | ToolUpdate = Field(default_factory=list)
    status: Any = None
    action: Any = None
    actions: Any = None
    operation: Any = None
    results: list[FoundPage] | None = None
    execution: str = ""
    author: str = ""
    current_time: str = ""
    reasoning: ReasoningOptions | None = None
    text: TextOptions | str | None = None
    mcp: SkipJsonSchema[McpItem | None] = None

    @model_validator(mode="before")
    @classmethod
    def _mcp_apart(cls, given: Any) -> Any:
        """Those items use the same names for other things."""
        if type(given) is dict and given.get("type") in MCP_ITEMS:
            return {"type": given["type"], "mcp": given.get("mcp") or given}
        return given

    @field_validator("tools")
    @classmethod
    def _without_servers(cls, tools: list[ResponsesTool] | ToolUpdate) -> object:
        defined = tools if isinstance(tools, list) else tools.definitions()
        if any(tool.type == MCP for tool in defined):
            raise ValueError("an item may be stored, so name an MCP server in the request's tools")
        return tools

    @property
    def kind(self) -> str:
        return self.type or ("item_reference" if self.id and not self.role else "message")

    @property
    def is_hosted(self) -> bool:
        """What another server's own tools did."""
        if self.type == "web_search_call":  # Without its results, a search tells the model nothing.
            return self.results is None
        is_own = self.type in _CALLS or self.type in _RESULTS or self.type in _SEARCHES
        is_own |= self.type in MCP_ITEMS
        is_action = self.type.endswith(("_call", "_output")) or self.type.startswith("mcp_")
        return (is_action and not is_own) or self.type in ("program", "reasoning_deadline")

    @property
    def is_carrier(self) -> bool:
        return self.encrypted_content.startswith(CARRIED)

    @property
    def is_opaque(self) -> bool:
        return self.is_carrier or self.is_hosted or self.type == REDACTED or self.type in MCP_ITEMS

    def without_effect(self) -> list[str]:
        if self.is_carrier:
            return []
        if self.type == "reasoning" and self.encrypted_content and not self._reasoning():
            return ["encrypted_content"]
        return [REDACTED] if self.type == REDACTED else []

    @property
    def is_shown(self) -> bool:
        is_silent = self.type == TRIGGER or (self.type in _SETTINGS and not self.tools)
        return not (self.is_hosted or self.type == REDACTED or is_silent)

    @property
    def changes_settings(self) -> bool:
        return self.type in _SETTINGS or self.type == "tool_search_output"

    @once
    def settings(self, place: str) -> list["Item"]:
        """For a compaction: the items that had changed settings before it."""
        given = own_summary(self.encrypted_content, place).settings
        return [item for fields in given if (item := validated(fields, Item)).changes_settings]

    def change(self, toolbox: Toolbox) -> None:
        if isinstance(self.tools, ToolUpdate):
            toolbox.update(self.tools)
        else:
            for tool in self.tools:
                toolbox.define(tool)

    @once
    def tool_note(self, place: str) -> Message:
        """For an item that changes settings."""
        if isinstance(self.tools, ToolUpdate):
            return Message("system", tool_changes=list(self.tools.changes()))
        if self.type == "tool_search_output":
            return past_tool_search(self.call_id, self.tools)
        return Message("system", tool_changes=[*map(ToolChange.defining, offered_in(self.tools))])

    @once
    def after_result(self, place: str) -> Piece:
        """For a user's message."""
        return Message.of("user", parts_of(self.content, f"{place}.content", is_result=True))

    @once
    def piece(self, place: str) -> AnyPiece:
        if self.kind == "message":
            if not self.role:
                raise RequestError(f"{place}.role: Field required", f"{place}.role")
            if self.role == "user":
                return Message.of("user", parts_of(self.content, f"{place}.content"))
            text = text_of(self.content, f"{place}.content")
            return Text(text) if self.role == "assistant" else Message(self.role, text)
        if self.type == "reasoning":
            return Reasoning(self._reasoning())
        if self.type == COMPACTION:
            own_summary(self.encrypted_content, place)
            return summary_mark(self.encrypted_content)
        if self.type == "agent_message":
            author = f"Message from {self.author or 'another agent'}:"
            return Message.of("user", [author, *parts_of(self.content, place, is_result=True)])
        if self.type == "current_time_reminder":
            return Message("developer", f"The current time is {self.current_time}.")
        if self.type == "web_search_call":
            return past_search(self.id, self.status, self.action, self.results or ())
        if self.mcp and self.type in MCP_ITEMS:
            return self.mcp.piece(place)
        if self.type == "tool_search_call":
            return PastCall.read(TOOL_SEARCH, self.arguments, self.call_id)
        if self.changes_settings:
            return self.tool_note(place)
        if self.type in VENDOR_CALLS:
            given = as_written(self.actions or self.action or self.operation)
            return PastCall.read(VENDOR_CALLS[self.type], given, self.call_id)
        if self.type in _CALLS:
            if not self.name:
                raise RequestError(f"{place}.name: Field required", f"{place}.name")
            is_custom = self.type == "custom_tool_call"
            arguments = {INPUT: self.input} if is_custom else self.arguments
            return PastCall.read(flat_name(self.name, self.namespace), arguments, self.call_id)
        if self.type not in _RESULTS:
            message = f"{place}: {self.type!r:.60} items are not supported; only text and calls are"
            raise RequestError(message, place, "unsupported_content")
        # The result of a local shell call has that call's id as its own.
        call_id = self.call_id or (self.id if self.type == "local_shell_call_output" else None)
        return Message.of("tool", parts_of(self._output(place), place, is_result=True), call_id)

    def _output(self, place: str) -> list[Part | str]:
        output = self.output
        if isinstance(output, dict):
            if self.type != "computer_call_output":
                message = f"{place}.output must be text or a list of parts"
                raise RequestError(message, f"{place}.output")
            return [Part(type="input_image", image_url=str(output.get("image_url") or ""))]
        given = [output] if isinstance(output, str) else output
        parts = [part if isinstance(part, str) else part.readable() for part in given]
        if self.type == "apply_patch_call_output" and self.status:  # It may have no text at all.
            return [*filter(None, parts), f"[{self.status}]"]
        return parts

    def _reasoning(self) -> str:
        raw = self.content if isinstance(self.content, str) else _joined(self.content)
        return raw or unpack(self.encrypted_content) or _joined([*self.summary])


def _joined(parts: list[Part | str]) -> str:
    return "\n".join(part if isinstance(part, str) else part.text for part in parts)
