"""Keep a choice going when its engine dies or freezes: another goes on from the tokens so far."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, aclosing
from dataclasses import replace
from typing import Any, Self

from toolwire.models.engines.base import Step, Task
from toolwire.models.output.cuts import going_on, report_penalties
from toolwire.models.output.job import Job
from toolwire.models.request.errors import EngineUnavailableError, TaskLostError

MOST_MOVES = 2
"""A request may be what ends its engines. It moves again only if it has written more since."""
STEADY_TOKENS = 100
"""A turn that has written so many on one engine has not ended those before it."""
MOST_EXCUSES, _STEADY_SHARE = 2, 0.25
"""Nor, most likely, has one that waited there for this share of --restart-wait."""
_LOOK_SECONDS = 0.25


class Failover:
    """A choice's place on an engine, from its arrival to its end."""

    def __init__(self, job: Job) -> None:
        self._job, self._held = job, AsyncExitStack()
        self._losses, self._excuses, self._is_moving = 0, 0, False

    async def __aenter__(self) -> Self:
        self.place = await self._held.enter_async_context(self._job.place(None))
        return self

    async def __aexit__(self, *ending: Any) -> None:
        await self._held.__aexit__(*ending)

    async def generate(self, task: Task) -> AsyncGenerator[Step]:
        """As an engine does. Its reader cannot tell where one engine left off."""
        ids: list[int] = []
        rest, cached, deadline = task, 0, 0.0
        while len(ids) != task.sampling.max_tokens:
            replica, written, since = self.place.replica, len(ids), time.monotonic()
            placed = rest if rest.replica == replica else replace(rest, replica=replica)
            try:
                async with aclosing(self._job.site.engine.generate(placed)) as steps:
                    async for step in steps:
                        if self._is_moving:
                            self._report(task, len(ids), step)
                        if rest is not task:  # The reply's own tokens are no part of its prompt.
                            step.cached_tokens = cached or min(step.cached_tokens, len(task.prompt))
                        ids += step.ids
                        cached = step.cached_tokens
                        self.place.note(step)
                        yield step
                return
            except EngineUnavailableError as error:
                is_lost = isinstance(error, TaskLostError)
                if is_lost or not deadline:
                    deadline = time.monotonic() + self._job.site.options.restart_wait
                is_blamed = is_lost and self._is_blamed(
                    len(ids) - written, time.monotonic() - since
                )
                self._is_moving |= is_lost
                if is_blamed or not await self._move(error, deadline):
                    self._job.trace.failovers += ["lost"] * self._is_moving
                    raise
            rest = going_on(task, ids)
        yield Step([], "length", cached)

    def _is_blamed(self, tokens: int, seconds: float) -> bool:
        """Takes what the turn has had of the engine that was lost."""
        self._losses = 1 if tokens >= STEADY_TOKENS else self._losses + 1
        if not (self._is_moving or self._losses > MOST_MOVES):
            return False
        self._excuses += 1
        is_steady = seconds > _STEADY_SHARE * self._job.site.options.restart_wait > 0
        return self._excuses > MOST_EXCUSES or not is_steady

    async def _move(self, error: EngineUnavailableError, deadline: float) -> bool:
        site, left, wanted = self._job.site, self.place.replica or 0, 1

        def may_wait() -> bool:
            return site.expects_engine(self._is_moving) and time.monotonic() < deadline

        if isinstance(error, TaskLostError):
            left = error.replica
            if error.is_suspect and site.facts.replicas > 1:
                wanted = 2  # It is not tried on the last one while another is on its way.
        elif left in site.working_replicas():  # Or its end has not been noticed yet.
            if not may_wait():
                return False
            await asyncio.sleep(_LOOK_SECONDS)
        await self._held.__aexit__(type(error), error, None)
        while len(site.working_replicas()) < wanted and may_wait():
            await asyncio.sleep(_LOOK_SECONDS)
        if not site.working_replicas():
            return False
        self.place = await self._held.enter_async_context(self._job.place(left))
        return True

    def _report(self, task: Task, count: int, first: Step) -> None:
        trace, self._is_moving = self._job.trace, False
        trace.failovers.append("moved")
        trace.depart("changed", "engine", f"it was lost after {count} tokens, and another went on")
        if count:
            report_penalties(task, trace, "on the other engine")
            if task.sampling.seed is not None and task.sampling.temperature:
                trace.depart("weakened", "seed", "it starts anew on the other engine")
            if first.is_free:
                trace.depart("weakened", "grammar", "the other engine did not apply it at once")
