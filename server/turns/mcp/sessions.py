"""Sessions with MCP servers. One serves later requests too, but only with the same credentials."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from contextvars import Context
from importlib.metadata import version
from typing import TYPE_CHECKING, TypeVar

import httpx2

from toolwire.agent.tools.mcp_client import cause_of, open_transport
from toolwire.models.request.request import Scope
from toolwire.server.hosted.mcp import Address, Result
from toolwire.server.settings import Settings
from toolwire.server.turns.mcp.transport import (
    MOST_BYTES,
    Attempt,
    GuardedTransport,
    HostError,
    Hosts,
    attempt,
    load_libraries,
)

if TYPE_CHECKING:
    import mcp

T = TypeVar("T")
START_SECONDS = 30
_IDLE_SECONDS, _CLOSING_SECONDS = 600, 2
_IDLE_PER_KEY, _AT_ONCE_PER_KEY = 64, 256
_INTERNAL_ERROR = -32603


class Failure(Exception):
    """The server gave no result. What it says may quote credentials."""

    def __init__(self, error: BaseException, noted: Attempt) -> None:
        self.refusal = noted.fault if isinstance(noted.fault, HostError) else None
        cause, code = cause_of(noted.fault or error), getattr(error, "code", _INTERNAL_ERROR)
        if isinstance(noted.fault, httpx2.TransportError):
            cause = f"the connection failed: {cause}"
        self.result = Result(f"it {cause}" if self.refusal else cause, (), "protocol", code)
        if noted.status >= 300 and not noted.fault:
            status = f"HTTP {noted.status} {httpx2.codes.get_reason_phrase(noted.status)}".strip()
            said = f": {cause}" if code != _INTERNAL_ERROR and cause not in status else ""
            self.result = Result(f"it answered {status}{said}", (), "http", noted.status)


class Sessions:
    def __init__(self, settings: Settings) -> None:
        self.hosts, self._seconds = Hosts(settings.allowed_mcp_hosts), settings.tool_timeout
        self._open: dict[str, dict[tuple[str, Address], _Session]] = defaultdict(dict)
        """For each key, the least recently used first."""
        self._turns: dict[str, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(_AT_ONCE_PER_KEY)
        )
        self._tasks: dict[asyncio.Task[None], _Session] = {}

    async def use(
        self,
        scope: Scope,
        address: Address,
        work: Callable[["mcp.Client"], Awaitable[T]],
        is_repeatable: bool = False,
    ) -> T:
        """Raises Failure. Work is done again only if an old session has surely not taken it."""
        async with self._turns[scope.key]:
            while True:
                session, noted = self._session(scope, address), Attempt()
                is_old = session.is_ready
                try:
                    return await session.use(work, noted)
                except Failure:
                    is_forgotten = noted.has_session and noted.status in (400, 404)
                    is_forgotten |= session.is_sse and noted.status == 404
                    if not (is_old and (is_repeatable or is_forgotten or not noted.is_sent)):
                        raise
                    session.retire()

    async def close(self) -> None:
        for session in self._tasks.values():
            session.close()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _session(self, scope: Scope, address: Address) -> "_Session":
        own, name = self._open[scope.key], (scope.salt, address)
        session = own.pop(name, None)
        if not session or session.is_retired:
            idle = [other for other, each in own.items() if not each.users]
            for other in idle[: max(len(idle) + 1 - _IDLE_PER_KEY, 0)]:
                own.pop(other).close()
            session = new = _Session(address, self.hosts, self._seconds)

            def forget(task: asyncio.Task[None]) -> None:
                del self._tasks[task]
                if own.get(name) is new:
                    del own[name]

            self._tasks[new.task] = new
            new.task.add_done_callback(forget)
        own[name] = session
        return session


class _Session:
    """The SDK's connection must be opened and closed by one task, which outlives any request."""

    def __init__(self, address: Address, hosts: Hosts, seconds: float) -> None:
        self._address, self._hosts, self._seconds = address, hosts, seconds
        self.users, self.is_sse = 0, False
        self.is_retired = self._is_closed = False
        self._client: mcp.Client | None = None
        self._failure = Failure(ConnectionError("the connection was closed"), Attempt())
        self._settled = asyncio.Event()
        self.task = asyncio.create_task(self._hold(), context=Context())
        self.task.add_done_callback(lambda _: self._settled.set())
        self._timer = self.task.get_loop().call_later(START_SECONDS, self.close)

    @property
    def is_ready(self) -> bool:
        return self._client is not None

    async def use(self, work: Callable[["mcp.Client"], Awaitable[T]], noted: Attempt) -> T:
        self.users, token = self.users + 1, attempt.set(noted)
        try:
            await self._settled.wait()
            if not self._client:
                raise self._failure
            self._timer.cancel()
            try:
                return await work(self._client)
            except Exception as error:
                raise Failure(error, noted) from None
        except asyncio.CancelledError:
            self.is_retired |= self.is_sse  # Its one stream may have died in silence.
            raise
        finally:
            attempt.reset(token)
            self.users -= 1
            if not self.users:
                self._rest()

    def retire(self) -> None:
        """It takes no more work, and closes once it has none."""
        self.is_retired = True
        if not self.users:
            self.close()

    def close(self) -> None:
        if not self._is_closed:
            self.is_retired = self._is_closed = True
            self._timer.cancel()
            self.task.cancel()
            # The first cancellation only makes it say goodbye.
            self.task.get_loop().call_later(_CLOSING_SECONDS, self.task.cancel)

    def _rest(self) -> None:
        self._timer.cancel()
        if self.is_retired or not self.is_ready:
            self.close()
        else:
            self._timer = self.task.get_loop().call_later(_IDLE_SECONDS, self.close)

    async def _hold(self) -> None:
        await asyncio.to_thread(load_libraries)
        for self.is_sse in False, True:
            attempt.set(noted := Attempt())
            try:
                await self._connect()
            except Exception as error:
                if not (self.is_sse and noted.status >= 400):  # Then the first answer tells more.
                    self._failure = Failure(error, noted)
            except asyncio.CancelledError:
                if noted.fault:
                    self._failure = Failure(noted.fault, noted)
            # By these, the specification knows a server that has only the transport of 2024.
            if self.is_ready or self._is_closed or noted.status not in (400, 404, 405):
                break
        self.is_retired = True

    async def _connect(self) -> None:
        from mcp import Client
        from mcp.types import Implementation

        entry = {"type": "sse" if self.is_sse else "http", "url": str(self._address.url)}
        async with AsyncExitStack() as stack:
            transport = await open_transport(entry, stack, self._http, MOST_BYTES)
            self._client = await stack.enter_async_context(
                Client(
                    transport,
                    client_info=Implementation(name="toolwire", version=version("toolwire")),
                    mode="legacy" if self.is_sse else "auto",
                    validate_tool_results=False,  # The call has run, whatever its schema says.
                    cache=None,
                )
            )
            self._settled.set()
            await asyncio.Future()

    def _http(self) -> httpx2.AsyncClient:
        # Compressed, an answer could pass its bound in one piece.
        own = {"accept-encoding": "identity", "user-agent": "toolwire"}
        return httpx2.AsyncClient(
            transport=GuardedTransport(self._hosts, self._note_fault),
            headers=own | dict(self._address.headers),
            timeout=httpx2.Timeout(START_SECONDS, read=None if self.is_sse else 2 * self._seconds),
            trust_env=False,
        )

    def _note_fault(self) -> None:
        """Over SSE, the SDK sends nothing after a fault, and leaves its callers waiting."""
        if self.is_sse:
            self.close()
