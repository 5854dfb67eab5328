"""What is known of one HTTP request and its reply."""

import asyncio
import re
import uuid
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial

from starlette.datastructures import Headers
from starlette.types import Message, Scope, Send

from toolwire.models.request.errors import RequestError
from toolwire.models.request.trace import Trace

_TRACING = ("traceparent", "tracestate")
_USABLE_ID = re.compile(r"[!-~]{1,200}")


@dataclass(frozen=True)
class Holder:
    """Of one bare key, of a name's keys, or of none."""

    scope: str = ""
    """Caches and stores go by it: a digest of the name or of the bare key."""
    name: str = ""
    digests: tuple[str, ...] = field(default=(), repr=False)
    admin: bool = False
    models: tuple[str, ...] | None = None
    weight: float = 1
    max_open_requests: int | None = None
    tokens_per_minute: int | None = None


_NOBODY = Holder()


class Exchange:
    def __init__(
        self,
        scope: Scope,
        route: str,
        headers: Headers,
        send: Send,
        report: Callable[["Exchange"], None],
    ) -> None:
        given = headers.get("x-request-id", "")
        self.id = given if _USABLE_ID.fullmatch(given) else f"req_{uuid.uuid4().hex}"
        self.method, self.route, self.client = scope["method"], route, scope.get("client")
        self.trace = Trace(propagated={name: headers[name] for name in _TRACING if name in headers})
        self.holder = _NOBODY
        self.model = ""
        """The served name, once one has been found."""
        self.send_chunk = send
        """For the middle of a stream, which has no need of the layers in between."""
        self.status: int | None = None
        self.complete = self.interrupted = False
        self.outlives_reply = False
        """Its work goes on after the reply, so it ends only when its route returns."""
        self.error: RequestError | None = None
        self.last_words: Callable[[RequestError], bytes] | None = None
        """Makes the event that ends this stream with an error."""
        self.body_size = 0
        self.body_text: str | None = None
        self._task = asyncio.current_task()
        self._endings: list[Callable[[], None]] = [partial(report, self)]

    @property
    def key(self) -> str:
        """What stands for the request's API key."""
        return self.holder.scope

    def send(self, message: Message) -> Awaitable[None]:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            # Anthropic's clients read the second name.
            ids = [(name, self.id.encode()) for name in (b"x-request-id", b"request-id")]
            message["headers"] = [*message.get("headers", ()), *ids]
        elif not (message.get("more_body") or self.outlives_reply):
            self.complete = True
            self.end()  # A client that has its reply finds it in the metrics.
        return self.send_chunk(message)

    def interrupt(self, error: RequestError) -> None:
        """End the request with this error, whatever it is doing."""
        if self._task and not (self.interrupted or self.complete):
            self.interrupted, self.error = True, error
            self._task.cancel()

    def at_end(self, ending: Callable[[], None]) -> None:
        self._endings.append(ending)

    def end(self) -> None:
        while self._endings:
            self._endings.pop()()


def exchange_of(scope: Scope) -> Exchange:
    exchange: Exchange = scope["state"]["exchange"]
    return exchange
