"""The search for deferred tools, as a request asks for it and as the model sees it."""

from collections.abc import Sequence
from typing import NamedTuple

from toolwire.models.request.conversation import Json, OfferedTool, ToolChange
from toolwire.server.hosted.tools import Outcome

TOOL_SEARCH = "tool_search"
_ABOUT = (
    "Find and load more tools. Use it whenever a task needs a tool that you do not have yet, "
    "and then call the tool that it finds."
)
_WORDS = "A few words for what the tool should do."
_PATTERN = "A regular expression for a tool's name or description, such as weather|forecast."


class ToolSearch(NamedTuple):
    name: str = TOOL_SEARCH
    is_regex: bool = False

    @property
    def argument(self) -> str:
        return "pattern" if self.is_regex else "query"

    def tool(self) -> OfferedTool:
        text = {"type": "string", "description": _PATTERN if self.is_regex else _WORDS}
        schema: Json = {"type": "object", "properties": {self.argument: text}}
        schema["required"] = [self.argument]
        return OfferedTool(self.name, _ABOUT, schema, finds_tools=True, lists_deferred=True)


def found(changes: Sequence[ToolChange], tools: Sequence[OfferedTool] = ()) -> Outcome:
    names = ", ".join(change.name or "" for change in changes)
    text = f"Tools found: {names}" if names else "No tool was found. Other words may find one."
    return Outcome([text], value=tools, tool_changes=changes)


def failed(code: str, cause: str) -> Outcome:
    """Takes one of Anthropic's codes."""
    return Outcome([f"Error: {cause or code}"], code)
