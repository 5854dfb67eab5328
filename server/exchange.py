"""What is known of one HTTP request and its reply."""

import asyncio
import re
import uuid
from collections.abc import Awaitable, Callable

from starlette.datastructures import Headers
from starlette.types import Message, Scope, Send

from toolwire.models.request.errors import RequestError
from toolwire.models.request.trace import Trace

_TRACING = ("traceparent", "tracestate")
_USABLE_ID = re.compile(r"[!-~]{1,200}")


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
        self.key = ""
        """What stands for the request's API key. Caches and stores are scoped by it."""
        self.send_chunk = send
        """For the middle of a stream, which has no need of the layers in between."""
        self.status: int | None = None
        self.complete = self.interrupted = False
        self.error: RequestError | None = None
        self.last_words: Callable[[RequestError], bytes] | None = None
        """Makes the event that ends this stream with an error."""
        self.body_size = 0
        self.body_text: str | None = None
        self._task, self._reports = asyncio.current_task(), [report]

    def send(self, message: Message) -> Awaitable[None]:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            # Anthropic's clients read the second name.
            ids = [(name, self.id.encode()) for name in (b"x-request-id", b"request-id")]
            message["headers"] = [*message.get("headers", ()), *ids]
        elif not message.get("more_body"):
            self.complete = True
            self.end()  # A client that has its reply finds it in the metrics.
        return self.send_chunk(message)

    def interrupt(self, error: RequestError) -> None:
        """End the request with this error, whatever it is doing."""
        if self._task and not (self.interrupted or self.complete):
            self.interrupted, self.error = True, error
            self._task.cancel()

    def end(self) -> None:
        if self._reports:
            self._reports.pop()(self)


def exchange_of(scope: Scope) -> Exchange:
    exchange: Exchange = scope["state"]["exchange"]
    return exchange
