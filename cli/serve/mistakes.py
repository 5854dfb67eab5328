"""Name a mistake at once, where the engine would take half a minute to get to it."""

import re
from collections.abc import Collection, Sequence
from difflib import get_close_matches

from toolwire.cli import UsageError
from toolwire.cli.serve.engine_flag_names import ENGINE_FLAGS, is_known_vllm
from toolwire.models.checkpoint import hub_files, names

# What other servers, and older vLLMs, call it.
_OTHER_NAMES = {
    "-p": "--port",
    "-m": "--model",
    "--model-path": "--model",
    "--model-id": "--model",
    "--tp": "--tensor-parallel-size",
    "--tp-size": "--tensor-parallel-size",
    "--name": "--served-model-name",
    "--ctx-size": "--max-model-len",
    "--context-length": "--max-model-len",
    "--guided-decoding-backend": "--structured-outputs-config",
}
_ADVISED = "--kv-cache-memory"  # vLLM's log tells users to write this for --kv-cache-memory-bytes.
_UNCHECKED = "A plugin's flags go after --"


def check_engine_flags(words: Sequence[str], own: Collection[str]) -> None:
    for word in words:
        flag = re.match(r"--?[A-Za-z][\w-]*(?=[.=]|$)", word)
        if not flag or _is_engines(flag[0]):
            continue
        known = sorted(name for name in {*own, *ENGINE_FLAGS} if not name.startswith("--no-"))
        long = "--" + flag[0].lstrip("-").lower()
        begun = [name for name in known if name.startswith(long)]
        close = begun[:3] or get_close_matches(long, known, 1, cutoff=0.8)
        if meant := _OTHER_NAMES.get(flag[0]) or " or ".join(close):
            raise UsageError(f"there is no flag {flag[0]}; did you mean {meant}? {_UNCHECKED}")
        if is_known_vllm():
            raise UsageError(f"there is no flag {flag[0]}; see --help. {_UNCHECKED}")


def check_name(model: str, engine_flags: Sequence[str]) -> None:
    """Raises LoadError. With a tokenizer from elsewhere, the model is the engine's business."""
    names.check_name(hub_files.read_source_flags(engine_flags)[0].tokenizer or model)


def check_exists(model: str, engine_flags: Sequence[str]) -> None:
    """Raises LoadError. This may ask the hub."""
    source, _ = hub_files.read_source_flags(engine_flags)
    if not source.tokenizer:
        hub_files.check_exists(model, source)


def _is_engines(flag: str) -> bool:
    """A short flag may run into its value, as in -O3."""
    name = flag.replace("--no-", "--", 1)
    return name in {*ENGINE_FLAGS, _ADVISED} or flag[:2] in {*ENGINE_FLAGS, "-O"}
