"""Tools from the MCP servers of an `mcpServers` file."""

import asyncio
import base64
import json
import os
import re
import sys
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import (
    AbstractContextManager,
    AsyncExitStack,
    ExitStack,
    asynccontextmanager,
    contextmanager,
    suppress,
)
from pathlib import Path
from typing import TYPE_CHECKING, Any

from anyio.from_thread import BlockingPortal, start_blocking_portal

from toolwire.agent.calls import Json, ToolError
from toolwire.agent.images import Illustrated, ToolImage, marked
from toolwire.agent.registry import Registry

if TYPE_CHECKING:  # The SDK takes a second to import, so only a connection does that.
    import mcp

START_SECONDS = 120  # A first `npx` or `uvx` start downloads the server.
CALL_SECONDS = 300
MESSAGE_BYTES = 64 << 20  # The SDK's 1 MiB for a server-sent event is less than a screenshot.
VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")


@contextmanager
def connect_mcp(
    registry: Registry,
    config: str | os.PathLike[str] | Json,
    *,
    ask_for: Iterable[str] = (),
    ask_destructive: bool = False,
) -> Iterator[None]:
    """Keep the servers' tools in the registry for the length of a `with` block.

    The tools in `ask_for`, and with `ask_destructive` those that may destroy something, need the
    registry's approval. Raises ValueError for a bad file or a name that no server has, and
    ConnectionError for a server that does not answer.
    """
    servers = _read(config)
    named = {ask_for} if isinstance(ask_for, str) else set(ask_for)
    unmatched, offered = set(named), []
    # The connections live on a loop of their own, so blocking and async runs can share them.
    with start_blocking_portal() as portal, ExitStack() as stack:
        for server, entry in servers.items():
            connection = portal.wrap_async_context_manager(_connect(entry))
            try:
                client, tools = connection.__enter__()
            except Exception as error:
                raise ConnectionError(f"MCP server {server!r}: {_cause(error)}") from error
            stack.callback(_disconnect, connection)
            for tool in tools:
                name = _tool_name(tool.name)
                if name in registry:
                    name = _tool_name(f"{server}_{tool.name}")
                # The server's own name counts too, so that a clash cannot lift the guard.
                spellings = {name, tool.name, _tool_name(tool.name)}
                asks = bool(named & spellings) or (ask_destructive and _is_destructive(tool))
                unmatched -= spellings
                offered.append(name)
                registry.register(
                    _caller(portal, client, tool.name),
                    name=name,
                    description=tool.description,
                    parameters=tool.input_schema,
                    timeout=CALL_SECONDS,
                    needs_approval=asks,
                )
                stack.callback(_withdraw, registry, name)
        if unmatched:
            raise ValueError(
                f"There is no MCP tool {min(unmatched)!r} to ask for. "
                f"Available: {', '.join(offered) or 'none'}."
            )
        yield


def _is_destructive(tool: "mcp.Tool") -> bool:
    """As the MCP specification has it, a tool is destructive unless it says otherwise."""
    hints = tool.annotations
    return hints is None or not (hints.read_only_hint or hints.destructive_hint is False)


def _read(config: str | os.PathLike[str] | Json) -> dict[str, Json]:
    try:
        document = config if isinstance(config, dict) else json.loads(Path(config).read_bytes())
    except ValueError as error:
        raise ValueError(f"{config} is not JSON: {error}") from None
    servers = document.get("mcpServers") if isinstance(document, dict) else None
    if not isinstance(servers, dict):
        raise ValueError('an MCP file holds {"mcpServers": {NAME: {...}}}')
    for name, entry in servers.items():
        if not isinstance(entry, dict) or not entry.keys() & {"command", "url"}:
            raise ValueError(f'MCP server {name!r} needs a "command" or a "url"')
    return {name: _expand(entry) for name, entry in servers.items() if not entry.get("disabled")}


def _expand(value: Any) -> Any:
    def look_up(match: re.Match[str]) -> str:
        found: str | None = os.environ.get(match[1], match[2])
        if found is None:
            raise ValueError(f"the MCP file uses {match[0]}, which is not set")
        return found

    if isinstance(value, dict):
        return {key: _expand(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_expand(item) for item in value]
    if type(value) in (int, float):  # A port in `args` or `env`.
        return str(value)
    return VARIABLE.sub(look_up, value) if isinstance(value, str) else value


@asynccontextmanager
async def _connect(entry: Json) -> AsyncIterator[tuple["mcp.Client", list["mcp.Tool"]]]:
    import httpx2
    from mcp import Client, StdioServerParameters
    from mcp.client.sse import sse_client
    from mcp.client.stdio import stdio_client
    from mcp.client.streamable_http import streamable_http_client

    async with AsyncExitStack() as stack:
        transport: Any
        if "command" in entry:
            transport = stdio_client(StdioServerParameters.model_validate(entry), _error_log())
        elif entry.get("type") == "sse":
            transport = sse_client(
                entry["url"], entry.get("headers"), max_sse_event_size=MESSAGE_BYTES
            )
        else:
            http = httpx2.AsyncClient(headers=entry.get("headers"), timeout=CALL_SECONDS)
            await stack.enter_async_context(http)
            transport = streamable_http_client(
                entry["url"],
                http_client=http,
                keep_open_on_network_error=True,
                max_sse_event_size=MESSAGE_BYTES,
            )
        client = Client(transport, read_timeout_seconds=START_SECONDS)
        await stack.enter_async_context(client)
        page = await client.list_tools()
        tools = list(page.tools)
        while page.next_cursor:
            page = await client.list_tools(cursor=page.next_cursor)
            tools += page.tools
        yield client, tools


def _disconnect(connection: AbstractContextManager[Any]) -> None:
    from httpx2 import SSEError

    # The SDK raises again for an event that was too large. Its call has failed already.
    try:
        connection.__exit__(None, None, None)
    except* SSEError:
        pass


def _error_log() -> Any:
    """The SDK's default is the `sys.stderr` of its import, which may have been closed since."""
    try:
        sys.stderr.fileno()
    except (AttributeError, OSError, ValueError):  # A child cannot write to a stream in memory.
        return sys.__stderr__
    return sys.stderr


def _caller(portal: BlockingPortal, client: "mcp.Client", name: str) -> Any:
    async def call(**arguments: Any) -> Any:
        pending = portal.start_task_soon(client.call_tool, name, arguments, CALL_SECONDS)
        reply = await asyncio.wrap_future(pending)
        if reply.is_error:
            raise ToolError("tool_error", "\n".join(map(_block_text, reply.content)))
        images: list[ToolImage] = []
        text = "\n".join(marked(_bytes(b), images) or _block_text(b) for b in reply.content)
        return Illustrated(text or reply.structured_content or "", images)

    return call


def _bytes(block: Any) -> bytes | None:
    """An image is a block of its own, or a resource. Its stated type is often wrong."""
    source = getattr(block, "resource", block)
    with suppress(ValueError):
        return base64.b64decode(getattr(source, "data", None) or getattr(source, "blob", ""))
    return None


def _block_text(block: Any) -> str:
    source = getattr(block, "resource", block)
    if hasattr(source, "text"):
        return str(source.text)
    return f"[{block.type}: {getattr(source, 'uri', 'not shown')}]"


def _tool_name(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64]


def _withdraw(registry: Registry, name: str) -> None:
    with suppress(LookupError):
        registry.unregister(name)


def _cause(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return " ".join(str(error).split()) or type(error).__name__
