"""Go on from a cut: a new task takes the tokens so far as part of its prompt.

The prefix cache holds nearly all of that prompt.
"""

import bisect
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from toolwire.models.engines.base import Task
from toolwire.models.ids import packed


def after_reasoning(task: Task, generated: Sequence[int], grammar: str | None, spent: int) -> Task:
    """`spent` tokens count against the task's limits."""
    sampling = task.sampling
    most, least = (sampling.max_tokens or 0) - spent, max(sampling.min_tokens - len(generated), 0)
    return replace(
        task,
        prompt=task.prompt + packed(generated),
        sampling=replace(sampling, max_tokens=most, min_tokens=min(least, most)),
        grammar=grammar,
        block_hashes=None if generated else task.block_hashes,
        reasoning="none",
    )


def tokens_before(
    ids: Sequence[int], token_bytes: Mapping[int, bytes], text: str, openers: Iterable[str] = ()
) -> int | None:
    """How many tokens stand before the last `text`, or before the opener that leads it."""
    pieces = [token_bytes[token] for token in ids]
    output = b"".join(pieces)
    if not text or (at := output.rfind(text.encode(errors="replace"))) < 0:
        return None
    found = (output.rfind(opener, 0, at + len(opener)) for opener in map(str.encode, openers))
    at = max((place for place in found if place >= 0), default=at)
    return bisect.bisect_right([*itertools.accumulate(map(len, pieces))], at)
