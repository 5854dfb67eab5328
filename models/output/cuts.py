"""Go on from a cut: a new task takes the tokens so far as part of its prompt.

The thinking budget, rewrites and a move to another engine all do so.
"""

import bisect
import itertools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from toolwire.models.engines.base import Task
from toolwire.models.ids import packed
from toolwire.models.request.trace import Trace


def going_on(task: Task, generated: Sequence[int], spent: int | None = None) -> Task:
    """The rest of the task, under what remains of its grammar.

    `spent` tokens count against its limit, if those are more than the ones that are kept.
    """
    sampling = task.sampling
    most = (sampling.max_tokens or 0) - (len(generated) if spent is None else spent)
    least = min(max(sampling.min_tokens - len(generated), 0), most)
    return replace(
        task,
        prompt=task.prompt + packed(generated),
        sampling=replace(sampling, max_tokens=most, min_tokens=least),
        block_hashes=None if generated else task.block_hashes,
        written=task.written + len(generated),
    )


def after_reasoning(task: Task, generated: Sequence[int], grammar: str | None, spent: int) -> Task:
    """The same where reasoning has ended, and `grammar` begins. No tokens change nothing."""
    rest = going_on(task, generated, spent)
    return replace(rest, grammar=grammar, written=0, reasoning="none") if generated else rest


def report_penalties(task: Task, trace: Trace, when: str) -> None:
    """These two count the tokens of an output, and not those of its prompt."""
    for penalty in "presence_penalty", "frequency_penalty":
        if getattr(task.sampling, penalty):
            trace.depart("weakened", penalty, f"it starts anew {when}")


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
