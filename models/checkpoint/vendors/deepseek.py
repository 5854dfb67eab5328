"""DeepSeek's Python encoders, for the checkpoints that come without a template."""

import importlib.util
import runpy
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from toolwire.models.prompt.template import failures_as_refusals
from toolwire.models.request.conversation import Json
from toolwire.models.request.errors import LoadError

VERSIONS = {
    "DeepseekV32ForCausalLM": "v32",
    "DeepseekV4ForCausalLM": "v4",
    "DeepseekV4ForConditionalGeneration": "v4",
    "DeepseekV41ForCausalLM": "v41",
}
_NEAREST_EFFORT = {
    "v4": {"minimal": "low", "medium": "low", "xhigh": "high"},
    "v41": {"minimal": "low", "medium": "low"},
}
_NEW_TURN = ("<｜Assistant｜><think>", "<｜Assistant｜></think>")


class DeepSeekEncoder:
    def __init__(self, version: str) -> None:
        self._version = version
        self.origin = f"DeepSeek's encoder ({version}), as vLLM ships it"
        self.source = "｜DSML｜ <think> </think> thinking enable_thinking reasoning_effort"
        # Importing it as part of vLLM would import torch.
        vllm = importlib.util.find_spec("vllm")
        if not (vllm and vllm.origin):
            raise LoadError(
                "this model's prompt encoder is in vLLM; install it, or use --chat-template"
            )
        path = Path(vllm.origin).with_name("tokenizers") / f"deepseek_{version}_encoding.py"
        self._encode = runpy.run_path(str(path))["encode_messages"]

    def render(
        self, messages: Sequence[Json], tools: Sequence[Json] | None, options: Mapping[str, Any]
    ) -> str:
        given = list(messages)
        if tools and self._version != "v32" and given and given[0]["role"] == "system":
            given[0] = given[0] | {"tools": tools}
        elif tools:
            given.insert(0, {"role": "system", "content": "", "tools": tools})
        with failures_as_refusals():
            text: str = self._text(given, options)
        if not options["add_generation_prompt"]:
            return text.removesuffix(_NEW_TURN[0]).removesuffix(_NEW_TURN[1])
        return text

    def _text(self, messages: list[Json], options: Mapping[str, Any]) -> Any:
        effort = options.get("reasoning_effort") or "high"
        switches = [options[key] for key in ("thinking", "enable_thinking") if key in options]
        thinks = effort != "none" and (any(switches) if switches else self._version != "v32")
        mode = "thinking" if thinks else "chat"
        if self._version == "v32":
            is_asked_anew = messages[-1]["role"] == "user"
            return self._encode(_with_reasoning(messages), mode, drop_thinking=is_asked_anew)
        effort = _NEAREST_EFFORT[self._version].get(effort, effort) if thinks else None
        drop = options.get("drop_thinking", True)
        return self._encode(messages, mode, drop_thinking=drop, reasoning_effort=effort)


def _with_reasoning(messages: list[Json]) -> list[Json]:
    """V3.2 refuses a plain reply without reasoning since the last question. A newline will do."""
    return [
        message if "tool_calls" in message else {"reasoning": "\n"} | message
        for message in messages
    ]
