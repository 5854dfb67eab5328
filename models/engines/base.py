"""What toolwire needs of an engine: ids, sampling and a grammar in; ids out."""

from collections.abc import AsyncGenerator, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol, runtime_checkable

from toolwire.models.constraints.demands import Constraints, GrammarReader
from toolwire.models.encoding.block_hashes import BlockHashing
from toolwire.models.ids import Ids
from toolwire.models.prompt.images.expansion import TEXT_ONLY, Placed
from toolwire.models.request.request import Adapter, Sampling
from toolwire.models.request.trace import Trace
from toolwire.parsers.grammar import ReasoningState


@dataclass(frozen=True, slots=True)
class Task:
    prompt: Ids
    sampling: Sampling
    """With every default filled in. Stop strings and choices are not the engine's business."""
    grammar: str | None = None
    """An xgrammar structural tag."""
    cache_salt: str | None = None
    block_hashes: list[bytes] | None = None
    replica: int | None = None
    """None where there is only one."""
    trace_headers: Mapping[str, str] | None = None
    adapter: Adapter | None = None
    images: Sequence[Placed] = ()
    reasoning: ReasoningState = "none"
    grammar_after_reasoning: Callable[[], str | None] | None = None
    """For an engine that holds no output before reasoning has ended. This blocks."""
    is_checked: bool = True
    """Whether the front end would notice an output that breaks the grammar."""
    key: str = ""
    """Stands for the API key."""
    admits_prose: bool = False
    """Whether the grammar holds only calls, if the model makes any."""
    written: int = 0
    """How many of the prompt's last tokens the model has written. The grammar has had those."""

    @property
    def written_ids(self) -> Sequence[int]:
        return self.prompt[len(self.prompt) - self.written :]


@dataclass(slots=True)
class Step:
    ids: Sequence[int]
    finish: Literal["stop", "length"] | None = None
    """After "stop", the last id is the stop token."""
    cached_tokens: int = 0
    logprobs: Sequence[Mapping[int, float]] | None = None
    patience: int = 0
    """Set by its reader: the engine may gather so many tokens for the next step."""
    is_free: bool = False
    """Whether the engine let these tokens past the task's grammar."""
    drafts: tuple[int, int] | None = None
    """With a finish: how many tokens were drafted for the whole task, and how many accepted."""


class GrammarLimits(Protocol):
    """Of an engine that enforces some grammars only in part. Both report what they give up."""

    def loosened(self, constraints: Constraints, trace: Trace) -> Constraints: ...

    def admit(self, task: Task, trace: Trace) -> None:
        """Raises RequestError for a grammar that would be neither enforced nor checked."""


@dataclass(frozen=True)
class EngineFacts:
    """What is known of an engine once it has loaded."""

    max_length: int
    stop_ids: frozenset[int]
    defaults: Mapping[str, Any]
    """The model's own sampling options."""
    hashing: BlockHashing | None = None
    """How its prefix cache is keyed, if it takes ready keys."""
    replicas: int = 1
    """How many prefix caches it has."""
    cache_tokens: Sequence[int | None] = ()
    """What each of them holds, where that is known."""
    offloads: bool = False
    """Whether what they evict can be loaded again."""
    batch_size: int = 1
    takes_adapters: bool = False
    max_images: int | None = 0
    """In one prompt. None if only a try can tell whether it takes any."""
    blindness: str = TEXT_ONLY
    """What to say if it takes none."""
    embedded_ids: int | None = None
    """How many ids the model has, which may be fewer than the tokenizer's. None if it checks."""
    takes_grammars: bool = True
    grammar_limits: GrammarLimits | None = None
    silent_replicas: Callable[[], Collection[int]] = frozenset
    """Gives those that do not answer now."""
    restarts_replicas: bool = False


Health = Literal["ready", "unreachable", "frozen", "dead"]
"""A restart would not mend an unreachable engine. A frozen one fails its tasks, but may recover."""


class Running(Protocol):
    """The engine of any model, whether it generates or not."""

    name: str

    def health(self) -> Health: ...

    def close(self) -> None: ...


class Engine(Running, GrammarReader, Protocol):
    """One that takes images is also a `Processor`. The protocols below are optional too."""

    def load(self) -> EngineFacts:
        """This blocks, often for minutes. Raises LoadError."""

    def generate(self, task: Task) -> AsyncGenerator[Step]:
        """Ends with a finish or raises RequestError. Closing the stream aborts the task.

        After a TaskLostError, another engine may go on from the steps so far.
        """


@runtime_checkable
class Reconnecting(Protocol):
    def reconnect(self) -> None:
        """Its process has died, and another has been started. This blocks, as `load` does."""


@runtime_checkable
class Listening(Protocol):
    def attach(self) -> None:
        """Called on the event loop once it has loaded, for what it must hear without a task."""


@runtime_checkable
class Measured(Protocol):
    def metrics(self) -> bytes:
        """Its own series, in Prometheus's text format. Runs off the event loop."""


@runtime_checkable
class Adapting(Protocol):
    """All three run off the event loop."""

    def adapters(self) -> Mapping[str, Adapter] | None:
        """By name. None until there has been one."""

    def load_adapter(self, name: str, path: str, replaces: bool, is_3d: bool) -> None:
        """Raises RequestError for one that cannot be used, which leaves all as it was."""

    def unload_adapter(self, name: str) -> None: ...


def eos_ids(*given: int | Sequence[int] | None) -> frozenset[int]:
    """Configurations hold one id, several or none."""
    lists = ([ids] if isinstance(ids, int) else ids or [] for ids in given)
    return frozenset(token_id for ids in lists for token_id in ids)
