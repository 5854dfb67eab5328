"""Tools from MCP servers, kept up to date in a registry."""

import asyncio
import itertools
import os
import re
import zlib
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

import httpx2
from anyio.from_thread import start_blocking_portal

from toolwire.agent.tools.calls import Json, ToolError, log
from toolwire.agent.tools.images import Illustrated
from toolwire.agent.tools.mcp_client import (
    cause_of,
    open_transport,
    parameters_of,
    read_result,
    tool_pages,
)
from toolwire.agent.tools.mcp_config import read_servers
from toolwire.agent.tools.registry import Registry
from toolwire.agent.tools.tool import Tool

if TYPE_CHECKING:
    import mcp

START_SECONDS = 120  # A first `npx` or `uvx` start downloads the server.
CALL_SECONDS = 300
MESSAGE_BYTES = 64 << 20  # The SDK's 1 MiB for a server-sent event is less than a screenshot.


@contextmanager
def connect_mcp(
    registry: Registry,
    config: str | os.PathLike[str] | Json,
    *,
    ask_for: Iterable[str] = (),
    ask_destructive: bool = True,
) -> Iterator[None]:
    """Keep the servers' tools in the registry for the length of a `with` block.

    The tools in `ask_for`, and with `ask_destructive` those that may destroy something, need the
    registry's approval. Raises ValueError for a bad file or a name that no server has, and
    ConnectionError for a server that does not answer.
    """
    named = {ask_for} if isinstance(ask_for, str) else set(ask_for)
    unmatched, offered = set(named), []

    def asks(name: str, tool: "mcp.Tool") -> bool:
        # The server's own name counts too, so that a clash cannot lift the guard.
        spellings, hints = {name, tool.name, _tool_name(tool.name)}, tool.annotations
        unmatched.difference_update(spellings)
        # As the MCP specification has it, a tool is destructive unless it says otherwise.
        is_harmless = hints and (hints.read_only_hint or hints.destructive_hint is False)
        return bool(named & spellings) or (ask_destructive and not is_harmless)

    # The connections live on a loop of their own, so blocking and async runs can share them.
    with start_blocking_portal() as portal, ExitStack() as stack:
        for name, entry in read_servers(config).items():
            server = _McpServer(name, registry, asks)
            stack.callback(server.offer, {})
            connection = portal.wrap_async_context_manager(server.connect(entry))
            try:
                offered += connection.__enter__()
            except Exception as error:
                raise ConnectionError(f"MCP server {name!r}: {cause_of(error)}") from error
            stack.callback(_disconnect, connection)
        if unmatched:
            available = ", ".join(offered) or "none"
            raise ValueError(f"no MCP tool {min(unmatched)!r} to ask for. Available: {available}.")
        yield


class _McpServer:
    def __init__(
        self, name: str, registry: Registry, asks: Callable[[str, "mcp.Tool"], bool]
    ) -> None:
        self._name, self._registry, self._asks = name, registry, asks
        self._listed: dict[str, mcp.Tool] = {}
        self._tools: dict[str, Tool] = {}  # Both go by the server's own names.
        self._listing, self._is_followed = asyncio.Lock(), False

    @asynccontextmanager
    async def connect(self, entry: Json) -> AsyncIterator[list[str]]:
        from mcp import Client

        self._loop = asyncio.get_running_loop()
        timeout = httpx2.Timeout(CALL_SECONDS, read=None)  # A subscription may be silent for long.
        http = partial(httpx2.AsyncClient, headers=entry.get("headers"), timeout=timeout)
        async with AsyncExitStack() as stack:
            transport = await open_transport(entry, stack, http, MESSAGE_BYTES)
            self._client = Client(
                transport, read_timeout_seconds=START_SECONDS, message_handler=self._hear
            )
            await stack.enter_async_context(self._client)
            if capability := self._client.server_capabilities.tools:
                self._is_followed = bool(capability.list_changed)
                await self._list()
            if self._is_followed:
                stack.callback(asyncio.create_task(self._listen()).cancel)
            if not self._tools:
                log.warning("MCP server %r offers no tools.", self._name)
            yield [tool.name for tool in self._tools.values()]

    async def _hear(self, message: Any) -> None:
        """Servers of 2025 announce a change unasked."""
        if getattr(message, "method", None) == "notifications/tools/list_changed":
            await self._follow()

    async def _listen(self) -> None:
        """Later ones do so on a subscription. If it fails, each call still brings the changes."""
        with suppress(Exception):
            async with self._client.listen(tools_list_changed=True) as changes:
                await self._follow()
                async for _ in changes:
                    await self._follow()

    async def _follow(self) -> None:
        try:
            if self._is_followed:
                await self._list()
        except Exception as error:
            log.warning("MCP server %r did not list its tools: %r", self._name, cause_of(error))

    async def _list(self) -> None:
        async with self._listing, asyncio.timeout(START_SECONDS):
            self.offer(
                {tool.name: tool async for page in tool_pages(self._client) for tool in page}
            )

    def offer(self, listed: dict[str, "mcp.Tool"]) -> None:
        for key in self._listed | listed:
            if listed.get(key) != self._listed.get(key):
                old = self._tools.pop(key, None)
                name = old.name if old else self._free_name(key)
                try:
                    if key in listed:
                        self._tools[key] = self._as_tool(name, listed[key])
                except ValueError as error:
                    log.warning("A tool of MCP server %r is left out: %r", self._name, str(error))
                self._registry.swap(name, old, self._tools.get(key))
        self._listed = listed

    def _free_name(self, own: str) -> str:
        numbered = (f"{self._name}_{own}_{number}" for number in itertools.count(2))
        names = map(_tool_name, itertools.chain([own, f"{self._name}_{own}"], numbered))
        return next(name for name in names if name and name not in self._registry)

    def _as_tool(self, name: str, tool: "mcp.Tool") -> Tool:
        async def call(**arguments: Any) -> Illustrated:
            pending = asyncio.run_coroutine_threadsafe(self._call(tool.name, arguments), self._loop)
            return await asyncio.wrap_future(pending)

        schema = parameters_of(tool.input_schema)
        text, asks = tool.description or "", self._asks(name, tool)
        return Tool(name, text, schema, call, timeout=CALL_SECONDS, needs_approval=asks)

    async def _call(self, name: str, arguments: Json) -> Illustrated:
        reply = await self._client.call_tool(name, arguments, CALL_SECONDS)
        await self._follow()  # The notice of what a call changed may come after the next turn.
        result = read_result(reply)
        if reply.is_error:
            raise ToolError("tool_error", result.value)
        return result


def _disconnect(connection: Any) -> None:
    # The SDK raises again for an event that was too large. Its call has failed already.
    try:
        connection.__exit__(None, None, None)
    except* httpx2.SSEError:
        pass


def _tool_name(name: str) -> str:
    """A long name keeps both its ends, and a checksum stands for the middle."""
    name = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return name if len(name) <= 64 else f"{name[:27]}_{zlib.crc32(name.encode()):08x}_{name[-27:]}"
