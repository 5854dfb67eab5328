"""The tools of a Messages request, and the changes that its history makes to them."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from pydantic import Field

from toolwire.models.request.conversation import Json, OfferedTool, ToolChange
from toolwire.models.request.errors import RequestError
from toolwire.server.dialects.messages.mcp import TOOLSET, ToolsetFields
from toolwire.server.dialects.messages.vendor_tools import vendor_tool
from toolwire.server.dialects.shared.body import Body
from toolwire.server.hosted.mcp import model_name
from toolwire.server.hosted.tool_search import ToolSearch
from toolwire.server.hosted.web_search import MOST_DOMAINS

TOOL_SEARCHES = ("tool_search_tool_regex", "tool_search_tool_bm25")


class MessagesTool(ToolsetFields):
    type: str = "custom"
    name: str = ""
    description: str | None = None
    input_schema: Json | None = None
    strict: bool = False
    defer_loading: bool = False
    display_width_px: int = 0
    display_height_px: int = 0
    enable_zoom: bool = False
    display_number: int | None = None
    max_characters: int | None = None
    """These two are for the client that runs the tool."""
    max_wait_seconds: int | None = None
    allowed_domains: list[str] = Field(default_factory=list, max_length=MOST_DOMAINS)
    blocked_domains: list[str] = Field(default_factory=list, max_length=MOST_DOMAINS)
    max_uses: int | None = None
    user_location: Json | None = None

    @property
    def search(self) -> ToolSearch | None:
        kind = next(filter(self.type.startswith, TOOL_SEARCHES), None)
        return ToolSearch(kind, kind.endswith("regex")) if kind else None

    @cached_property
    def offered(self) -> OfferedTool | None:
        """None for a hosted tool. Any tool's result may hold references, so each may find tools."""
        tool = self.search.tool() if self.search else self._function()
        return tool and replace(tool, is_deferred=self.defer_loading, finds_tools=True)

    def _function(self) -> OfferedTool | None:
        if self.type == "custom" or self.input_schema is not None:
            return OfferedTool(self.name, self.description, self.input_schema, self.strict)
        screen = f"{self.display_width_px} by {self.display_height_px}"
        if not (known := vendor_tool(self.type, screen, self.enable_zoom)):
            return None
        about, schema = known
        about += f" At most {self.max_wait_seconds} seconds." if self.max_wait_seconds else ""
        return OfferedTool(self.name, self.description or about, schema, self.strict)

    @property
    def is_opaque(self) -> bool:
        return not (self.offered or self.type == TOOLSET)

    def without_effect(self) -> list[str]:
        return ["user_location"] if self.user_location else []


class ChangedTool(Body):
    type: str = "tool_reference"
    name: str = ""
    server_name: str = ""
    definition: MessagesTool | None = None


class ChangeBlock(Body):
    type: str = "text"
    tool: ChangedTool | None = None

    def change(self) -> ToolChange | None:
        """None for a hosted tool."""
        meant, removes = self.tool or ChangedTool(), self.type == "tool_removal"
        if meant.definition and meant.definition.type == TOOLSET:
            return ToolChange(None, meant.definition.mcp_server_name, removes)
        if meant.definition and not removes:
            tool = meant.definition.offered
            return ToolChange.defining(replace(tool, is_deferred=False)) if tool else None
        if meant.type == "mcp_toolset_reference":
            return ToolChange(None, meant.server_name, removes)
        if meant.server_name:
            return ToolChange(model_name(meant.server_name, meant.name), removes=removes)
        name = meant.definition.name if meant.definition else meant.name
        return ToolChange(name, removes=removes)


def changed_tools(
    tools: Sequence[MessagesTool], changes: Iterable[ChangeBlock]
) -> list[MessagesTool]:
    """The tools as the history leaves them."""
    known = {tool.name or tool.type: tool for tool in tools}
    removed: set[str] = set()
    for change in changes:
        if not (meant := change.tool):
            raise RequestError(f"a {change.type} block needs a tool", "messages")
        tool = meant.definition
        if meant.type.startswith("mcp_"):
            continue
        name = (tool.name or tool.type) if tool else meant.name
        if change.type == "tool_removal":
            removed.add(name)
        elif tool or name in known:
            known[name] = tool or known[name]
            removed.discard(name)
        else:
            raise RequestError(
                f"a tool_addition names {name!r:.300}, which is not among the tools", "messages"
            )
    return [tool for name, tool in known.items() if name not in removed]
