"""Read Messages' MCP servers, and write what their tools do."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from toolwire.models.request.conversation import Json
from toolwire.models.request.errors import RequestError
from toolwire.server.dialects.messages.hosted_ids import MCP_PREFIX, hosted_id
from toolwire.server.dialects.shared.body import Body
from toolwire.server.dialects.shared.mcp_listing import ListedFields
from toolwire.server.hosted.mcp import Address, ListedTool, McpListing, McpServer, Rule, result_of
from toolwire.server.hosted.tools import HostedCall, HostedResult

if TYPE_CHECKING:
    from toolwire.server.dialects.messages.reply import MessagesWriter

TOOLSET, LISTING = "mcp_toolset", "mcp_tool_listing"
_BETA, _FIRST_WITH_LISTINGS = re.compile(r"mcp-client-(\d{4}-\d\d-\d\d)"), "2026-09-15"


class ToolConfig(Body):
    enabled: bool | None = None
    defer_loading: bool | None = None


class ListingFields(Body):
    mcp_server_name: str = ""
    tools: list[ListedFields] | None = None


class ToolsetFields(ListingFields):
    default_config: ToolConfig = Field(default_factory=ToolConfig)
    configs: dict[str, ToolConfig] = Field(default_factory=dict)

    def config(self, name: str) -> ToolConfig:
        own = self.configs.get(name) or self.default_config
        return self.default_config.model_copy(update=own.model_dump(exclude_none=True))


class ToolConfiguration(Body):
    """What toolsets have replaced."""

    enabled: bool = True
    allowed_tools: list[str] | None = None


class ServerFields(Body):
    type: Literal["url"] = "url"
    name: str
    url: str = Field(repr=False)
    authorization_token: str = Field("", repr=False)
    tool_configuration: ToolConfiguration = Field(default_factory=ToolConfiguration)

    def server(
        self, place: str, toolset: ToolsetFields, is_late: bool, earlier: ListingFields | None
    ) -> McpServer:
        old = self.tool_configuration

        def rule(tool: ListedTool) -> Rule:
            config = toolset.config(tool.name)
            is_named = old.allowed_tools is None or tool.name in old.allowed_tools
            is_allowed = old.enabled and is_named and config.enabled is not False
            return Rule(is_allowed, is_deferred=is_late or bool(config.defer_loading))

        listed = earlier.tools if earlier and toolset.tools is None else toolset.tools
        return McpServer(
            self.name,
            Address.read(self.url, self.authorization_token, {}, place),
            rule,
            place,
            [*toolset.configs, *(old.allowed_tools or ())],
            listing=None if listed is None else [tool.listed() for tool in listed],
        )


def read_servers(
    servers: Sequence[ServerFields],
    declared: Sequence[ToolsetFields],
    added: Sequence[ToolsetFields],
    listings: Mapping[str, ListingFields],
) -> list[McpServer]:
    """The tools of a toolset that a message has `added` stay hidden up to that message."""
    at_top = {each.mcp_server_name: each for each in declared}
    toolsets = at_top | {each.mcp_server_name: each for each in added}
    if len(at_top) < len(declared):
        raise RequestError("two mcp_toolsets name the same server", "tools")
    if unknown := toolsets.keys() - {server.name for server in servers}:
        message = f"an mcp_toolset names {min(unknown)!r:.300}, which is not among the mcp_servers"
        raise RequestError(message, "tools")
    return [
        given.server(
            f"mcp_servers[{at}]",
            toolsets.get(given.name) or ToolsetFields(),
            given.name in toolsets and given.name not in at_top,
            listings.get(given.name),
        )
        for at, given in enumerate(servers)
    ]


def write_mcp(
    betas: str, writer: "MessagesWriter", notice: McpListing | HostedCall | HostedResult
) -> bytes:
    if isinstance(notice, McpListing):
        if max(_BETA.findall(betas), default="") < _FIRST_WITH_LISTINGS:
            return b""  # Clients of the earlier betas fail on a block that they do not know.
        tools = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.input_schema}
            for tool in notice.tools
        ]
        label = notice.server.label
        return writer.add_block({"type": LISTING, "mcp_server_name": label, "tools": tools})
    if isinstance(notice, HostedCall):
        fields = {"name": notice.tool.about.name, "server_name": notice.tool.about.label}
        fields["id"] = hosted_id(notice.id, MCP_PREFIX)
        return writer.add_hosted(notice, "mcp_tool_use", fields)
    result = result_of(notice.outcome)
    content = [{"type": "text", "text": result.text}, *map(_image_block, result.images)]
    block = {"type": "mcp_tool_result", "tool_use_id": hosted_id(notice.call.id, MCP_PREFIX)}
    return writer.add_block(block | {"is_error": bool(result.fault), "content": content})


def _image_block(url: str) -> Json:
    media_type, _, data = url.removeprefix("data:").partition(";base64,")
    return {"type": "image", "source": {"type": "base64", "media_type": media_type, "data": data}}
