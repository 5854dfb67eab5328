"""The model behind the routes, and whether it can take requests."""

import asyncio
import gc
import logging
import threading
import time
from collections.abc import Callable

from fastapi import Request

from toolwire.models.allocator import return_freed_memory
from toolwire.models.chat import Model
from toolwire.models.keyed_threads import KeyedThreads
from toolwire.models.options import ModelOptions
from toolwire.models.peers import Peers
from toolwire.models.request.errors import LoadError, UnavailableError, first_line
from toolwire.server.dialects.history_cache import HistoryCache
from toolwire.server.errors import Refusal
from toolwire.server.guards.admission import OpenRequests
from toolwire.server.settings import Settings
from toolwire.server.store.urls import open_store

logger = logging.getLogger(__name__)

# More threads than cores, so that a few huge prompts cannot keep a small one waiting. But each
# busy one takes turns at the interpreter with the event loop, and with the work of other keys.
_THREADS_OF_ONLY_KEY, _THREADS_PER_KEY = 16, 3


class Service:
    def __init__(
        self, opening: Callable[[], Model], options: ModelOptions, settings: Settings, peers: Peers
    ) -> None:
        self._opening, self._options, self.settings, self.peers = opening, options, settings, peers
        self.requests, self.responses = OpenRequests(settings, peers), open_store(settings, peers)
        self.histories = HistoryCache(settings, options.history_cache_bytes)
        threads = _THREADS_PER_KEY if len(settings.api_keys) > 1 else _THREADS_OF_ONLY_KEY
        self.preparing = KeyedThreads(threads, "prepare")
        self.started = peers.started or int(time.time())
        self.model: Model | None = None
        self.loaded = False
        self._loading: threading.Thread | None = None
        self._load_failure: str | None = None

    @property
    def names(self) -> list[str]:
        return list(self._options.served_model_names) or [self.loaded_model().name]

    @property
    def failure(self) -> str | None:
        """Why this process will never serve again."""
        return (
            "the engine has died" if self.model and self.model.engine.dead else self._load_failure
        )

    @property
    def faults(self) -> list[str]:
        """What is wrong, while requests that do not need it are served."""
        found = {"store": self.responses.is_failing, "disk": self.peers.is_folder_full()}
        return [name for name, is_wrong in found.items() if is_wrong]

    def start(self) -> None:
        """Load in the background, so that health checks get an answer meanwhile."""
        if not self._loading:
            loop = asyncio.get_running_loop()
            self._loading = threading.Thread(target=self._load, args=(loop,), daemon=True)
            self._loading.start()

    def stop(self) -> None:
        if self.model:
            self.model.engine.close()

    def check_live(self) -> None:
        if failure := self.failure:
            raise UnavailableError(failure, code="engine_error")
        if self.model and self.model.engine.frozen:
            raise UnavailableError(
                "the engine does not answer (--engine-timeout)", code="engine_error"
            )

    def check_ready(self) -> None:
        self.requests.check_open()
        if not self.loaded_model().engine.reachable:
            raise UnavailableError("no engine can be reached", code="engine_error")

    def loaded_model(self) -> Model:
        self.check_live()
        if not (self.loaded and self.model):
            raise UnavailableError("the model is still loading", code="not_ready")
        return self.model

    def model_called(self, name: str | None) -> Model:
        """Agents send fixed names, so any will do until there are names to tell apart.

        This may ask the launcher, and so runs off the event loop.
        """
        is_named = bool(self._options.served_model_names)
        if not name or name in self.names:
            return self.loaded_model()
        adapters = self.loaded_model().adapters() if self.loaded or not is_named else None
        if adapters and name in adapters:
            return self.loaded_model().with_adapter(adapters[name])
        if is_named or adapters is not None:
            served = ", ".join([*self.names, *(adapters or ())])
            message = f"the model {name!r:.200} does not exist; served: {served:.1000}"
            raise Refusal(404, message, "model", "model_not_found")
        return self.loaded_model()

    def _load(self, loop: asyncio.AbstractEventLoop) -> None:
        try:
            self.model = model = self._opening()
            model.load()
        except Exception as error:
            if not isinstance(error, LoadError):
                logger.exception("Loading failed")
            self._load_failure = first_line(error)
            return
        # Left alone, the collector would walk the libraries' objects in mid-stream.
        gc.collect()
        gc.freeze()
        return_freed_memory()
        loop.call_soon_threadsafe(self._begin_serving, model)

    def _begin_serving(self, model: Model) -> None:
        model.engine.attach()
        self.loaded = True
        self.peers.note_ready()
        logger.info("Ready to serve %s", model.name)


def service_of(http: Request) -> Service:
    service: Service = http.app.state.service
    return service
