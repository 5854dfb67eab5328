"""Read and write Responses' MCP items.

One call may have three: the request for approval, the client's answer, and the call itself. Each is
read as the call's result, in the place of the one before.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field

from toolwire.models.request.conversation import Json, Message, PastCall
from toolwire.models.request.errors import RequestError
from toolwire.server.dialects.responses.server_tools.ids import call_id_in, ran_call
from toolwire.server.dialects.responses.server_tools.mcp_tool import McpFields
from toolwire.server.dialects.shared.body import Body
from toolwire.server.dialects.shared.history import AnyPiece
from toolwire.server.dialects.shared.mcp_listing import ListedFields
from toolwire.server.dialects.shared.summaries import is_summary_mark
from toolwire.server.hosted.mcp import (
    MCP,
    McpListing,
    McpServer,
    McpServers,
    Result,
    Verdict,
    model_name,
    not_approved,
    result_of,
)
from toolwire.server.hosted.tools import HostedCall, HostedResult

if TYPE_CHECKING:
    from toolwire.server.dialects.responses.items import Item
    from toolwire.server.dialects.responses.reply import ResponsesWriter
    from toolwire.server.dialects.responses.tools import ResponsesTool

LISTING = "mcp_list_tools"
MCP_ITEMS = LISTING, "mcp_call", "mcp_approval_request", "mcp_approval_response"
# A result that is only a note has one of these as its name, and then the request's id.
_HELD, _APPROVED, _DENIED = "held:", "approved:", "denied:"
_MARK = re.compile(r"_\d+_([0-9a-f]{8})$")


class CallError(Body):
    message: str = ""
    content: Any = None

    def text(self) -> str:
        blocks = self.content if isinstance(self.content, list) else [self.content]
        texts = (block.get("text") if isinstance(block, dict) else block for block in blocks)
        return self.message or "\n".join(text for text in texts if isinstance(text, str))


class McpItem(Body):
    type: Literal["mcp_list_tools", "mcp_call", "mcp_approval_request", "mcp_approval_response"]
    id: str = ""
    server_label: str = ""
    tools: list[ListedFields] = Field(default_factory=list)
    name: str = ""
    arguments: Any = "{}"
    output: str | None = None
    output_images: list[str] = Field(default_factory=list)
    error: str | CallError | None = None
    approval_request_id: str = ""
    approve: bool | None = None
    reason: str = ""

    @property
    def is_stub(self) -> bool:
        """Pydantic AI sends these back without what it expects the server to have stored."""
        is_empty = not (self.tools or self.error) and self.output is None
        return is_empty and self.type in (LISTING, "mcp_call")

    def piece(self, place: str) -> AnyPiece:
        is_answer, asked = self.type == "mcp_approval_response", self.approval_request_id
        for name in ("approval_request_id", "approve") if is_answer else ("server_label", "name"):
            if getattr(self, name) in ("", None):
                raise RequestError(f"{place}.{name}: Field required", f"{place}.{name}")
        if is_answer:
            return self._answer()
        name = model_name(self.server_label, self.name)
        if self.type == "mcp_call":
            ran = ran_call(asked or self.id, name, self.arguments, self._result().parts())
            return replace(ran, is_last=True) if asked else ran
        held = ran_call(self.id, name, self.arguments, ["Not run: the user has not approved it."])
        return replace(held, result=replace(held.result, name=_HELD + self.id))

    def _answer(self) -> Message:
        asked = self.approval_request_id
        if self.approve:
            mark, text = _APPROVED, "The user approved this call. Its result is not known."
        else:
            reason = f" Reason: {self.reason}" if self.reason else ""
            mark, text = _DENIED, f"Not run: the user denied this call.{reason}"
        return Message("tool", text, call_id=call_id_in(asked), name=mark + asked)

    def _result(self) -> Result:
        if self.error:
            text = self.error if isinstance(self.error, str) else self.error.text()
            return Result(text, fault="tool")
        if self.is_stub:
            return Result("The call was made. Its result is not known.")
        return Result(self.output or "", self.output_images)


def read_servers(
    tools: Sequence["ResponsesTool"], changes: Sequence["Item"], verdicts: Sequence[Verdict]
) -> list[McpServers]:
    listings = [item.mcp for item in changes if item.mcp]
    servers = [
        _with_listing(tool.server(f"tools[{at}]", tool.defer_loading), tool, listings)
        for at, tool in enumerate(tools)
        if tool.type == MCP
    ]
    return [McpServers(servers, verdicts, reports_failures=True)] if servers or verdicts else []


def _with_listing(server: McpServer, tool: McpFields, items: Sequence[McpItem]) -> McpServer:
    """The last item that lists its tools. One from elsewhere is taken on trust."""
    for item in reversed(items):
        if item.server_label == server.label and item.tools:
            mark = _MARK.search(item.id[-40:])
            if not mark or mark[1] == tool.listing_mark():
                return replace(server, listing=[each.listed() for each in item.tools])
    return server


def settled(messages: Sequence[Message]) -> tuple[Sequence[Message], list[Verdict]]:
    """With one result for each call that was held; and the answers that await the server."""
    if not any(message.name for message in messages):
        return messages, []
    shown: list[Message] = []
    calls: dict[str | None, PastCall] = {}
    unanswered: set[str | None] = set()
    places: dict[str | None, int] = {}  # Of the results that may still change.
    strays: list[str] = []
    for message in messages:
        call_id, mark = message.call_id, _mark(message)
        if message.role == "assistant" or is_summary_mark(message):
            if len(message.calls) == 1 and message.calls[0].id in places:
                continue  # The item of an approved call repeats it.
            places, strays = {}, []
            calls |= {call.id: call for call in message.calls}
        elif mark == _HELD and call_id in calls:
            places[call_id] = len(shown)
            unanswered.add(call_id)
        elif call_id in places:
            unanswered.discard(call_id)
            if _mark(shown[places[call_id]]) in (_HELD, _APPROVED):
                shown[places[call_id]] = message
            continue
        elif mark and call_id in unanswered:  # The model has gone on since, so it calls again.
            unanswered.remove(call_id)
            shown.append(Message("assistant", calls=[calls[call_id]]))
            places[call_id] = len(shown)
        elif mark:
            strays += [] if call_id in calls else [_request_id(message)]
            continue
        shown.append(message)
    if strays:
        raise not_approved(f"the conversation has no mcp_approval_request {strays[0]!r:.200}")
    verdicts = [
        Verdict(calls[call_id], _mark(shown[at]) == _APPROVED, _request_id(shown[at]))
        for call_id, at in places.items()
        if _mark(shown[at]) in (_APPROVED, _DENIED)
    ]
    return [replace(each, name=None) if _mark(each) else each for each in shown], verdicts


def _mark(message: Message) -> str:
    return message.name[: message.name.find(":") + 1] if message.name else ""


def _request_id(note: Message) -> str:
    return (note.name or "").partition(":")[2]


def write_mcp(
    tools: Sequence[McpFields],
    writer: "ResponsesWriter",
    notice: McpListing | HostedCall | HostedResult,
) -> bytes:
    if isinstance(notice, McpListing):
        tool = next(tool for tool in tools if tool.server_label == notice.server.label)
        return _write_listing(writer, notice, tool.listing_mark())
    if isinstance(notice, HostedResult):
        return _write_result(writer, notice)
    label, name, approval = notice.tool.about
    fields: Json = {"server_label": label, "name": name, "arguments": notice.arguments}
    if notice.tool.needs_approval:
        added = writer.add_hosted(notice, "mcp_approval_request", "mcpr", fields)
        return added + writer.finish_item(writer.places[notice.id], {"status": "completed"})
    begun = {"arguments": "", "approval_request_id": approval, "output": None, "error": None}
    events = [writer.add_hosted(notice, "mcp_call", "mcp", fields | begun)]
    place, text = writer.places[notice.id], notice.arguments
    events.append(writer.event("response.mcp_call.in_progress", **place))
    events.append(writer.event("response.mcp_call_arguments.delta", **place, delta=text))
    events.append(writer.event("response.mcp_call_arguments.done", **place, arguments=text))
    return b"".join(events)


def _write_listing(writer: "ResponsesWriter", listing: McpListing, mark: str) -> bytes:
    server, status = listing.server, "failed" if listing.error else "completed"
    fields: Json = {"server_label": server.label, "tools": [], "error": None}
    place, added = writer.add_item(LISTING, "mcpl", fields, f"_{mark}")
    stages = [writer.event(f"response.{LISTING}.{at}", **place) for at in ("in_progress", status)]
    tools = [tool._asdict() for tool in listing.tools if server.rule(tool).is_allowed]
    done = writer.finish_item(place, {"status": status, "tools": tools, "error": listing.error})
    return b"".join([added, *stages, done])


def _write_result(writer: "ResponsesWriter", notice: HostedResult) -> bytes:
    result, place = result_of(notice.outcome), writer.places[notice.call.id]
    status = "failed" if result.fault else "completed"
    done: Json = {"status": status, "arguments": notice.call.arguments}
    if result.fault == "tool":
        content = [{"type": "text", "text": result.text}]
        done["error"] = {"type": "mcp_tool_execution_error", "content": content}
    elif result.fault:
        kind = "http_error" if result.fault == "http" else "mcp_protocol_error"
        done["error"] = {"type": kind, "code": result.code, "message": result.text}
    else:  # The contract has no place for images, and the next prompt needs them.
        done |= {"output": result.text} | (
            {"output_images": result.images} if result.images else {}
        )
    return writer.event(f"response.mcp_call.{status}", **place) + writer.finish_item(place, done)
