"""A request that has passed every check, with all that its generation needs."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Protocol

from toolwire.models.constraints.demands import Constraints
from toolwire.models.engines.base import Engine, EngineFacts, Step, Task
from toolwire.models.options import ModelOptions
from toolwire.models.output.thinking_budget import ThinkingBudget
from toolwire.models.request.trace import Trace
from toolwire.parsers import OutputParser


class Place(Protocol):
    """A choice's share of an engine, which is told how it is used."""

    replica: int | None
    has_called: bool

    def note(self, step: Step) -> None: ...


@dataclass(frozen=True)
class Site:
    """Where a job runs."""

    engine: Engine
    facts: EngineFacts
    options: ModelOptions

    def working_replicas(self) -> set[int]:
        count = self.facts.replicas if self.engine.health() == "ready" else 0
        return set(range(count)).difference(self.facts.silent_replicas())

    def expects_engine(self, was_lost: bool) -> bool:
        """Whether one that is down is worth waiting for. A new turn can as well be sent again."""
        options = self.options
        if options.engine_urls and not options.engine_socket:
            return options.restarts and was_lost
        return options.restarts or (self.facts.restarts_replicas and self.engine.health() != "dead")


@dataclass(frozen=True)
class Job:
    task: Task
    trace: Trace
    site: Site
    place: Callable[[int | None], AbstractAsyncContextManager[Place]]
    """Each choice enters it, which may mean waiting. Takes a replica to keep away from."""
    new_parser: Callable[[bool], OutputParser]
    """Takes whether the output begins in reasoning."""
    constraints: Constraints = field(default_factory=Constraints)
    several_calls: bool = True
    remember: Callable[[Sequence[int]], None] | None = None
    """Takes a turn that ended on its stop token."""
    content_stops: Sequence[str] = ()
    trims: bool = False
    token_bytes: Mapping[int, bytes] | None = None
    """The text of each token, if not the vocabulary's own."""
    budget: ThinkingBudget | None = None
    is_streamed: bool = True
    server_tools: Collection[str] = ()
    corrected: Callable[[str], Task] | None = None
    """The task again, with a prompt that tells the model of a fault. This blocks."""
    call_openers: Sequence[str] = ()
