"""Speak to one MCP server, for the agent and for the HTTP server alike."""

import base64
import sys
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, suppress
from typing import TYPE_CHECKING, Any

import httpx2

from toolwire.agent.tools.calls import Json
from toolwire.agent.tools.images import Illustrated, ToolImage, marked

if TYPE_CHECKING:  # The SDK takes a second to import, so only a connection does that.
    import mcp


async def open_transport(
    entry: Json, stack: AsyncExitStack, http: Callable[[], httpx2.AsyncClient], event_bytes: int
) -> Any:
    """For an entry of an `mcpServers` file. `http` makes a client that has its headers."""
    from mcp.client.sse import sse_client
    from mcp.client.stdio import StdioServerParameters, stdio_client
    from mcp.client.streamable_http import streamable_http_client

    if entry.get("command"):
        return stdio_client(StdioServerParameters.model_validate(entry), _error_log())
    if entry.get("type") == "sse":
        factory: Any = lambda **_: http()  # noqa: E731
        return sse_client(
            entry["url"], httpx_client_factory=factory, max_sse_event_size=event_bytes
        )
    return streamable_http_client(
        entry["url"],
        http_client=await stack.enter_async_context(http()),
        keep_open_on_network_error=True,
        max_sse_event_size=event_bytes,
    )


async def tool_pages(client: "mcp.Client") -> AsyncIterator[list["mcp.Tool"]]:
    page = await client.list_tools(cache_mode="refresh")
    yield page.tools
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        yield page.tools


def parameters_of(input_schema: Json) -> Json:
    """Templates expect both keys."""
    return {"type": "object", "properties": {}} | input_schema


def read_result(reply: "mcp.types.CallToolResult") -> Illustrated:
    if reply.is_error:
        return Illustrated("\n".join(map(_block_text, reply.content)), ())
    images: list[ToolImage] = []
    text = "\n".join(marked(bytes_of(b), images) or _block_text(b) for b in reply.content)
    return Illustrated(text or reply.structured_content or "", images)


def cause_of(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return " ".join(str(error).split()) or type(error).__name__


def _error_log() -> Any:
    """The SDK's default is the `sys.stderr` of its import, which may have been closed since."""
    with suppress(AttributeError, OSError, ValueError):  # A child cannot write to one in memory.
        sys.stderr.fileno()
        return sys.stderr
    return sys.__stderr__


def bytes_of(block: Any) -> bytes | None:
    """An image is a block of its own, or a resource. Its stated type is often wrong."""
    source = getattr(block, "resource", block)
    with suppress(ValueError):
        return base64.b64decode(getattr(source, "data", None) or getattr(source, "blob", ""))
    return None


def _block_text(block: Any) -> str:
    source = getattr(block, "resource", block)
    return getattr(source, "text", f"[{block.type}: {getattr(source, 'uri', 'not shown')}]")
