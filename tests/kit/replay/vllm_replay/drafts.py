"""Speculative decoding: propose tokens, and check them as vLLM's rejection sampler does."""

import os
from collections.abc import Sequence
from itertools import chain
from typing import Any

from vllm_replay.masks import Mask, allows, at_random, obeying
from vllm_replay.scripts import Playback


def drafter(config: Any) -> str | None:
    """`suffix` drafts as on a GPU, but only with REPLAY_DRAFTS. Any other method reads the script.

    So by default a step is one token for every server, whatever toolwire configures.
    """
    if not config.speculative_config or os.environ.get("REPLAY_WEIGHTS"):
        return None
    if config.speculative_config.method != "suffix":
        return "script"
    return "suffix" if os.environ.get("REPLAY_DRAFTS") else None


def propose(playback: Playback, count: int) -> list[int]:
    """The script's next tokens, of which every few are wrong.

    A wrong one comes from elsewhere in the script, so a grammar allows some and refuses others.
    """
    if playback.chance:
        return playback.chance.choices(playback.tokens, k=count)
    tokens, every = playback.tokens, playback.wrong_every
    places = range(playback.position, min(playback.position + count, len(tokens)))
    return [
        tokens[(7 * at + 3) % len(tokens)] if every and at % every == every - 1 else tokens[at]
        for at in places
    ]


def verify(
    playback: Playback, drafts: Sequence[int], masks: Sequence[Mask] | None, size: int, bends: bool
) -> list[int]:
    """The drafts that the model agrees with, and then one token of its own.

    A model that `bends` prefers the script's `tempted` tokens wherever the mask allows one. Where
    the mask refuses the script, it takes the lowest id left. So any wrong mask shows.
    """
    sampled = []
    for row, draft in enumerate([*drafts, None]):
        token = playback.tokens[min(playback.position, len(playback.tokens) - 1)]
        playback.position += 1
        if playback.chance:
            token = at_random(playback, None if masks is None else masks[row], size)
        elif masks is not None and not bends:
            token = obeying(token, masks[row], size)
        elif masks is not None:
            liked = chain(playback.tempted, [token], range(32 * len(masks[row])))
            token = next((each for each in liked if allows(masks[row], each)), token)
        sampled.append(token)
        if token != draft:
            break
    return sampled
