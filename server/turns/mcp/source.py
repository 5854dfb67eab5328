"""List the tools of a request's MCP servers, offer them to the model, and run its calls."""

import asyncio
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import unquote

from toolwire.agent.tools.calls import shorten
from toolwire.agent.tools.mcp_client import parameters_of, tool_pages
from toolwire.models.request.conversation import BROKEN, Json, Message, OfferedTool, ToolGroup
from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import Request, Scope, ToolChoice
from toolwire.server.hosted.mcp import (
    MCP,
    UNLISTED,
    Address,
    ListedTool,
    McpListing,
    McpServer,
    McpServers,
    McpTool,
    Result,
    any_tool_of,
    model_name,
    not_approved,
)
from toolwire.server.hosted.tools import HostedCall, Outcome, ServerTool
from toolwire.server.turns.loop import Offer
from toolwire.server.turns.mcp.once import Once
from toolwire.server.turns.mcp.results import Results
from toolwire.server.turns.mcp.sessions import START_SECONDS, Failure, Sessions
from toolwire.server.turns.mcp.transport import MOST_BYTES, TOO_LARGE, HostError
from toolwire.server.turns.turn import Turn

if TYPE_CHECKING:
    import mcp

_MOST_PAGES, _MOST_CAUSE, _SHORTEST_SECRET = 1000, 1000, 8


class McpSource:
    def __init__(self, wanted: McpServers, turn: Turn) -> None:
        self._wanted, self._turn = wanted, turn
        self._sessions: Sessions = turn.http.app.state.mcp_sessions
        self._tools: dict[str, ServerTool] = {}

    async def offer(self, request: Request) -> Offer:
        servers, conversation = self._wanted.servers, request.conversation
        self._results = Results(self._turn, request.scope)
        for server in servers:
            try:
                self._sessions.hosts.check(server.address.url)
            except HostError as error:
                raise _refused(server, error) from None
        listings = await asyncio.gather(*(self._listing(each, request.scope) for each in servers))
        tools, messages = {tool.name: tool for tool in conversation.tools}, conversation.messages
        for listing in listings:
            if listing.error:
                self._report(listing, request.tool_choice)
                messages = _told(messages, listing)
            for tool in self._offered(listing, request.scope):
                if tools.setdefault(tool.name, tool) is not tool:
                    message = f"two different tools are called {tool.name!r:.300}"
                    raise RequestError(message, listing.server.param)
        if len(tools) > (most := self._turn.service.settings.max_tools):
            message = f"with those of its MCP servers, the request has more than {most} tools"
            raise RequestError(f"{message} (--max-tools)", "tools", "limit_exceeded")
        departures = [each for each in conversation.departures if each != UNLISTED]
        whole = replace(
            conversation, messages=messages, tools=list(tools.values()), departures=departures
        )
        choice = self._choice(request.tool_choice, tools)
        request = replace(request, conversation=whole, tool_choice=choice)
        fresh = [listing for listing in listings if listing.server.listing is None]
        once = Once(self._turn, self._wanted, self._tools, conversation.messages)
        return Offer(request, list(self._tools.values()), fresh, list(self._due()), once.guarded)

    async def _listing(self, server: McpServer, scope: Scope) -> McpListing:
        if server.listing is not None:
            return McpListing(server, server.listing)
        seconds = min(START_SECONDS, self._turn.service.settings.tool_timeout)
        try:
            async with asyncio.timeout(seconds):
                tools = await self._sessions.use(scope, server.address, _list, is_repeatable=True)
        except TimeoutError:
            return McpListing(server, (), f"it did not answer within {seconds} seconds")
        except Failure as failure:
            if failure.refusal:
                raise _refused(server, failure.refusal) from None
            cause = _without_secrets(failure.result.text, server.address)
            return McpListing(server, (), shorten(cause, _MOST_CAUSE))
        return McpListing(server, tools)

    def _report(self, listing: McpListing, choice: ToolChoice) -> None:
        server = listing.server
        message = f"the MCP server {server.label!r:.100} did not list its tools: {listing.error}"
        needed = [*(choice.names or ()), *(each.call.name for each in self._wanted.verdicts)]
        is_needed = any(name.startswith(f"{server.label}__") for name in needed)
        if is_needed or choice.mode == "required" or not self._wanted.reports_failures:
            raise RequestError(message, server.param, "mcp_listing_failed")
        self._turn.trace.depart("left_out", MCP, message)

    def _offered(self, listing: McpListing, scope: Scope) -> Iterator[OfferedTool]:
        server, listed = listing.server, {tool.name: tool for tool in listing.tools}
        group = ToolGroup(server.label, server.description or "")
        for own in listed.values():
            if (rule := server.rule(own)).is_allowed:
                name, about = model_name(server.label, own.name), McpTool(server.label, own.name)
                run = partial(self._call, server.address, own.name, scope)
                self._tools[name] = ServerTool(name, MCP, run, about, rule.needs_approval)
                schema = parameters_of(own.input_schema)
                yield OfferedTool(
                    name, own.description, schema, is_deferred=rule.is_deferred, group=group
                )
        is_whole = server.listing is None and not listing.error
        if is_whole and (unknown := set(server.named).difference(listed)):
            reason = f"the MCP server {server.label!r:.100} has no tool {min(unknown)!r:.100}"
            self._turn.trace.depart("ignored", "mcp_tool_name", reason)

    def _choice(self, choice: ToolChoice, known: dict[str, OfferedTool]) -> ToolChoice:
        """A name may stand for a whole server, or lack the server's."""
        if choice.names is None:
            return choice
        meant: dict[str, list[str]] = {}
        for tool in self._tools.values():
            for name in any_tool_of(tool.about.label), tool.about.name:
                meant.setdefault(name, []).append(tool.name)
        found = ([name] if name in known else meant.get(name, [name]) for name in choice.names)
        return replace(choice, names=[name for names in found for name in names])

    def _due(self) -> Iterator[HostedCall]:
        for call, is_approved, request_id in self._wanted.verdicts:
            if is_approved:
                if not (tool := self._tools.get(call.name)):
                    raise not_approved(f"the request does not offer the tool {call.name!r:.300}")
                about = tool.about._replace(approval_id=request_id)
                arguments = json.dumps(call.arguments, ensure_ascii=False)
                tool = replace(tool, about=about, needs_approval=False)
                yield HostedCall(tool, call.id or "", arguments)

    async def _call(self, address: Address, name: str, scope: Scope, arguments: Json) -> Outcome:
        with self._results:
            result = await self._result(address, name, scope, arguments)
            text = _without_secrets(result.text, address) if result.fault else result.text
            result = result._replace(text=await self._results.fitted(text, name))
        return Outcome(result.parts(), result.fault, result)

    async def _result(self, address: Address, name: str, scope: Scope, arguments: Json) -> Result:
        if BROKEN in arguments:
            return Result("the arguments cannot be read as a JSON object", (), "tool")
        try:
            # In the SDK this would fail the session, and with it other calls.
            json.dumps(arguments, ensure_ascii=False, allow_nan=False).encode()
            reply = await self._sessions.use(scope, address, lambda c: c.call_tool(name, arguments))
        except ValueError:
            return Result("the arguments hold a number or character that JSON lacks", (), "tool")
        except Failure as failure:
            return failure.result._replace(text=f"the MCP server failed: {failure.result.text}")
        return await self._results.read(reply)


