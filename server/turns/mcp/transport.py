"""HTTP to MCP servers: only to the operator's hosts, within a size, and out of every log."""

import logging
from collections.abc import AsyncIterator, Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from ssl import SSLContext, create_default_context

import httpx2

from toolwire.models.request.errors import RequestError
from toolwire.server.hosted.mcp import origin_of
from toolwire.server.settings import host_and_port

MOST_BYTES = 16 << 20
TOO_LARGE = f"its answer is larger than {MOST_BYTES >> 20} MiB"
# Many servers close an idle connection after 5 s. A call that meets that cannot be sent again.
_LIMITS = httpx2.Limits(max_connections=None, max_keepalive_connections=16, keepalive_expiry=4)
_LIBRARIES = ("mcp", "client", "httpx2", "httpcore2")


class HostError(RequestError):
    def __init__(self, url: httpx2.URL, verb: str) -> None:
        message = f"{verb} {origin_of(url):.300}, which is not among the --allowed-mcp-hosts"
        super().__init__(message, code="mcp_host_not_allowed")


class Hosts:
    def __init__(self, allowed: Iterable[str]) -> None:
        self._allowed = set(map(host_and_port, allowed))

    def check(self, url: httpx2.URL, verb: str = "is at") -> None:
        port = {"http": 80, "https": 443}.get(url.scheme) if url.port is None else url.port
        names = url.host.lower(), url.raw_host.decode().lower()
        if self._allowed.isdisjoint((name, each) for name in names for each in (port, None)):
            raise HostError(url, verb)


@dataclass(slots=True)
class Attempt:
    """What HTTP saw of one piece of work. The SDK's errors do not tell."""

    is_sent: bool = False
    status: int = 0
    """That of the last answer."""
    has_session: bool = False
    fault: Exception | None = None


attempt: ContextVar[Attempt | None] = ContextVar("attempt", default=None)
"""The SDK sends each message in the context of the task that asked for it."""


@cache
def load_libraries() -> SSLContext:
    """It blocks for a second. The libraries log URLs, headers and messages, so they are muted."""
    for name in "mcp", "mcp.client.sse", "httpcore2":
        import_module(name)
    for name in list(logging.root.manager.loggerDict):
        if name.partition(".")[0] in _LIBRARIES:
            logging.getLogger(name).addFilter(lambda _: attempt.get() is None)
    return create_default_context()


class GuardedTransport(httpx2.AsyncHTTPTransport):
    """Every request passes here, whoever chose its URL. It knows no proxy and tries only once."""

    def __init__(self, hosts: Hosts, on_fault: Callable[[], None]) -> None:
        super().__init__(verify=load_libraries(), limits=_LIMITS)
        self._hosts, self._on_fault = hosts, on_fault

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        noted, headers = attempt.get() or Attempt(), request.headers
        is_get, has_session = request.method == "GET", "mcp-session-id" in headers
        if is_get and has_session and "last-event-id" not in headers:
            return httpx2.Response(405)  # Nobody here waits for what a server says unasked.
        noted.is_sent, noted.status, noted.has_session = True, 0, has_session
        try:
            self._hosts.check(request.url, "redirects to")
            response = await super().handle_async_request(request)
        except (HostError, httpx2.TransportError) as error:
            raise self._failed(noted, error) from None
        try:
            self._check(request, response)
        except (HostError, ValueError, httpx2.InvalidURL) as error:
            await response.aclose()
            raise self._failed(noted, error) from None
        noted.status = response.status_code
        if response.is_error:
            self._on_fault()
        # The SDK bounds each event of a stream that stays open.
        if not (is_get and response.is_success):
            assert isinstance(response.stream, httpx2.AsyncByteStream)
            response.stream = _Bounded(response.stream, lambda error: self._failed(noted, error))
        return response

    def _check(self, request: httpx2.Request, response: httpx2.Response) -> None:
        """The SDK follows a redirect only within an origin, so credentials never leave theirs."""
        if response.has_redirect_location:
            target = request.url.join(response.headers["location"])
            self._hosts.check(target, "redirects to")
            if origin_of(target) != origin_of(request.url):
                raise ValueError(f"it redirects to {origin_of(target)}; give that URL instead")
        if response.headers.get("content-encoding", "identity") != "identity":
            raise ValueError("its answer is compressed, though it was asked not to be")

    def _failed(self, noted: Attempt, error: Exception) -> httpx2.RequestError:
        noted.fault = error
        self._on_fault()
        return httpx2.TransportError(type(error).__name__)


class _Bounded(httpx2.AsyncByteStream):
    def __init__(
        self, stream: httpx2.AsyncByteStream, failed: Callable[[Exception], Exception]
    ) -> None:
        self._stream, self._failed = stream, failed

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size = 0
        async for piece in self._stream:
            if (size := size + len(piece)) > MOST_BYTES:
                raise self._failed(ValueError(TOO_LARGE))
            yield piece

    async def aclose(self) -> None:
        await self._stream.aclose()
