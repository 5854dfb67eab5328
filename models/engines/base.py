"""What toolwire needs of an engine: ids, sampling and a grammar in; ids out."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from toolwire.models.ids import Ids
from toolwire.models.request.request import Sampling


@dataclass(frozen=True, slots=True)
class Task:
    prompt: Ids
    sampling: Sampling
    """With every default filled in. Stop strings and choices are not the engine's business."""
    grammar: str | None = None
    """An xgrammar structural tag."""
    cache_salt: str | None = None
    block_hashes: list[bytes] | None = None


@dataclass(slots=True)
class Step:
    ids: Sequence[int]
    finish: Literal["stop", "length"] | None = None
    """After "stop", the last id is the stop token."""
    cached_tokens: int = 0
    logprobs: Sequence[Mapping[int, float]] | None = None


class Engine(Protocol):
    name: str
    max_length: int
    stop_ids: frozenset[int]
    defaults: Mapping[str, Any]
    """The model's own sampling options. Like the two above, known once it is loaded."""

    @property
    def dead(self) -> bool: ...

    def load(self) -> None: ...

    def check_grammar(self, grammar: str) -> None:
        """Raise ValueError or RuntimeError if it cannot be used. Runs off the event loop."""

    def block_hashes(self, prompt: Ids, salt: str | None) -> list[bytes] | None:
        """The prompt's keys in the prefix cache, if the engine takes any. Runs off the loop."""

    def generate(self, task: Task) -> AsyncGenerator[Step]:
        """Ends with a finish or raises RequestError. Closing the stream aborts the task."""

    def close(self) -> None: ...


def eos_ids(*given: int | Sequence[int] | None) -> frozenset[int]:
    """Configurations hold one id, several or none."""
    lists = ([ids] if isinstance(ids, int) else ids or [] for ids in given)
    return frozenset(token_id for ids in lists for token_id in ids)
