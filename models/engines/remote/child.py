"""Run `vllm serve` as a child, for a vLLM whose internals are not the ones that we know.

It listens on a socket in a folder that only this user can enter. vLLM's key would leave some
routes open to other users of the machine.
"""

import json
import os
import re
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from toolwire.models.checkpoint.dotted_flags import take_json_flag
from toolwire.models.engines.remote.flags import given_flags
from toolwire.models.engines.spawning import spawn
from toolwire.models.options import ModelOptions
from toolwire.models.processes import kill_group

_SOCKET, _ENDED = "vllm.sock", "vllm.ended"
_STOP_SECONDS = 8
_OWN_VARIABLES = ("VLLM_API_KEY", "PROMETHEUS_MULTIPROC_DIR")
_SPECULATION, _CORPUS = ("--speculative-config", "-sc"), "suffix_decoding_corpus_tokens"
_FIND_PLATFORM = "import vllm.platforms as p; exit(3 * p.current_platform.is_unspecified())"


def finds_platform() -> bool:
    """Any other trouble is left to the child, whose log then shows it."""
    command = [sys.executable, "-P", "-c", _FIND_PLATFORM]
    return subprocess.run(command, capture_output=True, check=False).returncode != 3


def through_child(options: ModelOptions, folder: Path) -> ModelOptions:
    socket = str(folder / _SOCKET)
    return replace(options, engine_urls=["http://vllm"], engine_socket=socket)


def has_ended(socket: str) -> bool:
    """Any front end may ask, and not only the child's parent."""
    return Path(socket).with_name(_ENDED).exists()


def start_vllm(
    model: str, options: ModelOptions, flags: Sequence[str], folder: Path, own_session: bool
) -> subprocess.Popen[bytes]:
    environment = {name: text for name, text in os.environ.items() if name not in _OWN_VARIABLES}
    (folder / _SOCKET).unlink(missing_ok=True)  # One that was killed has left it.
    return spawn(
        [
            sys.executable,
            "-P",
            "-m",
            "vllm.entrypoints.cli.main",
            "serve",
            model,
            *flags,
            *_flags(options),
            f"--uds={folder / _SOCKET}",
        ],
        model,
        options,
        environment | {"VLLM_NO_USAGE_STATS": "1"},
        stdin=subprocess.DEVNULL,
        stdout=sys.stderr.fileno(),
        start_new_session=own_session,
    )


@contextmanager
def running_child(
    model: str, options: ModelOptions, folder: Path
) -> Iterator[subprocess.Popen[bytes]]:
    (folder / _ENDED).unlink(missing_ok=True)
    # In a session of its own, since Ctrl-C must not end the engine under open requests.
    flags = ["--enable-scale-out", "--enable-prompt-tokens-details"]
    process = start_vllm(model, options, flags, folder, own_session=True)

    def note_end() -> None:
        process.wait()
        (folder / _ENDED).touch()

    (waiting := threading.Thread(target=note_end, name="child", daemon=True)).start()
    try:
        yield process
    finally:
        process.terminate()
        waiting.join(_STOP_SECONDS)
        kill_group(process.pid)
        waiting.join()


def _flags(options: ModelOptions) -> list[str]:
    flags = ["--disable-uvicorn-access-log"]
    if options.served_model_names:
        flags += "--served-model-name", *options.served_model_names
    if options.adapters:
        flags += "--lora-modules", *(f"{name}={path}" for name, path in options.adapters)
    words = [*options.vllm_flags, *options.engine_flags]
    return [*flags, *words, *without_shared_drafts(words)]


def without_shared_drafts(words: list[str]) -> list[str]:
    """By default, suffix decoding drafts from the replies to other keys."""
    config = {k: v for flag in _SPECULATION for k, v in take_json_flag(words, flag)[0].items()}
    methods = [config.get("method"), *dict(given_flags(words, "--spec-method")).values()]
    if "suffix" not in methods or any(re.search("corpus|cached.requests", key) for key in config):
        return []
    # A flag's dotted keys take the place of its JSON.
    dotted = [flag for flag, _ in given_flags(words, *_SPECULATION) if "." in flag]
    if dotted:
        return [f"{dotted[-1].partition('.')[0]}.{_CORPUS}=0"]
    return [_SPECULATION[0], json.dumps(config | {_CORPUS: 0})]
