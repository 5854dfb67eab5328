"""Keep a conversation on the data-parallel replica that holds its cache.

Sharing a system prompt and tools does not continue a conversation, so new ones spread.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from toolwire.models.encoding.index import Prefix, PrefixIndex
from toolwire.models.peers import ALONE, Peers, Tally
from toolwire.models.request.trace import Trace

# Moving costs a whole prefill, so a replica has to be well above the least loaded one.
_LOAD_FACTOR, _LOAD_MARGIN = 1.5, 8


class Replicas:
    def __init__(
        self,
        index: PrefixIndex,
        count: int,
        batch_size: int,
        peers: Peers = ALONE,
        silent: Callable[[], Collection[int]] = frozenset,
    ) -> None:
        self._index, self._batch_size, self._silent = index, batch_size, silent
        self._open = Tally(peers, "replicas", count)
        self._rotation = [(peers.index + turn) % count for turn in range(count)]

    @contextmanager
    def place(
        self, prefix: Prefix, trace: Trace, rank: int | None = None, shunned: int | None = None
    ) -> Iterator[int]:
        """Chooses a rank unless given one. The request counts as its load until the block ends."""
        home, loads = self._index.replica(prefix), self._loads(shunned)
        if rank is None:
            rank = (
                home
                if home is not None and self._is_fit(home, loads)
                else self._least_loaded(loads)
            )
        trace.looked_up("replica", rank == home)
        self._index.keep_replica(prefix.key, rank)
        self._open.add(rank, 1)
        try:
            yield rank
        finally:
            self._open.add(rank, -1)

    def _loads(self, shunned: int | None) -> dict[int, int]:
        """Of those that answer, if any does. Equally loaded ones take turns, in this order."""
        silent, totals = self._silent(), self._open.totals()
        answering = [rank for rank in self._rotation if rank not in silent]
        others = [rank for rank in answering if rank != shunned]
        return {rank: totals[rank] for rank in others or answering or self._rotation}

    def _is_fit(self, rank: int, loads: dict[int, int]) -> bool:
        if rank not in loads:
            return False
        load, least = loads[rank], min(loads.values())
        would_wait = least < self._batch_size <= load
        return not would_wait and load < _LOAD_FACTOR * least + _LOAD_MARGIN

    def _least_loaded(self, loads: dict[int, int]) -> int:
        rank = min(loads, key=loads.__getitem__)
        self._rotation.remove(rank)
        self._rotation.append(rank)
        return rank
