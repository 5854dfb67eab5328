"""The model behind the routes, and whether it can take requests."""

import gc
import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from fastapi import Request

from toolwire.models.model import Model
from toolwire.models.request.errors import LoadError, UnavailableError, first_line
from toolwire.server.dialects.history_cache import HistoryCache
from toolwire.server.dialects.responses.store_url import open_store
from toolwire.server.errors import Refusal
from toolwire.server.guards.admission import OpenRequests
from toolwire.server.runtime.processes import shield_from_ctrl_c
from toolwire.server.settings import Settings

logger = logging.getLogger(__name__)

# More threads than cores, so that a few huge prompts cannot keep a small one waiting.
_PREPARING_THREADS = 16


class Service:
    def __init__(self, model: Model, settings: Settings) -> None:
        self.model, self.settings = model, settings
        self.requests, self.responses = OpenRequests(settings), open_store(settings)
        self.histories = HistoryCache(settings, model.options.history_cache_bytes)
        self.threads = ThreadPoolExecutor(_PREPARING_THREADS, "prepare")
        self.started = int(time.time())
        self.loaded = False
        self._load_failure: str | None = None

    @property
    def names(self) -> list[str]:
        return list(self.model.options.served_model_names) or [self.model.name]

    @property
    def failure(self) -> str | None:
        """Why this process will never serve again."""
        return "the engine has died" if self.model.engine.dead else self._load_failure

    def start(self) -> None:
        """Load in the background, so that health checks get an answer meanwhile."""
        threading.Thread(target=self._load, name="load", daemon=True).start()

    def stop(self) -> None:
        self.model.engine.close()

    def check_live(self) -> None:
        if failure := self.failure:
            raise UnavailableError(failure, code="engine_error")

    def check_loaded(self) -> None:
        self.check_live()
        if not self.loaded:
            raise UnavailableError("the model is still loading", code="not_ready")

    def model_called(self, name: str | None) -> Model:
        """Agents send fixed names, so any will do unless the operator has named the model."""
        if name and self.model.options.served_model_names and name not in self.names:
            message = f"the model {name!r:.200} does not exist; served: {', '.join(self.names)}"
            raise Refusal(404, message, "model", "model_not_found")
        self.check_loaded()
        return self.model

    def _load(self) -> None:
        shield_from_ctrl_c()
        try:
            self.model.load()
        except Exception as error:
            if not isinstance(error, LoadError):
                logger.exception("Loading failed")
            self._load_failure = first_line(error)
            return
        # Left alone, the collector would walk torch's and vLLM's objects in mid-stream.
        gc.collect()
        gc.freeze()
        self.loaded = True
        logger.info("Ready to serve %s", self.model.name)


def service_of(http: Request) -> Service:
    service: Service = http.app.state.service
    return service
