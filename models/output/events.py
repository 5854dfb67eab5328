"""The one stream that every dialect reads: the parser's events, and what the engine adds."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from toolwire.parsers import Arguments, Reasoning, Text
from toolwire.parsers import Event as ParserEvent


class Logprob(NamedTuple):
    token: bytes
    logprob: float


@dataclass(slots=True)
class Tokens:
    """Sent only on request, before the events that these tokens gave."""

    ids: Sequence[int]
    logprobs: list[tuple[Logprob, list[Logprob]]] | None
    """Each token's own, and the likeliest ones in its place."""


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


Event = ParserEvent | Tokens | Finish
Batch = tuple[int, list[Event]]
"""A choice's index, and its events that became known together."""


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


def merged(events: Sequence[Event]) -> Iterator[Event]:
    """Join neighbours that carry the same kind of text."""
    for kind, run in itertools.groupby(events, type):
        if kind in (Text, Reasoning, Arguments):
            yield kind("".join([event.text for event in run]))  # type: ignore[union-attr]
        else:
            yield from run
