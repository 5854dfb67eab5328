"""Read the items of a Responses history."""

from typing import Any, Literal

from pydantic import Field

from toolwire.models.request.conversation import Json, Message, PastCall
from toolwire.models.request.errors import RequestError
from toolwire.parsers import Reasoning, Text
from toolwire.server.dialects.body import Body
from toolwire.server.dialects.content import Part, text_of
from toolwire.server.dialects.history import Piece, unpack
from toolwire.server.dialects.history_cache import once
from toolwire.server.dialects.responses.free_text import INPUT
from toolwire.server.dialects.responses.tools import ResponsesTool, flat_name

_CALLS = ("function_call", "custom_tool_call")
_RESULTS = ("function_call_output", "custom_tool_call_output")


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
    output: str | list[Part | str] | Json = Field("", union_mode="left_to_right")
    tools: list[ResponsesTool] = Field(default_factory=list)

    @property
    def kind(self) -> str:
        return self.type or ("item_reference" if self.id and not self.role else "message")

    @property
    def is_hosted(self) -> bool:
        """What another server's own tools did."""
        is_own = self.type in _CALLS or self.type in _RESULTS
        return not is_own and (self.type.endswith(("_call", "_output")) or self.type[:4] == "mcp_")

    @once
    def piece(self, place: str) -> Piece:
        if self.kind == "message":
            if not self.role:
                raise RequestError(f"{place}.role: Field required", f"{place}.role")
            text = text_of(self.content, f"{place}.content")
            return Text(text) if self.role == "assistant" else Message(self.role, text)
        if self.type == "reasoning":
            return Reasoning(self._reasoning())
        if self.type in _CALLS:
            if not self.name:
                raise RequestError(f"{place}.name: Field required", f"{place}.name")
            is_custom = self.type == "custom_tool_call"
            arguments = {INPUT: self.input} if is_custom else self.arguments
            return PastCall.read(flat_name(self.name, self.namespace), arguments, self.call_id)
        if self.type not in _RESULTS:
            message = f"{place}: {self.type!r:.60} items are not supported; only text and calls are"
            raise RequestError(message, place, "unsupported_content")
        if isinstance(self.output, dict):
            raise RequestError(f"{place}.output must be text or a list of parts", f"{place}.output")
        return Message("tool", text_of(self.output, place, is_result=True), call_id=self.call_id)

    def _reasoning(self) -> str:
        raw = self.content if isinstance(self.content, str) else _joined(self.content)
        return raw or unpack(self.encrypted_content) or _joined([*self.summary])


def _joined(parts: list[Part | str]) -> str:
    return "\n".join(part if isinstance(part, str) else part.text for part in parts)
