"""The server with its two models, and the processes of theirs that can be killed."""

import json
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.hostile import target
from benchmarks.soak.models import CODER, HELPER, HELPER_CONTEXT, MODELS, Model
from tests.kit.client import Json
from tests.kit.server import Server, running

_SMALL_CACHE = {"num-gpu-blocks-override": 40_000, "distributed-executor-backend": "uni"}
_FLAGS = {
    CODER: _SMALL_CACHE | {"mm-processor-cache-gb": 0.03},
    HELPER: _SMALL_CACHE | {"max-model-len": HELPER_CONTEXT},
}


class Victim(NamedTuple):
    model: Model
    name: str
    kill: Callable[[], list[psutil.Process]]
    """Gives the processes that have to end with it."""
    restart: Callable[[], None] = lambda: None


class Engines:
    server: Server

    def __init__(self, stack: ExitStack, folder: Path, options: Namespace) -> None:
        self._stack, self.folder = stack, folder
        self.counts = {CODER: options.replicas, HELPER: 1}
        self._env = {
            "REPLAY_DIR": str(folder),
            "REPLAY_STEP_MS": str(options.step_ms),
            "REPLAY_CUE_WINDOW": "16384",  # The longest reply may be cut just before its end.
            "VLLM_HOST_IP": "127.0.0.1",
        }
        for model in MODELS:
            model.write(folder / model.name)

    def start(self, *flags: str) -> None:
        named = [
            {"model": str(self.folder / model.name), "served-model-name": model.name}
            | self._entry(model)
            for model in MODELS
        ]
        (config := self.folder / "serve.yaml").write_text(json.dumps({"models": named}))
        started = running(f"--config={config}", *target.FLAGS, *flags, env=self._env)
        self.server = self._stack.enter_context(started)
        self.cap_memory()

    def is_whole(self, model: Model) -> bool:
        is_ready = self.server.metric("toolwire_model_state", model=model.name, state="ready")
        up = self.server.metric("toolwire_engine_up", model=model.name)
        return bool(is_ready) and up == self.counts[model]

    def cap_memory(self) -> None:
        for server in {self.server, *self.holders()}:
            target.cap_memory(server)

    def holders(self) -> list[Server]:
        """The servers that have the engines' own series."""
        raise NotImplementedError

    def victims(self) -> Iterator[Victim]:
        """One round. The models take turns, so that each has two intervals to come back."""
        raise NotImplementedError

    def _entry(self, model: Model) -> Json:
        raise NotImplementedError


class Local(Engines):
    def holders(self) -> list[Server]:
        return [self.server]

    def victims(self) -> Iterator[Victim]:
        for rank in range(self.counts[CODER]):
            yield Victim(CODER, f"replica {rank}", partial(self._kill_core, CODER, rank))
            yield Victim(HELPER, "engine core", partial(self._kill_core, HELPER, 0))
            for model in MODELS:
                yield Victim(model, "launcher", partial(self._kill_launcher, model))

    def launchers(self) -> Iterator[tuple[Model, psutil.Process]]:
        for process in psutil.Process(self.server.process.pid).children():
            with suppress(psutil.NoSuchProcess):
                if "launcher.process" in " ".join(process.cmdline()):
                    is_helper = process.environ().get("CUDA_VISIBLE_DEVICES") == "0"
                    yield HELPER if is_helper else CODER, process

    def _entry(self, model: Model) -> Json:
        count, first = self.counts[model], int(model is CODER)
        return _FLAGS[model] | {"data-parallel-size": count, "gpus": [*range(first, first + count)]}

    def _kill_core(self, model: Model, rank: int) -> list[psutil.Process]:
        children = dict(self.launchers())[model].children()
        titled = {" ".join(child.cmdline()).strip(): child for child in children}
        return _kill(titled.get("VLLM::EngineCore") or titled[f"VLLM::EngineCore_DP{rank}"])

    def _kill_launcher(self, model: Model) -> list[psutil.Process]:
        return _kill(dict(self.launchers())[model])


class Remote(Engines):
    def start(self, *flags: str) -> None:
        self.counts[HELPER] = 2  # Without any server, new requests are refused, and do not wait.
        self._servers: dict[tuple[Model, int], Server] = {}
        for model, count in self.counts.items():
            for index in range(count):
                self._serve(model, index)
        for server in self.holders():
            server.wait_until_ready()
        super().start(*flags)

    def holders(self) -> list[Server]:
        return [server for server in self._servers.values() if server.process.poll() is None]

    def victims(self) -> Iterator[Victim]:
        for index in range(self.counts[CODER]):
            for place in (CODER, index), (HELPER, index % 2):
                kill, restart = partial(self._kill_server, place), partial(self._serve, *place)
                yield Victim(place[0], f"server {place[1]}", kill, restart)

    def _entry(self, model: Model) -> Json:
        return {"engine-url": [self._servers[model, at].url for at in range(self.counts[model])]}

    def _serve(self, model: Model, index: int) -> None:
        flags = (
            "--enable-scale-out",
            *(f"--{flag}={value}" for flag, value in _FLAGS[model].items()),
        )
        port = (last := self._servers.get((model, index))) and last.port
        env = self._env | {"VLLM_WORKER_MULTIPROC_METHOD": "fork"}  # It halves a restart.
        options = {"program": "vllm", "env": env, "wait": False, "port": port}
        started = running(self.folder / model.name, *flags, **options)
        self._servers[model, index] = self._stack.enter_context(started)

    def _kill_server(self, place: tuple[Model, int]) -> list[psutil.Process]:
        """With all its processes, as when its machine is lost."""
        process = self._servers[place].process
        family = _kill(psutil.Process(process.pid))
        for each in family:
            with suppress(psutil.NoSuchProcess):
                each.kill()
        process.wait()
        return family


def _kill(process: psutil.Process) -> list[psutil.Process]:
    family = [process, *process.children(recursive=True)]
    process.kill()
    return family
