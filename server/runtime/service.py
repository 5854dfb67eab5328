"""The model behind the routes, and whether it can take requests."""

import gc
import logging
import threading
import time
from typing import Annotated

from fastapi import Depends, Request

from toolwire.models.model import Model
from toolwire.models.request.errors import LoadError, RequestError, first_line
from toolwire.server.dialects.history_cache import HistoryCache
from toolwire.server.exchange import exchange_of
from toolwire.server.guards.admission import OpenRequests
from toolwire.server.guards.limits import check_body_size, check_choices, check_counts
from toolwire.server.runtime.processes import shield_from_ctrl_c
from toolwire.server.settings import Settings
from toolwire.server.wire import B, validated

logger = logging.getLogger(__name__)


class Service:
    def __init__(self, model: Model, settings: Settings) -> None:
        self.model, self.settings = model, settings
        self.requests = OpenRequests(settings)
        self.started = int(time.time())
        self.loaded = False
        self._histories = HistoryCache(settings, model.options.history_cache_bytes)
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
            raise RequestError(failure, None, "engine_error", 503)

    def check_loaded(self) -> None:
        self.check_live()
        if not self.loaded:
            raise RequestError("the model is still loading", None, "not_ready", 503)

    def model_called(self, name: str | None) -> Model:
        """Agents send fixed names, so any will do unless the operator has named the model."""
        if name and self.model.options.served_model_names and name not in self.names:
            message = f"the model {name!r:.200} does not exist; served: {', '.join(self.names)}"
            raise RequestError(message, "model", "model_not_found", 404)
        self.check_loaded()
        return self.model

    async def read(self, http: Request, shape: type[B]) -> B:
        exchange, settings, raw = exchange_of(http.scope), self.settings, bytearray()
        async for chunk in http.stream():
            check_body_size(len(raw) + len(chunk), settings)
            self.requests.add_body(exchange, len(chunk))
            raw += chunk
        if settings.enable_log_requests:
            exchange.body_text = raw.decode(errors="replace")[: settings.max_log_len]
        return await self.model.off_loop(lambda: self._parse(raw, shape, self.key_of(http)))

    def key_of(self, http: Request) -> str:
        """What stands for the request's API key. Caches and stores are scoped by it."""
        key: str = http.state.key
        return key

    def _parse(self, raw: bytearray, shape: type[B], key: str) -> B:
        parsed = self._histories.parse(raw, shape, key)
        given = parsed.given
        check_counts(given, self.settings)
        if self.settings.enable_force_include_usage:
            options = given.get("stream_options") or {}
            if isinstance(options, dict):
                given["stream_options"] = options | {"include_usage": True}
        body = validated(given, shape)
        check_choices(given, getattr(body, "n", 1), self.settings)
        self._histories.keep(parsed, body)
        return body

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


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Served = Annotated[Service, Depends(_service)]
