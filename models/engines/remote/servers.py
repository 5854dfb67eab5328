"""Which servers are up. A thread watches each, and checks it anew whenever it returns."""

import logging
import threading
from collections.abc import Iterator, Sequence

import httpx

from toolwire.models.engines.remote.probes import ServerProbe
from toolwire.models.engines.remote.protocol import Endpoint
from toolwire.models.request.errors import LoadError, first_line
from toolwire.models.request.request import Adapter
from toolwire.models.vocabulary import Vocabulary

logger = logging.getLogger(__name__)

_HEALTH_SECONDS = 2.0
_UNFIT_SECONDS = 10.0


class RemoteServer:
    def __init__(self, url: str) -> None:
        self.url = url
        self.endpoint: Endpoint | None = None
        """None while it is passed over."""
        self.adapters: dict[str, Adapter] = {}
        self.unfit: LoadError | None = None
        self.was_asked = False
        self._complaint = ""

    def take(self, endpoint: Endpoint) -> None:
        self.endpoint, self._complaint = endpoint, ""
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


class ServerPool:
    def __init__(
        self, urls: list[str], client: httpx.Client, vocabulary: Vocabulary, names: Sequence[str]
    ) -> None:
        self.servers = [RemoteServer(url) for url in urls]
        self._client, self._vocabulary, self._names = client, vocabulary, names
        self.has_had_adapters = False
        self._max_length = 0  # Until the start is over.
        self._changed, self._closed = threading.Condition(), threading.Event()

    def start(self) -> int:
        """Wait until all were asked and one is up. Returns the shortest context among those up."""
        for server in self.servers:
            threading.Thread(target=self._watch, args=(server,), name="watch", daemon=True).start()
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
                    if not is_waiting:
                        is_waiting = True
                        logger.warning("No vLLM server is up yet; waiting for one")
                self._changed.wait()
        raise LoadError("stopped before any vLLM server was up")

    def in_order(self, home: int) -> Iterator[tuple[RemoteServer, Endpoint]]:
        """Those that are up, from `home` on, so that a conversation's substitute stays the same."""
        for server in self.servers[home:] + self.servers[:home]:
            if endpoint := server.endpoint:
                yield server, endpoint

    def close(self) -> None:
        with self._changed:
            self._closed.set()
            self._changed.notify_all()

    def _watch(self, server: RemoteServer) -> None:
        while not self._closed.is_set():
            unfit = None
            try:
                self._check(server)
            except httpx.HTTPError as error:
                if not self._closed.is_set():
                    server.mark_down(first_line(error))
            except LoadError as error:
                unfit = error
            except Exception as error:  # Without this thread, the server would never return.
                unfit = LoadError(f"{server.url} cannot be checked: {first_line(error)}")
            with self._changed:
                if unfit and self._max_length and not self._closed.is_set():
                    server.mark_unfit(unfit)
                server.unfit, server.was_asked = unfit, True
                self._changed.notify_all()
            self._closed.wait(_UNFIT_SECONDS if unfit else _HEALTH_SECONDS)

    def _check(self, server: RemoteServer) -> None:
        # A gateway may hide this route, so any other answer is a sign of life.
        if (status := self._client.get(f"{server.url}/health").status_code) >= 500:
            raise httpx.ReadError(f"/health answers {status}")
        probe, known = ServerProbe(server.url, self._client, self._vocabulary), server.endpoint
        endpoint = known or probe.endpoint(self._names)
        server.adapters = probe.adapters(endpoint)
        self.has_had_adapters |= bool(server.adapters)
        if known:
            return
        with self._changed:
            if endpoint.max_length < self._max_length:
                raise LoadError(
                    f"{server.url} takes {endpoint.max_length} tokens, and the others "
                    f"{self._max_length}: raise its --max-model-len, or restart toolwire"
                )
            server.take(endpoint)
