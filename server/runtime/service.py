"""The models behind the routes, and whether they can take requests."""

import time

from fastapi import Request

from toolwire.models.catalog import Catalog, Found
from toolwire.models.keyed_threads import KeyedThreads
from toolwire.models.peers import Peers
from toolwire.models.served import Ability
from toolwire.server.dialects.history_cache import HistoryCache
from toolwire.server.exchange import Exchange, exchange_of
from toolwire.server.guards.access import Access
from toolwire.server.guards.admission import OpenRequests
from toolwire.server.guards.keys import Keys
from toolwire.server.settings import Settings
from toolwire.server.store.urls import open_store

# More threads than cores, so that a few huge prompts cannot keep a small one waiting. But each
# busy one takes turns at the interpreter with the event loop, and with the work of other keys.
_THREADS_OF_ONLY_KEY, _THREADS_PER_KEY = 16, 3


class Service:
    def __init__(self, catalog: Catalog, settings: Settings, peers: Peers) -> None:
        self.catalog, self.settings, self.peers = catalog, settings, peers
        self.keys = keys = Keys(settings, peers)
        self.access, self.requests = Access(settings, keys), OpenRequests(settings, keys, peers)
        self.responses = open_store(settings, peers)
        room = max(entry.options.history_cache_bytes for entry in catalog.entries)
        self.histories = HistoryCache(settings, room)
        threads = _THREADS_PER_KEY if settings.is_shared else _THREADS_OF_ONLY_KEY
        self.preparing = KeyedThreads(threads, "prepare")
        self.started = peers.started or int(time.time())
        self._has_started = False

    @property
    def loaded(self) -> bool:
        """Whether any model has. The others may still load, or have failed."""
        return any(entry.is_loaded for entry in self.catalog.entries)

    @property
    def failure(self) -> str | None:
        """Why this process will never serve again."""
        return self.catalog.failure

    @property
    def faults(self) -> list[str]:
        """What is wrong, while requests that do not need it are served."""
        found = {"store": self.responses.is_failing, "disk": self.peers.is_folder_full()}
        return [name for name, is_wrong in found.items() if is_wrong]

    def catalog_for(self, key: str) -> Catalog:
        """The models that this key may use. One that has just been withdrawn has none."""
        names = holder.models if (holder := self.keys.ring.by_scope.get(key)) else ()
        return self.catalog if names is None else self.catalog.only(names)

    def find(self, exchange: Exchange, name: str | None, ability: Ability) -> Found:
        """The model that a request asks for, which it is then counted under. This blocks."""
        found = self.catalog_for(exchange.key).find(name, ability)
        exchange.model = found.entry.name
        return found

    def start(self) -> None:
        """Load in the background, so that health checks get an answer meanwhile."""
        for entry in () if self._has_started else self.catalog.entries:
            entry.start(self.peers.note_ready)
        self._has_started = True

    def stop(self) -> None:
        for entry in self.catalog.entries:
            entry.stop()

    def check_live(self) -> None:
        self.catalog.check_live()

    def check_ready(self) -> None:
        self.requests.check_open()
        self.catalog.check_ready()


def service_of(http: Request) -> Service:
    service: Service = http.app.state.service
    return service


def catalog_of(http: Request) -> Catalog:
    return service_of(http).catalog_for(exchange_of(http.scope).key)
