"""Gather the inputs of all requests into batches, in which the keys take turns."""

import asyncio
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from toolwire.models.engines.pooling.base import Pooler, Rows
from toolwire.models.request.errors import UnavailableError
from toolwire.models.request.pooling import Input
from toolwire.models.request.trace import Usage

_MOST_INPUTS = 256  # vLLM takes 1,024 in a request.


@dataclass(eq=False)
class _Order:
    inputs: Sequence[Input]
    usage: Usage
    waiting: list[int]
    done: asyncio.Future[None]
    rows: dict[int, Rows] = field(default_factory=dict)


_Batch = list[tuple[_Order, int]]


class Batches:
    """Nothing waits for company: a batch is what has come while the engine was busy."""

    def __init__(self, engine: Pooler, tokens: int, at_once: int) -> None:
        self._engine, self._tokens, self._at_once = engine, tokens, at_once
        self._threads = ThreadPoolExecutor(at_once, "pooling")
        self._orders: dict[str, deque[_Order]] = {}
        self._running: set[asyncio.Task[None]] = set()

    @property
    def waiting(self) -> int:
        """How many requests have inputs that the engine has yet to be given."""
        return sum(not one.done.done() for own in [*self._orders.values()] for one in [*own])

    async def run(self, inputs: Sequence[Input], key: str, usage: Usage) -> list[Rows]:
        """`usage` counts what the engine is given. Cancelling this drops the rest."""
        by_length = sorted(range(len(inputs)), key=lambda at: len(inputs[at].ids))
        order = _Order(inputs, usage, by_length, asyncio.get_running_loop().create_future())
        self._orders.setdefault(key, deque()).append(order)
        self._start()
        await order.done
        return [order.rows[at] for at in range(len(inputs))]

    def _start(self, ended: asyncio.Task[None] | None = None) -> None:
        self._running -= {ended}
        while len(self._running) < self._at_once and (batch := self._take()):
            self._running.add(task := asyncio.create_task(self._compute(batch)))
            task.add_done_callback(self._start)

    def _take(self) -> _Batch:
        """One input from each key in turn, and within a key from each request in turn."""
        batch: _Batch = []
        tokens = 0
        while self._orders and tokens < self._tokens and len(batch) < _MOST_INPUTS:
            orders = self._orders.pop(key := next(iter(self._orders)))
            if not (order := orders.popleft()).done.done():
                batch.append((order, at := order.waiting.pop()))
                tokens += len(order.inputs[at].ids)
                order.usage.prompt_tokens += len(order.inputs[at].ids)
                orders.extend([order] * bool(order.waiting))
            if orders:
                self._orders[key] = orders
        return batch

    async def _compute(self, batch: _Batch) -> None:
        inputs, loop = [order.inputs[at] for order, at in batch], asyncio.get_running_loop()
        orders = dict.fromkeys(order for order, _ in batch)
        try:
            rows = await loop.run_in_executor(self._threads, self._engine.pool, inputs)
        except Exception as error:
            may_be_ones_fault = len(orders) > 1 and not isinstance(error, UnavailableError)
            for order in orders:
                if order.done.done():
                    continue
                if may_be_ones_fault:
                    await self._compute([each for each in batch if each[0] is order])
                else:
                    order.done.set_exception(error)
            return
        for (order, at), row in zip(batch, rows, strict=True):
            order.rows[at] = row
        for order in orders:
            if len(order.rows) == len(order.inputs) and not order.done.done():
                order.done.set_result(None)
