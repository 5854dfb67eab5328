"""Read Responses' `mcp` tool."""

import hashlib
from typing import Literal

from pydantic import Field

from toolwire.models.request.conversation import Json
from toolwire.models.request.errors import RequestError
from toolwire.server.dialects.shared.body import Body
from toolwire.server.hosted.mcp import MCP, Address, ListedTool, McpServer, Rule, origin_of

_ECHOED = {"server_label", "server_description", "allowed_tools", "require_approval"}


class ToolFilter(Body):
    tool_names: list[str] | None = None
    read_only: bool | None = None

    @property
    def is_empty(self) -> bool:
        return self.tool_names is None and self.read_only is None

    def matches(self, tool: ListedTool) -> bool:
        is_named = self.tool_names is None or tool.name in self.tool_names
        return is_named and self.read_only in (None, tool.is_read_only)


class ApprovalFilters(Body):
    always: ToolFilter = Field(default_factory=ToolFilter)
    never: ToolFilter = Field(default_factory=ToolFilter)


class McpFields(Body):
    server_label: str = ""
    server_url: str = Field("", repr=False)
    authorization: str = Field("", repr=False)
    headers: dict[str, str] = Field(default_factory=dict, repr=False)
    connector_id: str = ""
    tunnel_id: str = ""
    server_description: str | None = None
    allowed_tools: list[str] | ToolFilter | None = None
    require_approval: Literal["always", "never"] | ApprovalFilters = "always"

    def server(self, place: str, is_deferred: bool) -> McpServer:
        for name in "connector_id", "tunnel_id":
            if getattr(self, name):
                message = f"{place}.{name} needs OpenAI's own service; give a server_url instead"
                raise RequestError(message, f"{place}.{name}", "unsupported_parameter")
        for name in "server_label", "server_url":
            if not getattr(self, name):
                raise RequestError(f"{place}.{name}: Field required", f"{place}.{name}")
        allowed, asks = self.allowed_tools, self.require_approval
        if not isinstance(allowed, ToolFilter):
            allowed = ToolFilter(tool_names=allowed)
        filters = [allowed] if isinstance(asks, str) else [allowed, asks.always, asks.never]
        return McpServer(
            self.server_label,
            Address.read(self.server_url, self.authorization, self.headers, place),
            lambda tool: Rule(allowed.matches(tool), self._needs_approval(tool), is_deferred),
            place,
            [name for each in filters for name in each.tool_names or ()],
            self.server_description,
        )

    def listing_mark(self) -> str:
        """An item lists only the allowed tools of one URL, so it is of no use for others."""
        asked = self.server_url.partition("?")[0].rpartition("@")[2], self.allowed_tools
        return hashlib.sha256(ascii(asked).encode()).hexdigest()[:8]

    def mcp_echo(self) -> Json:
        shown = self.model_dump(include=_ECHOED, exclude_none=True)
        return {"type": MCP, **shown, "server_url": origin_of(self.server_url)}

    def _needs_approval(self, tool: ListedTool) -> bool:
        """Unless it is let off, and not also asked for."""
        if isinstance(asks := self.require_approval, str):
            return asks == "always"
        always, never = (
            not one.is_empty and one.matches(tool) for one in (asks.always, asks.never)
        )
        return always or not never
