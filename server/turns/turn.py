"""A turn that may take several generations, and what those have in common."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import fastapi

from toolwire.models.chat import Model, Run
from toolwire.models.output.events import Batch
from toolwire.models.request.request import Request
from toolwire.models.request.trace import Details, Round, Trace
from toolwire.server.exchange import Exchange, exchange_of
from toolwire.server.runtime.service import Service, service_of

T = TypeVar("T")
Runner = Callable[[Request], Awaitable[Run]]
"""Raises RequestError for what is wrong. Slow work belongs in the batches, which are kept alive."""


@dataclass(frozen=True)
class Turn:
    model: Model
    http: fastapi.Request
    is_streamed: bool

    @property
    def service(self) -> Service:
        return service_of(self.http)

    @property
    def exchange(self) -> Exchange:
        return exchange_of(self.http.scope)

    @property
    def trace(self) -> Trace:
        return self.exchange.trace

    @property
    def most_result_characters(self) -> int:
        """For one result of a tool that the server runs: in prose, a quarter of the context."""
        return self.model.facts.max_length

    async def off_loop(self, work: Callable[[], T]) -> T:
        return await self.service.preparing.run(self.exchange.key, work)

    async def run(self, request: Request, is_summary: bool = False) -> Run:
        self.trace.has_rounds = True
        run = await self.off_loop(partial(self.model.run, [request], self.trace, self.is_streamed))
        if not (details := self.trace.details):
            return run
        round = Round(
            request, *run.starts[0], details.has_grammar, details.choices[-1:], is_summary
        )
        return Run(run.starts, self._recorded(run.batches, round, details))

    async def _recorded(
        self, batches: AsyncGenerator[Batch], round: Round, details: Details
    ) -> AsyncGenerator[Batch]:
        """A run that was made only to check its request is never read, and so is no round."""
        round.started = self.trace.seconds
        details.rounds.append(round)
        async with aclosing(batches):
            async for batch in batches:
                round.first_output = round.first_output or self.trace.seconds
                yield batch
        round.ended = self.trace.seconds
