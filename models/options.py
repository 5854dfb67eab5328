"""How a model is to be served."""

import argparse
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from toolwire.models.request.conversation import Effort, Json
from toolwire.models.request.request import Request
from toolwire.parsers import Format, OutputParser

EngineName = Literal["auto", "vllm", "transformers"]
Drafts = Literal["auto", "on", "off"]
StrictLevel = Literal["auto", "function", "parameter"]
ParserFactory = Callable[[Sequence[Json], bool], OutputParser]
"""Takes a request's tool definitions, and whether the prompt opened reasoning."""


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    engine: EngineName = "auto"
    engine_flags: Sequence[str] = ()
    vllm_flags: Sequence[str] = ()
    """Like `engine_flags`, but left out if another engine is chosen."""
    inherited: Sequence[str] = ()
    """The flags that a listed model has only because all have them."""
    engine_urls: Sequence[str] = ()
    """vLLM servers that already run. With any, no engine is started."""
    engine_api_key: str | None = field(default=None, repr=False)
    engine_models: Sequence[str] = ()
    """Further names and paths under which they have this model."""
    trust_engine_tokenizer: bool = False
    """Use a server that does not show its tokenizer."""
    engine_schema_limit: int = 0
    """How many parts of tools' schemas a grammar for them may hold. 0 sets no limit."""
    engine_socket: str | None = None
    """Set if the one server is a child of `toolwire serve`, which listens there."""
    engine_timeout: float = 300
    """Seconds of silence after which an engine counts as frozen. 0 waits for ever."""
    max_hold: float = 120
    """The most seconds that a turn waits for room in the KV cache. 0 holds none."""
    gpus: Sequence[int] | None = None
    """The only ones that its engine sees. None for all."""
    drafts: Drafts = "auto"
    """Whether vLLM drafts with `suffix`, unless it is given another drafter."""
    served_model_names: Sequence[str] = ()
    name_patterns: Sequence[str] = ()
    """The served names that hold a `*` are moved here."""
    restarts: bool = False
    """Whether an engine that has died is started again."""
    restart_wait: float = 120
    """The most seconds that a request waits for an engine to come back."""
    adapters: tuple[tuple[str, str], ...] = ()
    """The name and path of each LoRA adapter. The engine needs `--enable-lora` for them."""
    chat_template: str | None = None
    chat_template_kwargs: Mapping[str, Any] = field(default_factory=dict)
    format: Format | str | None = None
    reasoning_parser: str | None = None
    parser: ParserFactory | None = None
    tool_strict_level: StrictLevel = "parameter"
    encoding_cache_mb: int = 384
    turn_cache_mb: int = 64
    allowed_media_domains: Sequence[str] = ()
    allowed_local_media_path: str = ""
    max_image_mb: int = 20
    max_image_pixels: int = 80_000_000
    exclude_tools_when_tool_choice_none: bool = False
    reasoning_effort_map: Mapping[str, Effort] = field(default_factory=dict)
    return_tokens_as_token_ids: bool = False

    def __post_init__(self) -> None:
        if patterns := [name for name in self.served_model_names if "*" in name]:
            names = [name for name in self.served_model_names if "*" not in name]
            object.__setattr__(self, "served_model_names", names)
            object.__setattr__(self, "name_patterns", patterns)

    @property
    def history_cache_bytes(self) -> int:
        """For each of a history's four forms: messages, pieces, prompt and block hashes."""
        return (self.encoding_cache_mb << 20) // 4

    def applied_to(self, request: Request) -> Request:
        conversation = request.conversation
        if self.exclude_tools_when_tool_choice_none and request.tool_choice.mode == "none":
            conversation = replace(conversation, tools=[], showing=None)
        if effort := self.reasoning_effort_map.get(conversation.effort or ""):
            conversation = replace(conversation, effort=effort)
        if self.return_tokens_as_token_ids and request.sampling.logprobs_by_id is None:
            request = replace(request, sampling=replace(request.sampling, logprobs_by_id=True))
        if conversation is request.conversation:
            return request
        return replace(request, conversation=conversation)


def token_count(text: str) -> int | None:
    """As in vLLM: 8k is 8,000, 8K is 8,192, and auto is the model's own length."""
    if text.lower() in ("auto", "-1"):
        return None
    if scaled := re.fullmatch(r"\d+(\.\d+)?[kmgt]|\d+[KMGT]", text):
        unit = (1000 if text[-1].islower() else 1024) ** " kmgt".index(text[-1].lower())
    if (count := int(float(text[:-1]) * unit) if scaled else int(text)) < 1:
        raise ValueError(f"{text!r} is not a number of tokens")
    return count


def without_idle_negations(words: Sequence[str], parser: argparse.ArgumentParser) -> list[str]:
    """`false` in a --config file becomes --no-NAME. A switch that lacks it is off anyway."""
    known = parser._option_string_actions
    idle = {f"--no-{name[2:]}" for name in known if known[name].nargs == 0} - known.keys()
    return [word for word in words if word not in idle]