async def _list(client: "mcp.Client") -> list[ListedTool]:
    tools, size, pages = list[ListedTool](), 0, 0
    if not client.server_capabilities.tools:
        return tools
    async for page in tool_pages(client):
        size, pages = size + sum(len(tool.model_dump_json()) for tool in page), pages + 1
        if size > MOST_BYTES or pages > _MOST_PAGES:
            raise ValueError(TOO_LARGE if size > MOST_BYTES else "its list does not end")
        for tool in page:
            hints = tool.annotations
            given = hints.model_dump(by_alias=True, exclude_none=True) if hints else None
            tools.append(ListedTool(tool.name, tool.input_schema, tool.description, given))
    return tools


def _refused(server: McpServer, error: HostError) -> RequestError:
    message = f"the MCP server {server.label!r:.100} {error.message}"
    return RequestError(message, server.param, error.code)


def _told(messages: Sequence[Message], listing: McpListing) -> list[Message]:
    """A model that just lacks the tools makes up what they would have said."""
    note = f"The tools of {listing.server.label} cannot be used now: {listing.error}"
    if messages and messages[0].role == "system":
        return [Message("system", f"{messages[0].content}\n\n{note}"), *messages[1:]]
    return [Message("system", note), *messages]


def _without_secrets(text: str, address: Address) -> str:
    """Servers quote a wrong key in their errors, and libraries the URL."""
    url = address.url
    values = [url.userinfo.decode(), url.raw_path.decode(), *dict(address.headers).values()]
    words = [word for value in values for word in (value, *re.split(r"[\s/?&=;,:]+", value))]
    for secret in sorted({*words, *map(unquote, words)}, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "[hidden]")
    return text
