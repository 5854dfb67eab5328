"""What is known of one request and its reply. It ends as one log line and a few samples."""

import asyncio
import logging
import re
import time
import uuid
from collections.abc import Awaitable, Callable
from urllib.parse import quote

from starlette.datastructures import Headers
from starlette.types import Message, Scope, Send

from toolwire.models.output.events import Finish, total_usage
from toolwire.models.request.errors import RequestError
from toolwire.server.runtime import metrics

logger = logging.getLogger("toolwire.requests")

_USABLE_ID = re.compile(r"[!-~]{1,200}")


class Exchange:
    def __init__(self, scope: Scope, route: str, headers: Headers, send: Send) -> None:
        given = headers.get("x-request-id", "")
        self.id = given if _USABLE_ID.fullmatch(given) else f"req_{uuid.uuid4().hex}"
        self.send_chunk = send
        """For the middle of a stream, which has no need of the layers in between."""
        self.status: int | None = None
        self.complete = False
        self.error: RequestError | None = None
        self.interrupted = False
        self.last_words: Callable[[RequestError], bytes] | None = None
        """Makes the event that ends this stream with an error."""
        self.finishes: list[Finish] = []
        self.body_size = 0
        self.body_text: str | None = None
        self._method, self._route, self._client = scope["method"], route, scope.get("client")
        self._dialect = metrics.dialect_of(route)
        self._task = asyncio.current_task()
        self._start = time.perf_counter()
        self._first_output: float | None = None

    def send(self, message: Message) -> Awaitable[None]:
        if message["type"] == "http.response.start":
            self.status = message["status"]
            # Anthropic's clients read the second name.
            ids = [(name, self.id.encode()) for name in (b"x-request-id", b"request-id")]
            message["headers"] = [*message.get("headers", ()), *ids]
        elif not message.get("more_body"):
            self.complete = True
        return self.send_chunk(message)

    def note_first_output(self) -> None:
        self._first_output = time.perf_counter() - self._start
        metrics.FIRST_OUTPUT_SECONDS.labels(self._dialect).observe(self._first_output)

    def interrupt(self, error: RequestError) -> None:
        """End the request with this error, whatever it is doing."""
        if self._task and not (self.interrupted or self.complete):
            self.interrupted, self.error = True, error
            self._task.cancel()

    def report(self) -> None:
        seconds, outcome = time.perf_counter() - self._start, self._outcome()
        metrics.REQUESTS.labels(self._dialect, outcome).inc()
        metrics.REQUEST_SECONDS.labels(self._dialect, outcome).observe(seconds)
        level = logging.ERROR if outcome == "server_error" else logging.INFO
        if logger.isEnabledFor(level):
            logger.log(level, "request", extra={"fields": self._fields(outcome, seconds)})

    def _outcome(self) -> str:
        error = self.error
        if not (error or self.complete):
            return "disconnected"
        status = error.status if error else self.status or 500
        if error and status == 503 and error.code != "engine_error" and not self.interrupted:
            return "overloaded"
        return "ok" if status < 400 else "client_error" if status < 500 else "server_error"

    def _fields(self, outcome: str, seconds: float) -> dict[str, object]:
        error, first = self.error, self._first_output
        fields: dict[str, object] = {
            "request_id": self.id,
            "client": self._client and self._client[0],
            "method": self._method,
            "path": quote(self._route[:200], errors="replace"),
            "status": self.status,
            "outcome": outcome,
            "error": error and error.code,
            # What is wrong with a request may quote it. What is wrong with the server does not.
            "cause": error.message if error and outcome == "server_error" else None,
            "seconds": round(seconds, 3),
            "first_output_seconds": first and round(first, 3),
        }
        if self.finishes:
            usage = total_usage(self.finishes)
            fields["finish"] = self.finishes[0].reason
            for name in "prompt_tokens", "cached_tokens", "completion_tokens":
                fields[name] = getattr(usage, name)
        fields["body"] = self.body_text
        return {name: value for name, value in fields.items() if value is not None}


def exchange_of(scope: Scope) -> Exchange:
    exchange: Exchange = scope["state"]["exchange"]
    return exchange
