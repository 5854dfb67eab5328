"""Which models are served, how far each has come, and which one a name means."""

import asyncio
import logging
import threading
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from toolwire.models.allocator import keep_collections_short, return_freed_memory
from toolwire.models.chat import Model
from toolwire.models.checkpoint.progress import Loading
from toolwire.models.detection.detect import given_format
from toolwire.models.engines.base import Listening
from toolwire.models.engines.choice import choose_engine
from toolwire.models.engines.launcher.link import Launcher, Link
from toolwire.models.engines.launcher.sources import tokenizer_source
from toolwire.models.options import ModelOptions
from toolwire.models.peers import ALONE, Peers
from toolwire.models.request.errors import LoadError, NotFoundError, UnavailableError, first_line

logger = logging.getLogger(__name__)


def open_model(
    name: str, options: ModelOptions, peers: Peers = ALONE, link: Link | None = None
) -> Model:
    """A hub id or a folder, on the engine that suits this machine. `link` leads to its launcher."""
    options = replace(options, format=given_format(options.format))  # A wrong one shows at once.
    if not (link or options.engine_urls):
        link = Launcher(name, options)
    try:
        from toolwire.models.checkpoint.files import load_checkpoint  # This takes seconds.

        ask_vllm = partial(tokenizer_source, link)
        checkpoint = load_checkpoint(name, options.chat_template, options.engine_flags, ask_vllm)
        engine, reason = choose_engine(checkpoint, options, peers, link)
        logger.info("Engine: %s, because %s", engine.name, reason)
        return Model(checkpoint, engine, options, peers)
    except BaseException:
        if link:
            link.close()
        raise


class Entry:
    """One model, from before it has been opened."""

    def __init__(self, opening: Callable[[], Model], options: ModelOptions) -> None:
        self._opening, self.options, self.loading = opening, options, Loading()
        self.opened: Model | None = None
        self.is_loaded = False
        self._load_failure: str | None = None

    @property
    def names(self) -> list[str]:
        return list(self.options.served_model_names) or [self.model().name]

    @property
    def failure(self) -> str | None:
        """Why it will never serve again."""
        is_dead = self.opened and self.opened.engine.health() == "dead"
        return "the engine has died" if is_dead else self._load_failure

    def model(self) -> Model:
        self.check_live()
        if not (self.is_loaded and self.opened):
            raise UnavailableError("the model is still loading", code="not_ready")
        return self.opened

    def check_live(self) -> None:
        if failure := self.failure:
            raise UnavailableError(failure, code="engine_error")
        if self.opened and self.opened.engine.health() == "frozen":
            message = "the engine does not answer (--engine-timeout)"
            raise UnavailableError(message, code="engine_error")

    def check_ready(self) -> None:
        if self.model().engine.health() == "unreachable":
            raise UnavailableError("no engine can be reached", code="engine_error")

    def start(self, when_loaded: Callable[[], None]) -> None:
        """Load in the background. `when_loaded` is called on this event loop."""
        loop = asyncio.get_running_loop()

        def serve(model: Model) -> None:
            if isinstance(model.engine, Listening):
                model.engine.attach()
            self.is_loaded = True
            when_loaded()
            logger.info("Ready to serve %s", model.name)

        def load() -> None:
            if model := self._load():
                loop.call_soon_threadsafe(serve, model)

        threading.Thread(target=load, daemon=True).start()

    def stop(self) -> None:
        if self.opened:
            self.opened.engine.close()

    def _load(self) -> Model | None:
        try:
            self.opened = model = self._opening()
            model.load()
        except Exception as error:
            if not isinstance(error, LoadError):
                logger.exception("Loading failed")
            self._load_failure = first_line(error)
            return None
        keep_collections_short()
        return_freed_memory()
        return model


class Catalog:
    def __init__(self, main: Entry, *others: Entry) -> None:
        """`main` answers a request that names no model."""
        self.main, self.entries = main, (main, *others)

    def called(self, name: str | None) -> Model:
        """Agents send fixed names, so any will do until there are names to tell apart.

        This may ask a launcher, and so runs off the event loop.
        """
        if not name:
            return self.main.model()
        if entry := next((entry for entry in self.entries if name in entry.names), None):
            return entry.model()
        served = [each for entry in self.entries for each in entry.names]
        is_choice = len(self.entries) > 1 or bool(self.main.options.served_model_names)
        for model in (entry.model() for entry in self.entries if entry.is_loaded):
            if (adapters := model.adapters()) is not None:
                if name in adapters:
                    return model.with_adapter(adapters[name])
                served, is_choice = [*served, *adapters], True
        if not is_choice:
            return self.main.model()
        message = f"the model {name!r:.200} does not exist; served: {', '.join(served):.1000}"
        raise NotFoundError(message, "model", "model_not_found")
