"""Start an engine's process on its GPUs, with its model's name on each line that it writes."""

import io
import json
import os
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO, Any

from toolwire.models.options import ModelOptions
from toolwire.models.request.errors import LoadError

VISIBLE = "CUDA_VISIBLE_DEVICES"


def spawn(
    command: Sequence[str],
    model: str,
    options: ModelOptions,
    environment: Mapping[str, str],
    **more: Any,
) -> subprocess.Popen[bytes]:
    if options.gpus is not None:
        environment = {**environment, VISIBLE: ",".join(devices(options.gpus))}
    if options.restarts:
        environment = {**environment, "PYTHONUNBUFFERED": "1"}
        more |= {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    process = subprocess.Popen(command, env=environment, **more)
    if process.stdout:
        name = next(iter(options.served_model_names), model)
        threading.Thread(target=_relay, args=(process.stdout, name), daemon=True).start()
    return process


def visible_devices() -> list[str] | None:
    """None if all are."""
    text = os.environ.get(VISIBLE)
    return None if text is None else [n for n in text.replace(",", " ").split() if n != "-1"]


def devices(gpus: Sequence[int]) -> list[str]:
    """GPUs are counted among those that the server sees, as CUDA counts them."""
    if (visible := visible_devices()) is None:
        return [str(gpu) for gpu in gpus]
    if beyond := [gpu for gpu in gpus if gpu >= len(visible)]:
        raise LoadError(
            f"--gpus: there is no GPU {beyond[0]}, since {VISIBLE} shows {len(visible)}, "
            "which count from 0"
        )
    return [visible[gpu] for gpu in gpus]


def _relay(output: IO[bytes], name: str) -> None:
    field = f', "model": {json.dumps(name)}}}'
    with io.TextIOWrapper(output, "utf-8", "replace") as lines:
        for line in filter(None, map(str.rstrip, lines)):
            is_json = line.startswith('{"') and line.endswith("}")
            with suppress(OSError, ValueError):  # Unread, the pipe would stop the engine.
                sys.stderr.write(f"{line[:-1]}{field}\n" if is_json else f"[{name}] {line}\n")
