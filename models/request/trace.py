"""What was decided on a request's way, and how it ended: for the log, metrics and console."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

from toolwire.models.ids import Ids
from toolwire.models.request.departures import Departure, Kind
from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import Request, Sampling
from toolwire.parsers.reading.faults import Fault

Cache = Literal["message", "encoding", "prompt", "block", "turn", "grammar", "replica", "image"]
CallOutcome = Literal["valid", "invalid", "unchecked", "cut"]
Ending = Literal["stop", "length", "tool_calls", "paused", "context"]
"""Only a turn of several rounds ends in the last two: at its limit of rounds, or with no room."""
FailoverOutcome = Literal["moved", "lost"]
Stage = Literal["receive", "read", "prepare", "wait"]
CACHES, CALL_OUTCOMES = get_args(Cache), get_args(CallOutcome)
FAILOVER_OUTCOMES = get_args(FailoverOutcome)


class CacheUse(NamedTuple):
    """Of one replica's KV cache. The first three count tokens, and the others turns."""

    size: int
    running: int
    paused: int
    """What ended turns have left."""
    held: int
    own_held: int
    """Of the key that asks."""


@dataclass(slots=True)
class Usage:
    prompt_tokens: int = 0
    cached_tokens: int = 0
    completion_tokens: int = 0
    reasoning_tokens: int = 0


@dataclass(slots=True)
class Finish:
    reason: Ending
    usage: Usage
    stop_string: str | None = None
    error: RequestError | None = None
    """What cut short a turn whose output the client must still get."""


class Notice:
    """An event that tells of the server's own work within a turn."""

    __slots__ = ()

    @property
    def topic(self) -> str:
        """Chooses who writes it, in each dialect."""
        raise NotImplementedError


@dataclass(slots=True)
class Attempt:
    """A call that the model began."""

    name: str
    arguments: list[str]
    verdict: CallOutcome | Literal["open", "dropped"] = "open"
    fault: str | None = None
    raw: str = ""


class Rewrite(NamedTuple):
    """An output that was given up and written again."""

    ids: list[int]
    attempts: int
    """How many calls had been begun by then."""
    fault: str


@dataclass(slots=True)
class Written:
    """One choice, as far as it has got."""

    ids: list[int]
    events: list[object] = field(default_factory=list)
    attempts: list[Attempt] = field(default_factory=list)
    rewrites: list[Rewrite] = field(default_factory=list)
    faults: Sequence[Fault] = ()
    cached_tokens: int | None = None
    finish: Finish | None = None


@dataclass(slots=True)
class Round:
    """A generation that has begun. Its times are in seconds from the request's start."""

    request: Request
    prompt: Ids
    sampling: Sampling
    has_grammar: bool
    choices: Sequence[Written]
    is_summary: bool = False
    started: float = 0
    first_output: float | None = None
    ended: float | None = None


@dataclass(slots=True)
class Details:
    """What is noted only of a request that is recorded. It holds users' text."""

    model: str | None = None
    requests: Sequence[Request] = ()
    decompressed: bytearray | None = None
    """The body, if it came compressed."""
    prompt: "Ids | None" = None
    sampling: Sampling | None = None
    has_grammar: bool = False
    """These three are of the generation that was prepared last."""
    choices: list[Written] = field(default_factory=list)
    hosted: Sequence[object] = ()
    """What names the tools that the server runs. It holds credentials."""
    rounds: list[Round] = field(default_factory=list)
    notices: list[tuple[int, Notice]] = field(default_factory=list)
    """Each with the number of rounds that had begun by then."""
    ending: Ending | None = None
    """These four are only of a turn that may have several rounds."""
    stages: dict[Stage, float] = field(default_factory=dict)
    """When each ended, in seconds from the start."""


@dataclass(slots=True)
class Trace:
    hits: Counter[Cache] = field(default_factory=Counter)
    misses: Counter[Cache] = field(default_factory=Counter)
    departures: list[Departure] = field(default_factory=list)
    images: int = 0
    """How many the model is shown."""
    drafted_tokens: int = 0
    accepted_drafts: int = 0
    """These two count the tasks that a local vLLM ran to their end."""
    grammar_seconds: float | None = None
    """None unless this request had a grammar built."""
    calls: list[CallOutcome] = field(default_factory=list)
    failovers: list[FailoverOutcome] = field(default_factory=list)
    """One for each time that a choice has lost its engine."""
    finishes: list[Finish] = field(default_factory=list)
    generated: list[list[int]] = field(default_factory=list)
    """Each choice's ids so far."""
    spent: Usage = field(default_factory=Usage)
    """What engines have done so far, in generations that go on or never end too."""
    reserve: Callable[[int, Sequence[int]], None] = lambda prompt_tokens, longest_replies: None
    """Called before each piece of work for an engine. Raises RequestError at the key's limit."""
    weight: float = 1
    """Of its key, in the scheduler."""
    details: Details | None = None
    propagated: dict[str, str] = field(default_factory=dict)
    """The client's `traceparent` and `tracestate`."""
    has_rounds: bool = False
    """Whether its generations follow each other, each with a prompt of its own."""
    is_abandoned: bool = False
    is_held: bool = False
    held_seconds: float = 0
    held_behind: CacheUse | None = None
    """What it found when it was held, if it is recorded."""
    first_output_seconds: float | None = None
    start: float = field(default_factory=time.perf_counter)

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.start

    @property
    def usage(self) -> Usage:
        """Of all the generations that have ended."""
        return total_usage(self.finishes, 1 if self.has_rounds else None)

    def passed(self, stage: Stage) -> None:
        if self.details:
            self.details.stages.setdefault(stage, self.seconds)

    def check_wanted(self) -> None:
        """Between the stages of work that cannot be interrupted."""
        if self.is_abandoned:
            raise RequestError("the client has left")

    def depart(self, kind: Kind, subject: str, reason: str) -> None:
        self.departures.append(Departure(kind, subject, reason))

    def looked_up(self, cache: Cache, hits: int, of: int = 1) -> None:
        self.hits[cache] += hits
        self.misses[cache] += of - hits


def total_usage(finishes: Sequence[Finish], per_prompt: int | None = None) -> Usage:
    """Choices share their prompt: all of them, or each `per_prompt` in a row."""
    usages, step = [finish.usage for finish in finishes], per_prompt or len(finishes) or 1
    groups = [usages[start : start + step] for start in range(0, len(usages), step)]
    return Usage(
        sum(group[0].prompt_tokens for group in groups),
        sum(min(usage.cached_tokens for usage in group) for group in groups),
        sum(usage.completion_tokens for usage in usages),
        sum(usage.reasoning_tokens for usage in usages),
    )
