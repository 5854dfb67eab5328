"""Which servers are up. A thread watches each, and checks it anew whenever it returns."""

import asyncio
import logging
import math
import threading
import time
from collections.abc import Callable, Iterator
from typing import Self

import httpx2

from toolwire.models.checkpoint.files import Checkpoint
from toolwire.models.engines.remote.child import has_ended
from toolwire.models.engines.remote.identity import Card, Identity
from toolwire.models.engines.remote.probes import ServerProbe
from toolwire.models.engines.remote.protocol import Endpoint
from toolwire.models.keyed_threads import in_background
from toolwire.models.options import ModelOptions
from toolwire.models.request.errors import LoadError, first_line
from toolwire.models.request.request import Adapter

logger = logging.getLogger(__name__)

_HEALTH_SECONDS = 2.0
_UNFIT_SECONDS = 10.0
_SILENCE_SECONDS = 15
_QUIET_SECONDS = 5.0
"""After so long without output, an engine is asked whether it still takes steps."""


class RemoteServer:
    def __init__(self, url: str) -> None:
        self.url = url
        self.endpoint: Endpoint | None = None
        """None while it is passed over."""
        self.card: Card | None = None
        self.heard = 0.0
        """When its engine last showed that it works."""
        self.is_late = self.is_frozen = False
        """Whether the engine has been silent when asked, and whether for too long."""
        self.adapters: dict[str, Adapter] = {}
        self.unfit: LoadError | None = None
        self.was_asked = False
        self._complaint = ""

    def take(self, endpoint: Endpoint) -> None:
        self.endpoint, self._complaint, self.heard = endpoint, "", time.monotonic()
        self.is_late = self.is_frozen = False
        logger.info("%s is up, and serves %s at %s", self.url, endpoint.model, endpoint.path)

    def mark_down(self, cause: str) -> None:
        self._pass_over("down", f"{self.url} is down ({cause}), and is passed over until it is up")

    def mark_unfit(self, error: LoadError) -> None:
        self._pass_over(str(error), f"{error}. It is passed over")

    def _pass_over(self, complaint: str, line: str) -> None:
        self.endpoint = None
        if complaint != self._complaint:
            self._complaint = complaint
            logger.warning(line)


class SilenceWatch:
    """Gives up a silent request whose server is down: a lost host closes no connection.

    Either alone is normal. A request may wait in a queue, and a server that stops still drains.
    """

    def __init__(self, server: RemoteServer, give_up: Callable[[], None]) -> None:
        self._server, self._give_up = server, give_up
        self.seconds = 0
        """Its user sets this back when something arrives."""

    def __enter__(self) -> Self:
        self._timer = asyncio.get_running_loop().call_later(1, self._look)
        return self

    def __exit__(self, *_: object) -> None:
        self._timer.cancel()

    def _look(self) -> None:
        self.seconds += 1
        patience = 1 if self._server.is_frozen else _SILENCE_SECONDS
        if self.seconds > patience and not self._server.endpoint:
            self._give_up()
        else:
            self.__enter__()


