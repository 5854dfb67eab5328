"""Choose the engine. Each is imported only if it is chosen."""

import os
from importlib.util import find_spec

from toolwire.models.engines.base import Engine
from toolwire.models.loading.checkpoint import Checkpoint
from toolwire.models.options import ModelOptions
from toolwire.models.request.errors import LoadError


def choose_engine(checkpoint: Checkpoint, options: ModelOptions) -> tuple[Engine, str]:
    """The engine, not yet loaded, and why it was chosen."""
    if options.engine_urls:
        from toolwire.models.engines.remote.engine import RemoteEngine

        return RemoteEngine(checkpoint, options), "--engine-url was given"
    asked = options.engine
    found, finding = (False, "") if asked == "transformers" else _find_vllm()
    if asked == "vllm" and not found:
        raise LoadError(f"--engine vllm cannot run here: {finding}")
    reason = finding if asked == "auto" else "it was asked for"
    if found:
        from toolwire.models.engines.vllm.engine import VllmEngine

        return VllmEngine(checkpoint.name, options), reason
    from toolwire.models.engines.transformers.engine import TransformersEngine

    return TransformersEngine(checkpoint, options.engine_flags, reason), reason


def _find_vllm() -> tuple[bool, str]:
    if not find_spec("vllm"):
        return False, "vLLM is not installed"
    os.environ["VLLM_NO_USAGE_STATS"] = "1"
    os.environ.setdefault("VLLM_WORKER_MULTIPROC_METHOD", "spawn")
    os.environ.setdefault("RAY_DISABLE_FAILURE_SIGNAL_HANDLER", "1")  # It aborts 3 s after SIGTERM.
    from vllm.platforms import current_platform

    if current_platform.is_unspecified():
        return False, "vLLM finds no GPU or other platform"
    return True, f"vLLM finds the platform {current_platform.device_name}"
