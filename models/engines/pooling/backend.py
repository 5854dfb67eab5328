"""The launcher's side: sentence-transformers, or a child `vllm serve`."""

import subprocess
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from toolwire.models.checkpoint.recipe import Recipe
from toolwire.models.encoding.pooled import PooledEncoder
from toolwire.models.engines.pooling.base import Pooler, PoolerFacts, Rows
from toolwire.models.engines.pooling.defaults import pooling_flags
from toolwire.models.engines.pooling.served import ServedPooler
from toolwire.models.engines.remote.child import start_vllm, through_child
from toolwire.models.options import ModelOptions
from toolwire.models.request.conversation import Json
from toolwire.models.request.errors import LoadError, UnavailableError
from toolwire.models.request.pooling import Input

_STOP_SECONDS = 5


class PoolingBackend:
    is_local, replicas, takes_adapters = True, 1, False

    def __init__(self, recipe: Recipe, order: Json, has_vllm: bool, reason: str) -> None:
        on_vllm = has_vllm and not recipe.beyond_vllm
        options = ModelOptions(
            served_model_names=order["names"],
            engine_flags=pooling_flags(recipe, order["engine_flags"], order["inherited"], on_vllm),
            **{name: order[name] for name in ("engine", "vllm_flags", "engine_timeout")},
        )
        self._recipe, self._options, self.reason = recipe, options, reason
        self._folder, self._asking = Path(order["folder"]), ThreadPoolExecutor(1, "beat")
        self._child: subprocess.Popen[bytes] | None = None
        if has_vllm and recipe.beyond_vllm:
            self.reason = f"vLLM would leave out {recipe.beyond_vllm}"
            if options.engine == "vllm":
                raise LoadError(f"--engine vllm cannot run {recipe.name}: {self.reason}")
        self.name = "vllm" if on_vllm else "transformers"

    def load(self) -> PoolerFacts:
        self._pooler = self._on_vllm() if self.name == "vllm" else self._on_library()
        return self._pooler.load()

    def pool(self, inputs: Sequence[Input]) -> Rows:
        try:
            return self._pooler.pool(inputs)
        except UnavailableError:
            self._wait_for_child()  # If it is ending, so is the launcher, and another takes over.
            raise

    def ask_for_answer(self, replica: int) -> Future[None]:
        return self._asking.submit(self._wait_until_ready)

    def run_until_dead(self) -> None:
        self._child.wait() if self._child else threading.Event().wait()

    def metrics(self) -> bytes:
        return self._pooler.metrics()

    def close(self) -> None:
        self._pooler.close()
        if self._child:
            self._child.terminate()
        self._wait_for_child()

    def _wait_for_child(self) -> None:
        if self._child:
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(_STOP_SECONDS)

    def _on_library(self) -> Pooler:
        from toolwire.models.engines.pooling.library import LibraryPooler

        return LibraryPooler(self._recipe, self._options.engine_flags, self.reason)

    def _on_vllm(self) -> Pooler:
        recipe, options = self._recipe, self._options
        flags = []
        if recipe.ability == "embed" and not (recipe.modules or recipe.pooler):
            flags.append(f"--pooler-config.seq_pooling_type={recipe.vllm_pooling}")
        self._child = child = start_vllm(recipe.name, options, flags, self._folder, False)
        encoder = PooledEncoder(recipe, options.engine_flags, None)
        options = through_child(options, self._folder)
        return ServedPooler(recipe, encoder, options, lambda: child.poll() is not None)

    def _wait_until_ready(self) -> None:
        while self._pooler.health() != "ready":
            time.sleep(0.1)
