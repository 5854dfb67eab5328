"""What was decided on a request's way, and how it ended. The log line and the metrics read it."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, get_args

from toolwire.models.request.errors import RequestError

Cache = Literal["message", "encoding", "prompt", "block", "turn", "grammar", "replica", "image"]
CallOutcome = Literal["valid", "invalid", "cut"]
CACHES, CALL_OUTCOMES = get_args(Cache), get_args(CallOutcome)


@dataclass(slots=True)
class Usage:
    prompt_tokens: int = 0
    cached_tokens: int = 0
    completion_tokens: int = 0
    reasoning_tokens: int = 0


@dataclass(slots=True)
class Finish:
    reason: Literal["stop", "length", "tool_calls"]
    usage: Usage
    stop_string: str | None = None


@dataclass(slots=True)
class Trace:
    hits: Counter[Cache] = field(default_factory=Counter)
    misses: Counter[Cache] = field(default_factory=Counter)
    adaptations: list[str] = field(default_factory=list)
    """Why the template could not take the conversation as it came."""
    images: int = 0
    """How many the model is shown."""
    images_left_out: list[str] = field(default_factory=list)
    """For each that has become a note, why."""
    grammar_seconds: float | None = None
    """None unless this request had a grammar built."""
    calls: list[CallOutcome] = field(default_factory=list)
    finishes: list[Finish] = field(default_factory=list)
    propagated: dict[str, str] = field(default_factory=dict)
    """The client's `traceparent` and `tracestate`."""
    is_abandoned: bool = False
    first_output_seconds: float | None = None
    start: float = field(default_factory=time.perf_counter)

    @property
    def seconds(self) -> float:
        return time.perf_counter() - self.start

    def check_wanted(self) -> None:
        """Between the stages of work that cannot be interrupted."""
        if self.is_abandoned:
            raise RequestError("the client has left")

    def looked_up(self, cache: Cache, hits: int, of: int = 1) -> None:
        self.hits[cache] += hits
        self.misses[cache] += of - hits


def total_usage(finishes: Sequence[Finish], per_prompt: int | None = None) -> Usage:
    """Choices share their prompt: all of them, or each `per_prompt` in a row."""
    usages, step = [finish.usage for finish in finishes], per_prompt or len(finishes)
    groups = [usages[start : start + step] for start in range(0, len(usages), step)]
    return Usage(
        sum(group[0].prompt_tokens for group in groups),
        sum(min(usage.cached_tokens for usage in group) for group in groups),
        sum(usage.completion_tokens for usage in usages),
        sum(usage.reasoning_tokens for usage in usages),
    )
