"""Keep a conversation on the data-parallel replica that holds its cache.

Sharing a system prompt and tools does not continue a conversation, so new ones spread.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from toolwire.models.peers import ALONE, Peers, Tally
from toolwire.models.prefixes.index import Prefix, PrefixIndex
from toolwire.models.request.trace import Trace

# Moving costs a whole prefill, so a replica has to be well above the least loaded one.
_LOAD_FACTOR, _LOAD_MARGIN = 1.5, 8


class Replicas:
    def __init__(
        self, index: PrefixIndex, count: int, batch_size: int, peers: Peers = ALONE
    ) -> None:
        self._index, self._batch_size = index, batch_size
        self._open = Tally(peers, "replicas", count)
        self._rotation = [(peers.index + turn) % count for turn in range(count)]

    @contextmanager
    def place(self, prefix: Prefix, trace: Trace) -> Iterator[int]:
        """The rank that is to run a prompt. The request counts as its load until the block ends."""
        home = self._index.replica(prefix)
        rank = self._least_loaded() if home is None or self._is_overloaded(home) else home
        trace.looked_up("replica", rank == home)
        self._index.keep_replica(prefix.key, rank)
        self._open.add(rank, 1)
        try:
            yield rank
        finally:
            self._open.add(rank, -1)

    def _is_overloaded(self, rank: int) -> bool:
        loads = self._open.totals()
        load, least = loads[rank], min(loads)
        would_wait = least < self._batch_size <= load
        return would_wait or load >= _LOAD_FACTOR * least + _LOAD_MARGIN

    def _least_loaded(self) -> int:
        """Equally loaded replicas take turns."""
        rank = min(self._rotation, key=self._open.totals().__getitem__)
        self._rotation.remove(rank)
        self._rotation.append(rank)
        return rank
