"""Drop the oldest rounds, in large steps that stay put."""

import bisect
import itertools
from collections.abc import Iterator, Sequence
from functools import cache

from toolwire.models.request.conversation import Message
from toolwire.models.request.errors import RequestError, prompt_too_long
from toolwire.models.request.tool_changes import carried
from toolwire.server.hosted.fitting import Truncated
from toolwire.server.turns.fitting.history import History
from toolwire.server.turns.fitting.scale import Scale, least

_ROUNDS_PER_STEP = 6
"""Each step costs one turn its cache."""


def truncate(
    messages: Sequence[Message], scale: Scale
) -> tuple[Sequence[Message], Truncated | None]:
    """Where a cut may lie depends only on the rounds before it. The first that fits is taken."""
    history = History(messages)
    weights = list(map(scale.weigh, history.rounds))
    if not weights or (sum(weights) <= scale.limit and scale.count(messages) <= scale.limit):
        return messages, None
    before = [0, *itertools.accumulate(weights)]

    def without(cut: int) -> list[Message]:
        (gone, kept), room = history.split(cut), scale.context // 8
        standing = history.standing(cut, scale.weight, room, room, needs_task=True)
        tools = [Message("user", tool_changes=changes)] if (changes := carried(gone)) else []
        return [*history.instructions, *standing, *tools, *kept]

    size = cache(lambda cut: scale.count(without(cut)))

    def first_fitting(cuts: list[int]) -> int | None:
        guess = bisect.bisect_left(
            cuts, before[-1] + scale.head - scale.limit, key=before.__getitem__
        )
        found = least(lambda at: size(cuts[at]) <= scale.limit, guess, len(cuts))
        return cuts[found] if found < len(cuts) else None

    cuts, step = [0], max(scale.ceiling - scale.head, 0)
    while True:  # If even the last step leaves too much, smaller ones follow it.
        step //= 2
        cuts = list(_cuts(weights, cuts[-1], step))
        if (cut := first_fitting(cuts)) is not None or cuts[-1] == len(weights) - 1:
            break
    if cut is None and size(cut := cuts[-1]) >= scale.context:
        raise _hopeless(size(cut), scale)
    return (without(cut), Truncated(cut, before[cut])) if cut else (messages, None)


def _cuts(weights: Sequence[int], start: int, step: int) -> Iterator[int]:
    """Large rounds stretch a step by up to a half, so that it still lasts for several turns."""
    yield start
    passed = 0
    for at in range(start + 1, len(weights)):
        passed += weights[at - 1]
        is_full = passed >= step and at - start >= _ROUNDS_PER_STEP
        if is_full or passed + weights[at] > 1.6 * step:
            start, passed = at, 0
            yield at


def _hopeless(tokens: int, scale: Scale) -> RequestError:
    error = prompt_too_long(tokens, scale.context - 1)
    error.message += (
        f", even without its earlier rounds: the instructions and tools take {scale.head} tokens, "
        "and the user's last request and the last round are never dropped"
    )
    return error
