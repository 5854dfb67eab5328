"""The open requests, and whether there is room for another."""

from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import Gauge

from toolwire.models.peers import Peers, Tally
from toolwire.models.request.errors import RequestError, UnavailableError
from toolwire.server.exchange import Exchange
from toolwire.server.settings import Limits

OPEN_REQUESTS = Gauge(
    "toolwire_open_requests", "Requests that run or wait.", multiprocess_mode="livesum"
)
_REQUESTS, _BODY_BYTES = range(2)


class OpenRequests:
    def __init__(self, limits: Limits, peers: Peers) -> None:
        self._limits = limits
        self._open: set[Exchange] = set()
        self._in_all = Tally(peers, "admitted", 2)
        self.closed = False

    def __len__(self) -> int:
        return len(self._open)

    def __iter__(self) -> Iterator[Exchange]:
        return iter(self._open)

    @property
    def in_all(self) -> int:
        return self._in_all.totals()[_REQUESTS]

    def check_open(self) -> None:
        if self.closed:
            raise shutting_down()

    @contextmanager
    def holding(self, exchange: Exchange) -> Iterator[None]:
        self.check_open()
        if self._in_all.totals()[_REQUESTS] >= self._limits.max_open_requests:
            raise _overloaded("too many requests are open (--max-open-requests)")
        self._open.add(exchange)
        self._in_all.add(_REQUESTS, 1)
        OPEN_REQUESTS.inc()
        try:
            yield
        finally:
            self._open.remove(exchange)
            self._in_all.add(_REQUESTS, -1)
            self._in_all.add(_BODY_BYTES, -exchange.body_size)
            OPEN_REQUESTS.dec()

    def add_body(self, exchange: Exchange, size: int) -> None:
        """A request keeps its body, in one form or another, until it ends."""
        exchange.body_size += size
        self._in_all.add(_BODY_BYTES, size)
        held = self._in_all.totals()[_BODY_BYTES]
        if held > max(exchange.body_size, self._limits.max_open_body_mb << 20):
            raise _overloaded("the open requests are too large (--max-open-body-mb)")

    def interrupt_all(self, error: RequestError) -> None:
        for exchange in self._open:
            exchange.interrupt(error)


def shutting_down() -> RequestError:
    return UnavailableError("the server is shutting down", code="shutting_down")


def _overloaded(cause: str) -> RequestError:
    # Not 429: Codex does not retry that, and a load balancer tries another server only on 503.
    return UnavailableError(f"the server is busy: {cause}; try again", code="overloaded")
