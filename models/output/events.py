"""The one stream that every dialect reads: the parser's events, and what the engine adds."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from toolwire.models.engines.base import Step
from toolwire.models.ids import Ids
from toolwire.models.request.request import Sampling
from toolwire.models.request.trace import Finish, Notice
from toolwire.parsers import Arguments, Reasoning, Text
from toolwire.parsers import Event as ParserEvent


class Logprob(NamedTuple):
    token: bytes
    logprob: float
    shown_id: int | None = None


@dataclass(slots=True)
class Tokens:
    """Sent only on request, before the events that these tokens gave."""

    ids: Sequence[int]
    logprobs: list[tuple[Logprob, list[Logprob]]] | None
    """Each token's own, and the likeliest ones in its place."""


class Start(NamedTuple):
    """What is known of a request before the engine has begun."""

    prompt: Ids
    sampling: Sampling
    """With every default filled in."""


Event = ParserEvent | Tokens | Finish | Notice
Batch = tuple[int, list[Event]]
"""A choice's index, and its events that became known together."""


def tokens_of(
    step: Step, count: int, token_bytes: Mapping[int, bytes], sampling: Sampling
) -> Tokens:
    """The first `count` of a step."""
    ids = step.ids[:count]
    if step.logprobs is None:
        return Tokens(ids, None)
    logprobs, by_id = [], sampling.logprobs_by_id
    for token_id, known in zip(ids, step.logprobs, strict=False):
        likeliest = sorted(known, key=known.__getitem__, reverse=True)[: sampling.logprobs]
        own, *top = (
            Logprob(token_bytes[i], known[i], i if by_id else None) for i in [token_id, *likeliest]
        )
        logprobs.append((own, top))
    return Tokens(ids, logprobs)


def merged(events: Sequence[Event]) -> Iterator[Event]:
    """Join neighbours that carry the same kind of text."""
    for kind, run in itertools.groupby(events, type):
        if kind in (Text, Reasoning, Arguments):
            yield kind("".join([event.text for event in run]))  # type: ignore[union-attr]
        else:
            yield from run
