"""The open requests, and whether there is room for another."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import Gauge

from toolwire.models.peers import Peers, Tally
from toolwire.models.request.errors import RequestError, UnavailableError
from toolwire.server.exchange import Exchange
from toolwire.server.guards.keys import Keys
from toolwire.server.guards.quotas import Quotas
from toolwire.server.settings import Settings

OPEN_REQUESTS = Gauge(
    "toolwire_open_requests", "Requests that run or wait.", multiprocess_mode="livesum"
)
_REQUESTS, _BODY_BYTES = range(2)


class OpenRequests:
    """A full server still admits a key that holds less than an equal share of the limit."""

    def __init__(self, settings: Settings, keys: Keys, peers: Peers) -> None:
        self._limits = settings.max_open_requests, settings.max_open_body_mb << 20
        self._keys, self._quotas = keys, Quotas(keys, peers)
        self._open: dict[Exchange, int] = {}
        """Where the counts of each one's key begin."""
        self._held = Tally(peers, "admitted", 2 + 2 * keys.place_count)
        self._bodies = threading.Lock()
        self.closed = False

    def __len__(self) -> int:
        return len(self._open)

    def __iter__(self) -> Iterator[Exchange]:
        return iter(self._open)

    @property
    def in_all(self) -> int:
        return self._held.total(_REQUESTS)

    def check_open(self) -> None:
        if self.closed:
            raise shutting_down()

    @contextmanager
    def holding(self, exchange: Exchange) -> Iterator[None]:
        self.check_open()
        place = self._keys.ring.places[exchange.key]
        own = 2 + 2 * place
        if self._lacks_room(own, _REQUESTS, 1):
            raise _overloaded("too many requests are open (--max-open-requests)")
        self._quotas.admit(exchange, place)
        self._open[exchange] = own
        self._add(own, _REQUESTS, 1)
        OPEN_REQUESTS.inc()
        try:
            yield
        finally:
            with self._bodies:
                del self._open[exchange]
                self._add(own, _BODY_BYTES, -exchange.body_size)
            self._add(own, _REQUESTS, -1)
            OPEN_REQUESTS.dec()

    def add_body(self, exchange: Exchange, size: int) -> None:
        """A request keeps its body and the images that it fetches, from any thread, to its end."""
        with self._bodies:
            if (own := self._open.get(exchange)) is None:
                return
            is_alone = self._held.total(_BODY_BYTES) == exchange.body_size
            if not is_alone and self._lacks_room(own, _BODY_BYTES, size):
                raise _overloaded("the open requests are too large (--max-open-body-mb)")
            exchange.body_size += size
            self._add(own, _BODY_BYTES, size)

    def interrupt_all(self, error: RequestError) -> None:
        for exchange in self._open:
            exchange.interrupt(error)

    def _add(self, own: int, kind: int, amount: int) -> None:
        self._held.add(kind, amount)
        self._held.add(own + kind, amount)

    def _lacks_room(self, own: int, kind: int, amount: int) -> bool:
        limit, total = self._limits[kind], self._held.total
        share = math.ceil(limit / len(self._keys.ring.by_scope))
        return total(kind) + amount > limit and total(own + kind) + amount > share


def shutting_down() -> RequestError:
    return UnavailableError("the server is shutting down", code="shutting_down")


def _overloaded(cause: str) -> RequestError:
    # Not 429: Codex does not retry that, and a load balancer tries another server only on 503.
    return UnavailableError(f"the server is busy: {cause}; try again", code="overloaded")
