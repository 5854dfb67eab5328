"""One model of the catalog: it loads, serves, fails and comes back by itself."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import partial
from typing import Literal

from toolwire.models.allocator import keep_collections_short, return_freed_memory
from toolwire.models.chat import Model
from toolwire.models.checkpoint.progress import Loading
from toolwire.models.engines.base import Listening, Reconnecting
from toolwire.models.engines.launcher.runs import Runs
from toolwire.models.keyed_threads import current_model, waiting
from toolwire.models.options import ModelOptions
from toolwire.models.request.errors import LoadError, UnavailableError, first_line
from toolwire.models.served import Ability, Served

logger = logging.getLogger(__name__)

State = Literal["loading", "ready", "restarting", "failed", "unreachable", "frozen"]
"""A model is `restarting` after its engine has died, and `failed` while its last load has."""

_LOOK_SECONDS, _FIRST_ANSWER_SECONDS = 0.1, 5
_DIED = "the engine has died"
_TROUBLES = {
    "loading": "the model is still loading",
    "unreachable": "no engine can be reached",
    "frozen": "the engine does not answer (--engine-timeout)",
}


class Entry:
    def __init__(
        self,
        opening: Callable[[], Served],
        options: ModelOptions,
        source: str = "",
        runs: Runs | None = None,
    ) -> None:
        """`source` is the hub id or folder. With `runs`, a keeper starts its engine again."""
        self._opening, self.options, self.source, self.runs = opening, options, source, runs
        self.loading = Loading()
        self.opened: Served | None = None
        self.is_loaded = False
        """Whether it ever has."""
        self._load_failure: str | None = None
        self._down_since: float | None = None
        self._opened_at = 0.0
        self._stopping = threading.Event()

    @property
    def names(self) -> list[str]:
        """Without the patterns."""
        own = self.opened.name if self.opened else self.source
        return list(self.options.served_model_names) or [own]

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def state(self) -> State:
        health = self.opened.engine.health() if self.opened else None
        if self._load_failure:
            return "failed"
        if health == "dead":
            return ("restarting" if self.is_loaded else "loading") if self.runs else "failed"
        if health == "unreachable" and self.runs and self.options.engine_socket:
            return "restarting" if self.is_loaded else "loading"  # Our own child.
        # Servers that are down at the start are waited for, but must not keep the rest unready.
        is_overdue = self.runs and time.monotonic() - self._opened_at > _FIRST_ANSWER_SECONDS
        if health == "frozen" or (health == "unreachable" and is_overdue):
            return health
        return health if health and self.is_loaded else "loading"

    @property
    def trouble(self) -> str | None:
        """Why it is not ready."""
        if (state := self.state) in ("failed", "restarting"):
            return self._load_failure or _DIED
        return _TROUBLES.get(state)

    @property
    def chat(self) -> Model | None:
        """Once it has loaded, if it generates."""
        return self.opened if self.is_loaded and isinstance(self.opened, Model) else None

    def can(self, ability: Ability) -> bool | None:
        """None until it has been opened."""
        return ability in opened.abilities if (opened := self.opened) else None

    def adapters(self) -> Collection[str] | None:
        """Their names. None until there has been one."""
        if self.opened and self.is_loaded:
            return self.opened.adapters()
        return dict(self.options.adapters) or None

    def served(self) -> Served:
        """Raises UnavailableError, unless it is ready or its requests may wait for it."""
        state = self.state
        is_expected = state in ("restarting", "failed") and self.runs and self._may_wait()
        may_try = state in ("ready", "unreachable") or is_expected
        if not (may_try and self.is_loaded and self.opened):
            raise self.refusal()
        return self.opened

    def catch_up(self) -> None:
        """Wait, if only this front end has yet to load it."""
        if self.is_behind:
            deadline = time.monotonic() + self.options.restart_wait
            with waiting():
                self._until(lambda: not self.is_behind or time.monotonic() > deadline)

    @property
    def is_behind(self) -> bool:
        is_first_load = not (self.is_loaded or self._load_failure)
        return bool(is_first_load and self.runs and self.runs.has_ever_served)

    def refusal(self) -> UnavailableError:
        code = "not_ready" if self.state == "loading" else "engine_error"
        trouble = self.trouble or _DIED
        if self.runs:
            trouble = f"{self.name!r} is not ready: {trouble}"
        return UnavailableError(trouble, code=code)

    def start(self, when_loaded: Callable[[], None]) -> None:
        """Load in the background. `when_loaded` is called on this event loop."""
        self._loop, self._when_loaded = asyncio.get_running_loop(), when_loaded
        work = partial(self._keep, self.runs) if self.runs else self._load
        threading.Thread(target=work, daemon=True).start()

    def stop(self) -> None:
        self._stopping.set()
        if self.opened:
            self.opened.engine.close()

    def _keep(self, runs: Runs) -> None:
        """Follow the engine from one run to the next."""
        current_model.set(self.name)
        run = -1

        def is_over() -> bool:
            is_dead = self.opened and self.opened.engine.health() == "dead"
            return bool(is_dead or runs.is_over(run))

        while self._until(lambda: runs.current > run and runs.is_on):  # noqa: B023
            run = runs.current
            if failure := self._try_loading():
                if not self._stopping.is_set():  # Or the run would end for all front ends.
                    self._load_failure = runs.end(run, failure)
                continue
            self._load_failure = self._down_since = None
            runs.note_serving(run)
            if self._until(is_over):
                self._down_since = time.monotonic()
                runs.end(run, _DIED)

    def _load(self) -> None:
        self._load_failure = self._try_loading()

    def _try_loading(self) -> str | None:
        """Gives the failure, if any. A model that has served keeps its caches."""
        try:
            if not self.is_loaded:
                self._load_first()
            elif self.opened and isinstance(self.opened.engine, Reconnecting):
                self.opened.engine.reconnect()
            else:
                self._wait_for_child()
        except Exception as error:
            if not (isinstance(error, LoadError) or self._stopping.is_set()):
                logger.exception("Loading failed")
            return first_line(error)
        logger.info("Ready to serve %s", self.name)
        return None

    def _load_first(self) -> None:
        if self.opened:
            self.opened.engine.close()
        served = self._opening()
        self._opened_at, self.opened = time.monotonic(), served
        served.load()
        keep_collections_short()
        return_freed_memory()

        def serve() -> None:
            if isinstance(served.engine, Listening):
                served.engine.attach()
            self.is_loaded = True
            self._when_loaded()

        with suppress(RuntimeError):  # The server has stopped meanwhile.
            self._loop.call_soon_threadsafe(serve)
        self._until(lambda: self.is_loaded)

    def _wait_for_child(self) -> None:
        """The remote engine finds its server again by itself."""
        runs, opened = self.runs, self.opened
        assert runs and opened
        run = runs.current
        self._until(lambda: opened.engine.health() == "ready" or runs.is_over(run))
        if runs.is_over(run):
            raise LoadError(_DIED)

    def _may_wait(self) -> bool:
        now = time.monotonic()
        return now - (self._down_since or now) < self.options.restart_wait

    def _until(self, is_done: Callable[[], object]) -> bool:
        """False if the server stops first."""
        while not (self._stopping.is_set() or is_done()):
            self._stopping.wait(_LOOK_SECONDS)
        return not self._stopping.is_set()
