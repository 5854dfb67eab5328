"""A turn that may take several generations, and what those have in common."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import fastapi

from toolwire.models.chat import Model, Run
from toolwire.models.request.request import Request
from toolwire.models.request.trace import Trace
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

    async def run(self, request: Request) -> Run:
        self.trace.has_rounds = True
        return await self.off_loop(partial(self.model.run, [request], self.trace, self.is_streamed))
