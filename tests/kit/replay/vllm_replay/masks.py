"""What a scripted model does under a grammar's bitmask."""

from collections.abc import Sequence

import numpy

from vllm_replay.scripts import Playback

Mask = Sequence[int]


def allows(mask: Mask, token: int) -> bool:
    return bool(int(mask[token // 32]) >> token % 32 & 1)


def obeying(token: int, mask: Mask | None, size: int) -> int:
    """In place of a forbidden token comes the last such id, on which vLLM fails the request.

    The token itself would pass wherever a mask is stricter than its grammar.
    """
    if mask is None or allows(mask, token):
        return token
    return int(numpy.flatnonzero(_bits(mask, size) == 0)[-1])


def at_random(playback: Playback, mask: Mask | None, size: int) -> int:
    """Any allowed token. Half of the time it is one of the script's, so that strings end."""
    choose = playback.chance.choice
    liked = [token for token in playback.tokens if mask is None or allows(mask, token)]
    if liked and playback.chance.random() < 0.5:
        return choose(liked)
    allowed = range(size) if mask is None else numpy.flatnonzero(_bits(mask, size))
    return int(allowed[playback.chance.randrange(len(allowed))])


def _bits(mask: Mask, size: int) -> numpy.ndarray:
    return numpy.unpackbits(numpy.asarray(mask).view(numpy.uint8), bitorder="little")[:size]
