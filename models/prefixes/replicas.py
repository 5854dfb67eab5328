"""Keep a conversation on the data-parallel replica that holds its cache.

A prompt continues a conversation if it begins with the whole of an earlier prompt. Sharing a
system prompt and tools is less than that, so new conversations spread over the replicas.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice

from cachetools import LRUCache

from toolwire.models.metrics import CacheCounter

# Templates may drop a prompt's last tokens, such as an opened <think>, from the next prompt.
_ENDING = 16
_SHORTEST_TURN = 8
# An ending's position is filed at each of these resolutions, so that few probes find it again.
_STEPS = (4096, 256, 16, 1)
_MAX_PROBES = 512
# Hashing all of a long prompt would hold up the event loop. Take its end, and samples of the rest.
_EXACT_TOKENS, _SAMPLES = 2048, 256
_REMEMBERED_PROMPTS = 20_000
# Moving costs a whole prefill, so a replica has to be well above the least loaded one.
_LOAD_FACTOR, _LOAD_MARGIN = 1.5, 8


class Replicas:
    def __init__(self, count: int, batch_size: int, control_ids: Collection[int] = ()) -> None:
        self._open = [0] * count
        self._batch_size = batch_size
        self._rotation = list(range(count))
        self._homes = _Homes(control_ids)
        self._lookups = CacheCounter("replica")

    @contextmanager
    def place(self, prompt: Sequence[int], salt: str | None) -> Iterator[int]:
        """The rank that is to run a prompt. The request counts as its load until the block ends."""
        rank = self._homes.find(prompt, salt)
        if rank is None or self._is_overloaded(rank):
            self._lookups.misses.inc()
            rank = self._least_loaded()
        else:
            self._lookups.hits.inc()
        self._homes.remember(prompt, salt, rank)
        self._open[rank] += 1
        try:
            yield rank
        finally:
            self._open[rank] -= 1

    def _is_overloaded(self, rank: int) -> bool:
        load, least = self._open[rank], min(self._open)
        would_wait = least < self._batch_size <= load
        return would_wait or load >= _LOAD_FACTOR * least + _LOAD_MARGIN

    def _least_loaded(self) -> int:
        """Equally loaded replicas take turns."""
        rank = min(self._rotation, key=self._open.__getitem__)
        self._rotation.remove(rank)
        self._rotation.append(rank)
        return rank


class _Homes:
    """Where recent prompts ran. A wrong answer costs a cache miss, so hashes may collide."""

    def __init__(self, control_ids: Collection[int]) -> None:
        self._control_ids = frozenset(control_ids)
        self._ranks: LRUCache[int, int] = LRUCache(_REMEMBERED_PROMPTS)
        self._before_control: LRUCache[int, tuple[int, int]] = LRUCache(_REMEMBERED_PROMPTS * 4)
        self._signposts: LRUCache[int, None] = LRUCache(_REMEMBERED_PROMPTS * len(_STEPS))

    def remember(self, prompt: Sequence[int], salt: str | None, rank: int) -> None:
        cut = len(prompt) - _ENDING
        if cut < 0:
            return
        for step in _STEPS:
            self._signposts[_signpost(prompt, salt, cut - cut % step, step)] = None
        start, ending = _fingerprint(prompt, salt, cut), prompt[cut:]
        self._ranks[hash((start, *ending))] = rank
        for at, token in enumerate(ending):
            if token in self._control_ids:
                self._before_control[hash((start, *ending[:at]))] = token, rank

    def find(self, prompt: Sequence[int], salt: str | None) -> int | None:
        """The rank of the longest earlier prompt that this one continues."""
        probes = self._probe(prompt, salt, 0, len(prompt) - _ENDING + 1, _STEPS)
        for cut in islice(probes, _MAX_PROBES):
            if cut is not None and (rank := self._ended_at(prompt, salt, cut)) is not None:
                return rank
        return None

    def _ended_at(self, prompt: Sequence[int], salt: str | None, cut: int) -> int | None:
        """The rank of an earlier prompt whose ending began at `cut`.

        The part of it that the template dropped is either how this prompt ends too, or begins
        with a control token. Any other difference is in the client's text.
        """
        start, here = _fingerprint(prompt, salt, cut), prompt[cut : cut + _ENDING]
        rank = self._ranks.get(hash((start, *here)))
        if rank is not None or len(prompt) < cut + _ENDING + _SHORTEST_TURN:
            return rank
        for kept in reversed(range(_ENDING)):
            key = hash((start, *here[:kept], *prompt[kept - _ENDING :]))
            if key in self._ranks:
                return self._ranks[key]
            control, rank = self._before_control.get(hash((start, *here[:kept])), (None, None))
            if control not in (None, here[kept]):
                return rank
        return None

    def _probe(
        self, prompt: Sequence[int], salt: str | None, low: int, high: int, steps: Sequence[int]
    ) -> Iterator[int | None]:
        """From `high` down, where an earlier prompt may have ended, or None for a miss."""
        step, finer = steps[0], steps[1:]
        for at in reversed(range(low, high, step)):
            if _signpost(prompt, salt, at, step) not in self._signposts:
                yield None
            elif finer:
                yield from self._probe(prompt, salt, at, min(at + step, high), finer)
            else:
                yield at


def _signpost(prompt: Sequence[int], salt: str | None, at: int, step: int) -> int:
    return hash((salt, at, step, *prompt[max(at - 16, 0) : at]))


def _fingerprint(prompt: Sequence[int], salt: str | None, end: int) -> int:
    exact = max(end - _EXACT_TOKENS, 0)
    return hash((salt, end, *prompt[: exact : exact // _SAMPLES + 1], *prompt[exact:end]))
