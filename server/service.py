"""The model behind the routes, and whether it can take requests."""

import gc
import logging
import threading
import time
from typing import Annotated

from fastapi import Depends, Request

from toolwire.models.errors import LoadError, RequestError, first_line
from toolwire.models.model import Model
from toolwire.server.wire import B, read_body

logger = logging.getLogger(__name__)


class Service:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.started = int(time.time())
        self._loaded = False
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

    def check_ready(self) -> None:
        if self.failure or not self._loaded:
            raise RequestError(self.failure or "the model is still loading", None, "not_ready", 503)

    def model_called(self, name: str | None) -> Model:
        """Agents send fixed names, so any will do unless the operator has named the model."""
        if name and self.model.options.served_model_names and name not in self.names:
            message = f"the model {name!r:.200} does not exist; served: {', '.join(self.names)}"
            raise RequestError(message, "model", "model_not_found", 404)
        self.check_ready()
        return self.model

    async def read(self, http: Request, shape: type[B]) -> B:
        raw = await http.body()
        return await self.model.off_loop(lambda: read_body(raw, shape))

    def key_of(self, http: Request) -> str:
        """What stands for the request's API key. Caches and stores are scoped by it."""
        key: str = getattr(http.state, "key", "")
        return key

    def _load(self) -> None:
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
        self._loaded = True
        logger.info("Ready to serve %s", self.model.name)


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Served = Annotated[Service, Depends(_service)]
