"""Read and write Messages' web search."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from toolwire.models.request.conversation import Json, Message
from toolwire.server.dialects.messages.hosted_ids import call_id_of, hosted_id
from toolwire.server.dialects.messages.tools import MessagesTool
from toolwire.server.dialects.shared.history import pack, unpack
from toolwire.server.hosted import web_search
from toolwire.server.hosted.tools import HostedCall, HostedResult
from toolwire.server.hosted.web_search import WEB_SEARCH, Page, WebSearch

if TYPE_CHECKING:
    from toolwire.server.dialects.messages.blocks import Readable
    from toolwire.server.dialects.messages.reply import MessagesWriter
    from toolwire.server.dialects.messages.request import CountTokensRequest

_FUNCTION = MessagesTool(
    name=WEB_SEARCH, description=web_search.DESCRIPTION, input_schema=web_search.SCHEMA
)
_DIRECT = {"caller": {"type": "direct"}}
_CODES = ("invalid_tool_input", "max_uses_exceeded", "too_many_requests", "query_too_long")


def serve_web_search(body: "CountTokensRequest") -> list[WebSearch]:
    """Puts a function in the place of the hosted tool, if the body has that."""
    if not (given := next(filter(_is_search, body.tools), None)):
        return []
    others = [tool for tool in body.tools if not _is_search(tool)]
    web_search.check_name_is_free(tool.name for tool in others)
    body.tools = [_FUNCTION if tool is given else tool for tool in body.tools]
    return [WebSearch(given.allowed_domains, given.blocked_domains, given.max_uses)]


def _is_search(tool: MessagesTool) -> bool:
    return tool.type.startswith(WEB_SEARCH)


def past_result(use_id: str | None, content: "str | Sequence[Readable] | Json") -> Message:
    if isinstance(content, str | dict):
        code = content.get("error_code") if isinstance(content, dict) else None
        outcome = web_search.failed(str(code or "unavailable"))
    else:
        pages = [
            Page(page.title, page.page_url, unpack(page.encrypted_content)) for page in content
        ]
        outcome = web_search.found(pages)
    return Message.of("tool", outcome.parts, call_id_of(use_id))


def write_search(writer: "MessagesWriter", notice: HostedCall | HostedResult) -> bytes:
    if isinstance(notice, HostedCall):
        return writer.add_hosted(notice, "server_tool_use", {"name": WEB_SEARCH, **_DIRECT})
    content: object = [
        {"type": "web_search_result", "title": title, "url": url, "page_age": None}
        | {"encrypted_content": pack(excerpt)}
        for title, url, excerpt in notice.outcome.value or ()
    ]
    if code := notice.outcome.error:
        code = code if code in _CODES else "unavailable"
        content = {"type": "web_search_tool_result_error", "error_code": code}
    writer.searches += not code
    block = {"type": "web_search_tool_result", "tool_use_id": hosted_id(notice.call.id)}
    return writer.add_block(block | {"content": content, **_DIRECT})
