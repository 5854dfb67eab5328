"""Give each turn its replica, and hold it until that has room. All front ends decide as one."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, ExitStack, asynccontextmanager
from functools import partial
from typing import NamedTuple

from toolwire.models.encoding.index import Prefix, PrefixIndex
from toolwire.models.engines.base import EngineFacts, Step, Task
from toolwire.models.peers import Peers, SharedArrays
from toolwire.models.request.trace import CacheUse, Trace
from toolwire.models.scheduling.ledger import Ledger, chunk_hashes
from toolwire.models.scheduling.policy import Policy, Turn
from toolwire.models.scheduling.replicas import Replicas

logger = logging.getLogger(__name__)

_LOOK_SECONDS = 0.02  # For what no event here tells of: other front ends' turns, and time passing.
_GROWTH_TOKENS = 256


class _Cache(NamedTuple):
    policy: Policy
    lock: SharedArrays


class Place:
    """Of one choice, from its arrival to its end."""

    def __init__(self, turn: Turn | None, look: Callable[[], None]) -> None:
        self.turn, self._look = turn, look
        self.replica: int | None = None
        self.has_called = False
        self.cache: _Cache | None = None
        self.row = self.cached = self.unreported = 0
        self._next_report = 0

    def note(self, step: Step) -> None:
        self.unreported += len(step.ids)
        self.cached = self.cached or step.cached_tokens
        if self.unreported >= self._next_report and self.cache:
            with self.cache.lock:
                self.cache.policy.grow(self.row, self.unreported)
            is_first, self.unreported, self._next_report = not self._next_report, 0, _GROWTH_TOKENS
            if is_first:
                self._look()

    def leave(self, has_ended: bool) -> None:
        if cache := self.cache:
            self.cache = None
            with cache.lock:
                if has_ended:
                    cache.policy.grow(self.row, self.unreported)
                    cache.policy.end(self.row, self.has_called, self.cached, time.monotonic())
                else:
                    cache.policy.abandon(self.row, time.monotonic())
            self._look()


class Scheduler:
    def __init__(
        self, index: PrefixIndex, facts: EngineFacts, max_hold: float, peers: Peers
    ) -> None:
        self._facts, self._max_hold = facts, max_hold
        self._replicas = Replicas(
            index, facts.replicas, facts.batch_size, peers, facts.silent_replicas
        )
        self._caches: dict[int, _Cache] = {}
        for rank, size in enumerate(facts.cache_tokens if max_hold else ()):
            if size:
                with SharedArrays(peers, f"ledger-{rank}") as shared:
                    policy = Policy(
                        Ledger(shared.zeros), size, max_hold, facts.offloads, peers.index
                    )
                self._caches[rank] = _Cache(policy, shared)
        if tokens := sum(use.size for use in self.use("")):
            told = "The KV cache holds %d tokens. Beyond that, a turn waits up to %g s (--max-hold)"
            logger.info(told, tokens, max_hold)
        self._held: dict[Place, asyncio.Future[int | None]] = {}
        """Each is told None when it may start, or a replica that it should move to."""
        self._next_look: asyncio.Handle | None = None

    def placing(
        self, task: Task, prefix: Prefix, trace: Trace
    ) -> Callable[..., AbstractAsyncContextManager[Place]]:
        """Each choice enters the result. This reads the whole prompt, so it runs off the loop."""
        turn = None
        if self._caches:
            marks = [(placed.span.start, hash(placed.span.id)) for placed in task.images]
            hashes = chunk_hashes(task.prompt, [(0, hash(task.cache_salt or "")), *marks])
            rank = hash(task.key), task.sampling.priority, trace.weight
            turn = Turn(hashes, len(task.prompt), *rank)
        return partial(self._place, turn, prefix, trace, asyncio.Lock())

    def use(self, key: str) -> list[CacheUse]:
        """Of each replica on which turns may be held."""
        return [cache.policy.use(hash(key)) for cache in self._caches.values()]

    @asynccontextmanager
    async def _place(
        self,
        turn: Turn | None,
        prefix: Prefix,
        trace: Trace,
        choices: asyncio.Lock,
        shunned: int | None = None,
    ) -> AsyncIterator[Place]:
        place, since, has_ended = Place(turn, self._look_soon), time.monotonic(), False
        with ExitStack() as load:
            try:
                async with choices:  # The first brings the prompt, which the others then share.
                    rank = None
                    while True:
                        if self._facts.replicas > 1:
                            place.replica = load.enter_context(
                                self._replicas.place(prefix, trace, rank, shunned)
                            )
                        if not self._is_held_on_arrival(place, since):
                            break
                        if (rank := await self._wait(place, trace, since)) is None:
                            break
                        place.leave(has_ended=False)
                        load.close()
                yield place
                has_ended = True
            finally:
                place.leave(has_ended)

    def _is_held_on_arrival(self, place: Place, since: float) -> bool:
        if not (place.turn and (cache := self._caches.get(place.replica or 0))):
            return False
        with cache.lock:
            if (row := cache.policy.arrive(place.turn, time.monotonic(), since)) is None:
                return False
            place.cache, place.row = cache, row
            return cache.policy.is_held(row)

    async def _wait(self, place: Place, trace: Trace, since: float) -> int | None:
        loop = asyncio.get_running_loop()
        told: asyncio.Future[int | None] = loop.create_future()
        self._held[place] = told
        self._next_look = self._next_look or loop.call_later(_LOOK_SECONDS, self._look)
        if trace.details and place.cache and place.turn:
            trace.held_behind = trace.held_behind or place.cache.policy.use(place.turn.key)
        trace.is_held = True
        try:
            return await told
        finally:
            del self._held[place]
            trace.is_held = False
            trace.held_seconds = max(trace.held_seconds, time.monotonic() - since)

    def _look_soon(self) -> None:
        if self._next_look:
            self._next_look.cancel()
            self._next_look = asyncio.get_running_loop().call_soon(self._look)

    def _look(self) -> None:
        self._next_look = None
        if not self._held:
            return
        self._next_look = asyncio.get_running_loop().call_later(_LOOK_SECONDS, self._look)
        for policy, lock in self._caches.values():
            with lock:
                policy.admit(time.monotonic())
        may_move = len(self._caches) > 1
        for place, told in self._held.items():
            if told.done() or not (place.cache and place.turn):
                continue
            policy, lock = place.cache
            if not policy.is_held(place.row):
                with lock:
                    policy.recount(place.row, place.turn)
                told.set_result(None)
            elif may_move and not policy.has_cache(place.row):
                may_move = False  # The first in the line, and one at a time.
                if (rank := self._replica_with_room(place.turn)) is not None:
                    told.set_result(rank)

    def _replica_with_room(self, turn: Turn) -> int | None:
        silent = self._facts.silent_replicas()
        roomy = (rank for rank, cache in self._caches.items() if cache.policy.has_room(turn.length))
        return next((rank for rank in roomy if rank not in silent), None)
