"""Front ends that share a folder, and replicas, on an event loop."""

import asyncio
from contextlib import AsyncExitStack

from toolwire.models.encoding.index import PrefixIndex, id_hashes
from toolwire.models.engines.base import EngineFacts, Step, Task
from toolwire.models.ids import packed
from toolwire.models.peers import ALONE, Peers
from toolwire.models.request.request import Sampling, Scope
from toolwire.models.request.trace import Trace
from toolwire.models.scheduling.scheduler import Scheduler


class FrontEnd:
    def __init__(self, sizes, peers=ALONE, max_hold=600):
        facts = EngineFacts(
            9999, frozenset(), {}, replicas=len(sizes), cache_tokens=sizes, batch_size=99
        )
        self._index = PrefixIndex(0, 0)
        self.scheduler = Scheduler(self._index, facts, max_hold, peers)

    async def ask(self, token, length=6000):
        """Once it has arrived: a task that gives its place, and a stack that ends it."""
        ids, stack = packed([token] * length), AsyncExitStack()
        prefix = self._index.find(Scope(), id_hashes(ids))
        place = self.scheduler.placing(Task(ids, Sampling()), prefix, Trace())

        async def enter():
            entered = await stack.enter_async_context(place())
            entered.note(Step([1]))
            return entered

        task = asyncio.create_task(enter())
        await asyncio.sleep(0)
        return task, stack


def run(scenario):
    asyncio.run(asyncio.wait_for(scenario(), 60))


def test_front_ends_share_one_count_and_a_successor_frees_what_the_dead_had(tmp_path):
    async def scenario():
        one, other = (FrontEnd([10_000], Peers(index, 2, tmp_path)) for index in range(2))
        (first, its_end), (second, kept) = await one.ask(1), await other.ask(2)
        assert first.done() and not second.done()
        await its_end.aclose()
        await second
        third, also_kept = await one.ask(3)
        assert not third.done()
        FrontEnd([10_000], Peers(1, 2, tmp_path))
        await third
        assert one.scheduler.use("")[0].running == 6001
        await kept.aclose(), await also_kept.aclose()

    run(scenario)


def test_a_held_turn_with_no_cache_moves_to_a_replica_that_has_room():
    async def scenario():
        front_end = FrontEnd([10_000, 10_000])
        turns = [await front_end.ask(token) for token in range(3)]
        assert [(await task).replica for task, _ in turns[:2]] == [0, 1]
        assert [use.held for use in front_end.scheduler.use("")] == [1, 0]
        await turns[1][1].aclose()
        assert (await turns[2][0]).replica == 1
        assert [use.held for use in front_end.scheduler.use("")] == [0, 0]

    run(scenario)


def test_nothing_is_held_for_an_unknown_size_or_with_no_time_to_hold():
    async def scenario():
        for front_end in FrontEnd([None]), FrontEnd([10_000], max_hold=0):
            turns = [await front_end.ask(token) for token in range(5)]
            assert all(task.done() for task, _ in turns)

    run(scenario)
