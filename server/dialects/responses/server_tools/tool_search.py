"""Read and write Responses' search for tools."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from toolwire.models.request.conversation import Json, Message, OfferedTool, ToolChange
from toolwire.server.dialects.responses.tools import ResponsesTool, Toolbox, flat_name, offered_in
from toolwire.server.hosted.tool_search import found
from toolwire.server.hosted.tools import HostedCall, HostedResult

if TYPE_CHECKING:
    from toolwire.server.dialects.responses.reply import ResponsesWriter


def past_tool_search(call_id: str | None, tools: Sequence[ResponsesTool]) -> Message:
    loaded = (replace(tool, is_deferred=False) for tool in offered_in(tools))
    return found(list(map(ToolChange.defining, loaded))).message(call_id)


def write_tool_search(
    toolbox: Toolbox, writer: "ResponsesWriter", notice: HostedCall | HostedResult
) -> bytes:
    fields: Json
    if isinstance(notice, HostedCall):
        call, kind, prefix = notice, "tool_search_call", "tsc"
        fields = {"arguments": json.loads(call.arguments)}
    else:
        call, kind, prefix = notice.call, "tool_search_output", "tso"
        fields = {"tools": _definitions(notice.outcome.value or (), toolbox)}
    place, added = writer.add_item(
        kind, prefix, {"call_id": call.id, "execution": "server"} | fields
    )
    return added + writer.finish_item(place, {"status": "completed"})


def _definitions(tools: Sequence[OfferedTool], toolbox: Toolbox) -> list[Json]:
    """Read back, they give the same tools in the same order. An MCP server is a namespace."""
    entries: list[Json] = []
    for tool in tools:
        space, about = tool.group or ("", "")
        member = toolbox.members.get(tool.name)
        name = member.name if member else tool.name.removeprefix(f"{space}__")
        if flat_name(name, space) != tool.name:
            space, name = "", tool.name
        own = {"type": "function", "name": name, "description": tool.description}
        more = {"parameters": tool.parameters, "strict": tool.strict, "defer_loading": True}
        entry = member.echo() if member else own | more
        if not space:
            entries.append(entry)
        elif entries and (entries[-1]["type"], entries[-1]["name"]) == ("namespace", space):
            entries[-1]["tools"].append(entry)
        else:
            entries.append(
                {"type": "namespace", "name": space, "description": about, "tools": [entry]}
            )
    return entries
