"""The server that the hostile clients are sent to."""

import json
import resource
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

import psutil

from tests.kit import seeing_standins
from tests.kit.client import Json
from tests.kit.server import Server, running

FLAGS = "--allowed-media-domains", "127.0.0.1", "--store-max-mb", "8"
"""The store is small, so that it fills within seconds."""
MOST_GROWTH_BYTES = 4 << 30


def write_model(folder: Path) -> Path:
    """It sees, writes `hermes` calls, and has room for hundreds of tools."""
    path = seeing_standins.write("qwen", folder) / "config.json"
    config = json.loads(path.read_text())
    config["text_config"]["max_position_embeddings"] = 262_144
    path.write_text(json.dumps(config))
    path = folder / "tokenizer_config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"model_max_length": 262_144}))
    return folder


@contextmanager
def serving(
    model: Path, flags: Sequence[str], engine_flags: Sequence[str], env: Json, is_remote: bool
) -> Iterator[tuple[Server, Server]]:
    """toolwire, and the server that holds the engine: itself, or the `vllm serve` behind it."""
    with ExitStack() as stack:

        def start(*flags: str, program: str = "toolwire") -> Server:
            server = stack.enter_context(running(model, *flags, program=program, env=env))
            cap_memory(server)
            return server

        if is_remote:
            engine = start("--enable-scale-out", *engine_flags, program="vllm")
            yield start(*FLAGS, *flags, "--engine-url", engine.url), engine
        else:
            yield (server := start(*FLAGS, *flags, *engine_flags)), server


def cap_memory(server: Server) -> None:
    """A request that explodes is then an error in the server, and not the end of the machine."""
    command = psutil.Process(server.process.pid)
    for process in command, *command.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            _cap_once(process)


@cache
def _cap_once(process: psutil.Process) -> None:
    """Only softly: a process that is started later inherits this, and then gets its own."""
    most = process.memory_info().data + MOST_GROWTH_BYTES
    process.rlimit(resource.RLIMIT_DATA, (most, process.rlimit(resource.RLIMIT_DATA)[1]))