class ServerPool:
    def __init__(
        self, urls: list[str], client: httpx2.Client, checkpoint: Checkpoint, options: ModelOptions
    ) -> None:
        self.servers = [RemoteServer(url) for url in urls]
        self._client, self._vocabulary, self._options = client, checkpoint.vocabulary, options
        self._identity = Identity(
            checkpoint.name, options.served_model_names, options.engine_models
        )
        self._timeout = options.engine_timeout or math.inf
        self.has_lost_child = False
        self.has_had_adapters = False
        self._max_length = 0  # Until the start is over.
        self._changed, self._closed = threading.Condition(), threading.Event()

    def start(self) -> int:
        """Wait until all were asked and one is up. Returns the shortest context among those up."""
        for server in self.servers:
            in_background(self._watch, server)
        is_waiting = False
        with self._changed:
            while not self._closed.is_set():
                if unfit := next((server.unfit for server in self.servers if server.unfit), None):
                    self.close()
                    raise unfit
                if all(server.was_asked for server in self.servers):
                    if lengths := [endpoint.max_length for _, endpoint in self.in_order(0)]:
                        self._max_length = min(lengths)
                        return self._max_length
                    if not (is_waiting or self._options.engine_socket):
                        is_waiting = True
                        logger.warning("No vLLM server is up yet; waiting for one")
                self._changed.wait()
        raise LoadError("stopped before any vLLM server was up")

    def in_order(self, home: int) -> Iterator[tuple[RemoteServer, Endpoint]]:
        """Those that are up, from `home` on."""
        for server in sorted(self.servers[home:] + self.servers[:home], key=lambda s: s.is_late):
            if endpoint := server.endpoint:
                yield server, endpoint

    def silent(self) -> list[int]:
        return [rank for rank, one in enumerate(self.servers) if one.is_late or not one.endpoint]

    def close(self) -> None:
        with self._changed:
            self._closed.set()
            self._changed.notify_all()

    def _watch(self, server: RemoteServer) -> None:
        probe, child = (
            ServerProbe(server.url, self._client, self._vocabulary),
            self._options.engine_socket,
        )
        while not self._closed.is_set():
            unfit = None
            try:
                self._check(server, probe)
            except httpx2.HTTPError as error:
                if not (self._closed.is_set() or (child and not self._max_length)):
                    server.mark_down(first_line(error))
            except LoadError as error:
                unfit = error
            except Exception as error:  # Without this thread, the server would never return.
                unfit = LoadError(f"{server.url} cannot be checked: {first_line(error)}")
            is_lost = bool(child and has_ended(child))
            self.has_lost_child = is_lost and bool(self._max_length)  # Until then, the start fails.
            if is_lost:
                unfit = LoadError("`vllm serve` has ended; the log has the cause")
            with self._changed:
                if unfit and self._max_length and not self._closed.is_set():
                    server.mark_unfit(unfit)
                server.unfit, server.was_asked = unfit, True
                self._changed.notify_all()
            self._closed.wait(_UNFIT_SECONDS if unfit else min(_HEALTH_SECONDS, self._timeout / 2))

    def _check(self, server: RemoteServer, probe: ServerProbe) -> None:
        try:
            # A gateway may hide this route, so any other answer is a sign of life.
            seconds = min(
                self._client.timeout.read or math.inf, max(self._timeout, _HEALTH_SECONDS)
            )
            status = self._client.get(f"{server.url}/health", timeout=seconds).status_code
        except httpx2.ReadTimeout:
            server.is_frozen = 0 < server.heard < time.monotonic() - self._timeout
            raise
        if status >= 500:
            raise httpx2.ReadError(f"/health answers {status}")
        cards = probe.cards()
        card = self._identity.choose(server.url, cards)
        adapters = (one for one in cards if one.is_adapter and one != card)
        server.adapters = {one.name: Adapter(one.name, 0, one.root) for one in adapters}
        self.has_had_adapters |= bool(server.adapters)
        if server.endpoint and card == server.card:
            self._check_steps(server, server.endpoint, probe)
            return
        server.endpoint = None
        endpoint = probe.endpoint(card, self._options.trust_engine_tokenizer)
        with self._changed:
            if endpoint.max_length < self._max_length:
                raise LoadError(
                    f"{server.url} takes {endpoint.max_length} tokens, and the others "
                    f"{self._max_length}: raise its --max-model-len, or restart toolwire"
                )
            self._identity.keep(server.url, card)
            server.card = card
            server.take(endpoint)

    def _check_steps(self, server: RemoteServer, endpoint: Endpoint, probe: ServerProbe) -> None:
        seconds, start = min(_QUIET_SECONDS, self._timeout / 2), time.monotonic()
        if start - server.heard < seconds:
            server.is_late = False
        elif probe.takes_steps(endpoint, seconds, min(self._timeout, 3600)):
            server.is_late, server.heard = False, time.monotonic()
        elif server.heard < start:
            server.is_late = True
            if time.monotonic() - server.heard > self._timeout:
                server.is_frozen = True
                server.mark_down(f"its engine is silent for {self._timeout:g} s, --engine-timeout")
