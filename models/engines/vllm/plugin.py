"""The vLLM plugin that puts our grammars into the engine cores. Under `vllm serve` it is idle.

A core without it, such as one on a node that lacks toolwire, compiles the same tags with xgrammar.
"""

import os

_SWITCH = "TOOLWIRE_LAUNCHED"


def enable() -> None:
    """For this process and those that it starts. Call it before vLLM loads its plugins."""
    os.environ[_SWITCH] = "1"
    copied = os.environ.get("VLLM_RAY_EXTRA_ENV_VARS_TO_COPY", "")
    os.environ["VLLM_RAY_EXTRA_ENV_VARS_TO_COPY"] = f"{copied},{_SWITCH}"
    if "VLLM_PLUGINS" in os.environ:
        os.environ["VLLM_PLUGINS"] += ",toolwire"


def register() -> None:
    if _SWITCH in os.environ:
        from toolwire.models.engines.vllm import draft_limits, grammars

        grammars.install()
        draft_limits.install()
