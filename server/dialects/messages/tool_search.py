"""Read and write Messages' search for tools."""

from typing import TYPE_CHECKING

from toolwire.models.request.conversation import Json, Message, ToolChange
from toolwire.server.dialects.messages.hosted_ids import call_id_of, hosted_id
from toolwire.server.hosted.tool_search import failed, found
from toolwire.server.hosted.tools import HostedCall, HostedResult

if TYPE_CHECKING:
    from toolwire.server.dialects.messages.reply import MessagesWriter

RESULT = "tool_search_tool_result"


def past_tool_search(use_id: str | None, content: object) -> Message:
    fields: Json = content if isinstance(content, dict) else {}
    if isinstance(references := fields.get("tool_references"), list):
        names = (one.get("tool_name") for one in references if isinstance(one, dict))
        outcome = found([ToolChange(str(name)) for name in names])
    else:
        code, cause = fields.get("error_code"), fields.get("error_message")
        outcome = failed(str(code or "unavailable"), str(cause or ""))
    return outcome.message(call_id_of(use_id))


def write_tool_search(writer: "MessagesWriter", notice: HostedCall | HostedResult) -> bytes:
    if isinstance(notice, HostedCall):
        fields = {"name": notice.tool.name, "caller": {"type": "direct"}}
        return writer.add_hosted(notice, "server_tool_use", fields)
    outcome = notice.outcome
    references = [{"type": "tool_reference", "tool_name": one.name} for one in outcome.tool_changes]
    content: Json = {"type": "tool_search_tool_search_result", "tool_references": references}
    if code := outcome.error:
        cause = str(outcome.parts[0]).removeprefix("Error: ")
        code = "execution_time_exceeded" if code == "timeout" else code
        content = {"type": f"{RESULT}_error", "error_code": code, "error_message": cause}
    block = {"type": RESULT, "tool_use_id": hosted_id(notice.call.id), "content": content}
    return writer.add_block(block)
