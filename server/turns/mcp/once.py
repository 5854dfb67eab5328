"""Let no call run twice, and none that needs approval run without it.

A held call leaves a ticket in the store, named by a digest of all that was approved. So a forged
approval finds none, and of the requests that bring a true one, only one gets it.
"""

import json
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing, suppress
from functools import cached_property

from toolwire.models.chat import Run
from toolwire.models.output.events import Batch
from toolwire.models.request.conversation import Message, PastCall
from toolwire.models.request.errors import RequestError, UnavailableError
from toolwire.server.errors import Refusal, status_of
from toolwire.server.hosted.mcp import MCP, McpServers, not_approved
from toolwire.server.hosted.tools import HostedCall, ServerTool
from toolwire.server.turns.turn import Turn

_KEPT, _RETRY_SECONDS = b"1", 3600


class _FinalError(Refusal):
    """The official SDKs would send the request again."""

    def __init__(self, error: RequestError) -> None:
        message = f"{error.message} (after an MCP tool had been called)"
        super().__init__(status_of(error), message, error.param, error.code)
        self.headers = {"x-should-retry": "false"}


class Once:
    def __init__(
        self,
        turn: Turn,
        wanted: McpServers,
        tools: Mapping[str, ServerTool],
        messages: Sequence[Message],
    ) -> None:
        self._verdicts, self._tools, self._messages = wanted.verdicts, tools, messages
        self._urls = {server.label: str(server.address.url) for server in wanted.servers}
        self._store, self._key = turn.service.responses, turn.exchange.key
        self._tries = turn.http.headers.get("x-stainless-retry-count")
        """How often an official SDK has sent the request before."""
        self._is_retry = self._tries not in (None, "0")

    async def guarded(self, run: Run) -> Run:
        if self._is_retry or self._verdicts:
            await self._store.run(self._admit)
        return Run(run.starts, self._watched(run.batches))

    def _admit(self) -> None:
        tickets, key, claimed = self._store.tickets, self._key, list[str]()
        if self._is_retry and tickets.peek(key, self._unfinished) is not None:
            message = "an earlier try of this request has called an MCP tool, so it is not repeated"
            raise RequestError(message, code="mcp_call_already_made")
        for call, is_approved, _ in self._verdicts:
            if call.name not in self._tools:  # A denial needs no tool.
                continue
            if tickets.claim(key, name := self._ticket(call)) is not None:
                claimed.append(name)
            elif is_approved:
                for name in claimed:
                    tickets.put(key, name, _KEPT)
                raise not_approved(
                    f"this call of {call.name!r:.300} was never held here for this key and server, "
                    "has been answered before, or has expired"
                )

    async def _watched(self, batches: AsyncGenerator[Batch]) -> AsyncGenerator[Batch]:
        """The loop runs a call only after its notice has passed here."""
        has_called = False
        try:
            async with aclosing(batches):
                async for batch in batches:
                    for event in batch[1]:
                        if type(event) is HostedCall and event.topic == MCP:
                            if event.tool.needs_approval or not has_called:
                                await self._note(event)
                            has_called |= not event.tool.needs_approval
                    yield batch
        except RequestError as error:
            raise _FinalError(error) if has_called else error from None
        if has_called and self._tries:  # Another request may well have the same messages.
            with suppress(UnavailableError):
                await self._store.run(
                    lambda: self._store.tickets.claim(self._key, self._unfinished)
                )

    async def _note(self, call: HostedCall) -> None:
        def put() -> None:
            if call.tool.needs_approval:
                held = PastCall.read(call.tool.name, call.arguments, call.id)
                self._store.tickets.put(self._key, self._ticket(held), _KEPT)
            elif self._tries:
                self._store.tickets.put(self._key, self._unfinished, _KEPT, _RETRY_SECONDS)

        await self._store.run(put)

    def _ticket(self, call: PastCall) -> str:
        label, name, _ = self._tools[call.name].about
        return json.dumps([call.id, label, name, self._urls[label], call.arguments], sort_keys=True)

    @cached_property
    def _unfinished(self) -> str:
        """Names the ticket of a request that has begun a call, and not yet its reply's end."""
        return repr([self._urls, self._messages])
