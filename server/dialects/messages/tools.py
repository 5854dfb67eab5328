"""The tools of a Messages request, and the changes that its history makes to them."""

from collections.abc import Iterable, Sequence

from toolwire.models.request.conversation import Json
from toolwire.models.request.errors import RequestError
from toolwire.server.dialects.body import Body


class MessagesTool(Body):
    type: str = "custom"
    name: str = ""
    description: str | None = None
    input_schema: Json | None = None
    strict: bool = False

    @property
    def is_hosted(self) -> bool:
        return self.type != "custom" and self.input_schema is None


class ChangedTool(Body):
    type: str = "tool_reference"
    name: str = ""
    definition: MessagesTool | None = None


class ToolChange(Body):
    type: str = "text"
    tool: ChangedTool | None = None


def changed_tools(
    tools: Sequence[MessagesTool], changes: Iterable[ToolChange]
) -> list[MessagesTool]:
    """A tool that returns takes its old place, so that less of the prompt changes."""
    known = {tool.name or tool.type: tool for tool in tools}
    removed: set[str] = set()
    for change in changes:
        if not (meant := change.tool):
            raise RequestError(f"a {change.type} block needs a tool", "messages")
        tool = meant.definition
        if meant.type.startswith("mcp_"):
            tool = MessagesTool(type=meant.type)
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
