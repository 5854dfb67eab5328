"""Name a mistake at once, where the engine would take half a minute to get to it."""

import argparse
import re
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from importlib.metadata import distributions, entry_points
from importlib.util import find_spec
from pathlib import Path

from toolwire.cli import UsageError
from toolwire.cli.serve.engine_flag_names import ENGINE_FLAGS, VLLM_VERSION
from toolwire.models.checkpoint import hub_files, names

# What other servers, and older vLLMs, call it.
_OTHER_NAMES = {
    "-p": "--port",
    "-m": "--model",
    "--model-path": "--model",
    "--model-id": "--model",
    "--tp": "-tp",
    "--tp-size": "--tensor-parallel-size",
    "--ctx-size": "--max-model-len",
    "--context-length": "--max-model-len",
    "--guided-decoding-backend": "--structured-outputs-config",
}


def check_engine_flags(words: Sequence[str], own: Collection[str]) -> None:
    for word in words:
        flag = re.match(r"--?[A-Za-z][\w-]*(?=[.=]|$)", word)
        if not flag or _is_engines(flag[0]) or _is_a_plugins(flag[0]):
            continue
        known = sorted(name for name in {*own, *ENGINE_FLAGS} if not name.startswith("--no-"))
        long = "--" + flag[0].lstrip("-").lower()
        begun = [name for name in known if name.startswith(long)]
        close = begun[:3] or get_close_matches(long, known, 1, cutoff=0.8)
        if meant := _OTHER_NAMES.get(flag[0]) or " or ".join(close):
            raise UsageError(f"there is no flag {flag[0]}; did you mean {meant}?")
        if all(vllm.version.startswith(VLLM_VERSION) for vllm in distributions(name="vllm")):
            raise UsageError(f"there is no flag {flag[0]}; see --help")


def check_model(flags: argparse.Namespace, engine_flags: Sequence[str]) -> None:
    """Raises LoadError. With a tokenizer from elsewhere, the model is the engine's business."""
    source, _ = hub_files.read_source_flags(engine_flags)
    names.check_name(source.tokenizer or flags.model)
    if not source.tokenizer:
        hub_files.check_exists(flags.model, source)


def _is_engines(flag: str) -> bool:
    """vLLM also takes any unambiguous beginning of a flag, and -O3 for -O 3."""
    name = flag.replace("--no-", "--", 1)
    if name in ENGINE_FLAGS or flag.startswith("-O") or flag[:2] in ENGINE_FLAGS:
        return True
    return sum(known.startswith(name) for known in ENGINE_FLAGS) == 1


def _is_a_plugins(flag: str) -> bool:
    """A platform's plugin may add flags. Importing it takes as long as vLLM, so it is only read."""
    for plugin in entry_points(group="vllm.platform_plugins"):
        package = find_spec(plugin.module.partition(".")[0])
        folders = (package and package.submodule_search_locations) or ()
        for file in (file for folder in folders for file in Path(folder).rglob("*.py")):
            if re.search(rf"""["']{flag}["']""".encode(), file.read_bytes()):
                return True
    return False
