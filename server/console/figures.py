"""Counts over all front ends, from which the page works out its live figures."""

import asyncio

from toolwire.models.peers import Tally
from toolwire.models.request.conversation import Json
from toolwire.server.console.kinds import kind_of
from toolwire.server.exchange import Exchange
from toolwire.server.runtime.service import Service

_NAMES = ("requests", "errors", "prompt_tokens", "cached_tokens", "calls", "valid_calls")
_REQUESTS, _ERRORS, _PROMPT, _CACHED, _CALLS, _VALID, _GENERATED = range(7)
_SAMPLE_SECONDS = 0.5


class Figures:
    def __init__(self, service: Service) -> None:
        self._open, self._has_peers = service.requests, bool(service.peers.folder)
        self._tally = Tally(service.peers, "figures", _GENERATED + 1)
        self._of_ended = self._counted = 0
        """Generated tokens: those of requests that have ended, and those in the tally."""

    def count(self, exchange: Exchange) -> None:
        """A request that has ended."""
        if not kind_of(exchange.route):
            return
        trace, add = exchange.trace, self._tally.add
        add(_REQUESTS, 1)
        self._of_ended += sum(map(len, trace.generated))
        trace.generated = []
        if exchange.error:
            add(_ERRORS, 1)
        if trace.finishes:
            add(_PROMPT, trace.usage.prompt_tokens)
            add(_CACHED, trace.usage.cached_tokens)
        if trace.calls:
            add(_CALLS, len(trace.calls))
            add(_VALID, trace.calls.count("valid"))

    def now(self) -> Json:
        self._sample()
        counts = zip([*_NAMES, "generated_tokens"], self._tally.totals(), strict=True)
        return dict(counts) | {"open_requests": self._open.in_all}

    async def share(self) -> None:
        """Another front end may be the one that is asked."""
        while self._has_peers:
            await asyncio.sleep(_SAMPLE_SECONDS)
            self._sample()

    def _sample(self) -> None:
        """Tokens are counted here and not as they come, which would cost each of them time."""
        running = (len(ids) for exchange in self._open for ids in exchange.trace.generated)
        total = self._of_ended + sum(running)
        self._tally.add(_GENERATED, total - self._counted)
        self._counted = total
