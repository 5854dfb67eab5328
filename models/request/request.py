"""What a client asks of a model, whichever dialect it came in."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from toolwire.models.request.conversation import Conversation
from toolwire.parsers.grammar import Answer


class Adapter(NamedTuple):
    """A LoRA adapter that an engine has loaded."""

    name: str
    id: int
    """New with each load, so that other weights under an old name get a cache of their own."""
    path: str
    """Where the engine reads it."""
    is_3d: bool = False
    """vLLM's `is_3d_lora_weight`."""


class Scope(NamedTuple):
    """Requests share cached work only within one scope."""

    key: str = ""
    """Stands for the API key, and is never the key itself."""
    salt: str = ""
    adapter: Adapter | None = None


@dataclass(frozen=True, slots=True)
class Sampling:
    """None leaves an option to the model's own default."""

    max_tokens: int | None = None
    temperature: float | None = None
    top_p: float | None = None
    top_k: int | None = None
    min_p: float | None = None
    repetition_penalty: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    seed: int | None = None
    min_tokens: int = 0
    ignore_eos: bool = False
    stop: Sequence[str] = ()
    keep_stop: bool = False
    stop_token_ids: Sequence[int] = ()
    logit_bias: Mapping[int, float] = field(default_factory=dict)
    logprobs: int | None = None
    """How many alternatives to report beside each token."""
    token_ids: bool = False
    """Whether to report the ids that were generated."""
    logprobs_by_id: bool | None = None
    """Whether logprobs name a token by its id. None leaves that to the operator."""
    choices: int = 1
    priority: int = 0
    thinking_budget: int | None = None
    """The most tokens of reasoning."""

    @property
    def wants_tokens(self) -> bool:
        return self.logprobs is not None or self.token_ids


@dataclass(frozen=True, slots=True)
class ToolChoice:
    mode: Literal["auto", "none", "required"] = "auto"
    names: Sequence[str] | None = None
    """The tools that may be called, if not all."""
    several: bool = True
    is_forced: bool = False
    """The one name says what comes first, and does not limit the rounds after it."""


@dataclass(frozen=True, slots=True)
class PlainPrompt:
    """Text or ids to go on from, with no template and no parser."""

    given: str | list[int]
    add_special_tokens: bool = True
    skip_special_tokens: bool = True


@dataclass(frozen=True, slots=True)
class Request:
    conversation: Conversation
    sampling: Sampling = field(default_factory=Sampling)
    tool_choice: ToolChoice = field(default_factory=ToolChoice)
    answer: Answer | None = None
    scope: Scope = field(default_factory=Scope)
    plain: PlainPrompt | None = None
    """Takes the conversation's place."""
    correction: str | None = None
    """What was wrong with the output that is being written again."""
    server_tools: Collection[str] = ()
    """A client sees a call to one of these only once it is whole."""

    @property
    def may_call(self) -> bool:
        choice = self.tool_choice
        return bool(self.conversation.tools) and choice.mode != "none" and choice.names != []

    @property
    def answer_kind(self) -> str | None:
        return self.answer.kind if self.answer else None

    @property
    def is_exact(self) -> bool:
        """Whether its answer keeps the whitespace at its ends."""
        return self.answer_kind in ("choice", "regex", "grammar")
