"""Hold each name to its open requests and its tokens a minute, over all front ends."""

import asyncio
import math
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from toolwire.models.peers import Peers, SharedArrays, Tally
from toolwire.server.errors import RETRY_SECONDS, RateLimitError
from toolwire.server.exchange import Exchange
from toolwire.server.guards.keys import Keys

# A name at its limit can still list models, count tokens, and read or cancel what it has begun.
_LIMITED = ("/completions", "/responses", "/compact", "/messages", "/embeddings", "/rerank")
_BILL_SECONDS = 0.25
# What is set aside for a reply, unless it is limited to less: few are longer, and some
# requests must be able to run at once under a low limit too.
_LONG_REPLY, _LEAST_AT_ONCE = 4096, 4
_TIMING, _LONGEST_GUESS = 0.2, 60


class Quotas:
    """A name owes what it has used, and pays off its limit each minute. It is served below that."""

    def __init__(self, keys: Keys, peers: Peers) -> None:
        self._keys, self._open = keys, Tally(peers, "open", keys.place_count)
        self._threads, self._shared = threading.Lock(), SharedArrays(peers, "quotas")
        with self._shared:
            self._owed, self._counted_at, self._usual_seconds = (
                self._shared.zeros(name, float, keys.place_count)
                for name in ("owed", "counted_at", "usual_seconds")
            )
            aside = self._shared.zeros("aside", float, peers.count * keys.place_count)
            self._aside = aside.reshape(peers.count, -1)[peers.index]
            """Of what is owed: for replies that this front end's requests have yet to write."""
            self._owed[:] = (self._owed - self._aside).clip(0)  # Its forerunner's never will.
            self._aside[:] = 0

    def admit(self, exchange: Exchange, place: int) -> None:
        """It counts until it ends. Raises RateLimitError."""
        holder = exchange.holder
        if not (holder.name and exchange.method == "POST" and exchange.route.endswith(_LIMITED)):
            return
        with self._locked():
            if limit := holder.tokens_per_minute:
                self._check_tokens(place, limit)
            if (most := holder.max_open_requests) and self._open.total(place) >= most:
                usual = self._usual_seconds[place] / most or RETRY_SECONDS
                cause = f"this key may have {most} requests open (max-open-requests)"
                raise RateLimitError(cause, math.ceil(min(usual, _LONGEST_GUESS)))
            self._open.add(place, 1)
        exchange.at_end(partial(self._leave, exchange, place))
        if limit:
            _Bill(self, exchange, place, limit)

    def charge(self, place: int, limit: int, tokens: int, aside: int, may_refuse: bool) -> None:
        with self._locked():
            if may_refuse:
                self._check_tokens(place, limit)
            self._owed[place] = max(self._owed_now(place, limit) + tokens + aside, 0)
            self._aside[place] += aside

    def _leave(self, exchange: Exchange, place: int) -> None:
        self._open.add(place, -1)
        if exchange.model and not exchange.error:
            usual = self._usual_seconds[place]
            self._usual_seconds[place] += (_TIMING if usual else 1) * (
                exchange.trace.seconds - usual
            )

    def _check_tokens(self, place: int, limit: int) -> None:
        if (beyond := self._owed_now(place, limit) - limit + 1) > 0:
            cause = f"this key may use {limit} tokens a minute (tokens-per-minute)"
            raise RateLimitError(cause, math.ceil(60 * beyond / limit))

    def _owed_now(self, place: int, limit: int) -> float:
        now = time.monotonic()
        paid = (now - self._counted_at.item(place)) * limit / 60
        self._owed[place], self._counted_at[place] = max(self._owed.item(place) - paid, 0), now
        return float(self._owed[place])

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with self._threads, self._shared:
            yield


class _Bill:
    """One request's tokens: charged ahead, and put right as they become known."""

    def __init__(self, quotas: Quotas, exchange: Exchange, place: int, limit: int) -> None:
        self._charge, self._exchange = partial(quotas.charge, place, limit), exchange
        self._long_reply = min(_LONG_REPLY, limit // _LEAST_AT_ONCE)
        self._prompts = self._expected = self._used = self._aside = 0
        self._lock, self._is_closed = threading.Lock(), False
        self._next = asyncio.get_running_loop().call_later(_BILL_SECONDS, self._follow)
        exchange.trace.reserve = self._reserve
        exchange.at_end(self._close)

    def _reserve(self, prompt_tokens: int, replies: Sequence[int]) -> None:
        """Only a request's first generation is refused, so that no work is thrown away."""
        with self._lock:
            if not self._is_closed:
                written = self._exchange.trace.spent.completion_tokens
                expected = written + sum(min(most, self._long_reply) for most in replies)
                self._settle(self._prompts + prompt_tokens, expected, not self._prompts)

    def _follow(self) -> None:
        with self._lock:
            self._settle(self._prompts, self._expected)
        self._next = asyncio.get_running_loop().call_later(_BILL_SECONDS, self._follow)

    def _close(self) -> None:
        """A client that leaves pays for its prompt, which the engine may have read."""
        self._next.cancel()
        with self._lock:
            self._is_closed = True
            self._settle(0 if self._exchange.error else self._prompts, 0)

    def _settle(self, prompts: int, expected: int, may_refuse: bool = False) -> None:
        spent = self._exchange.trace.spent
        used = max(prompts, spent.prompt_tokens) - spent.cached_tokens + spent.completion_tokens
        aside = max(expected - spent.completion_tokens, 0)
        self._charge(used - self._used, aside - self._aside, may_refuse)
        self._prompts, self._expected, self._used, self._aside = prompts, expected, used, aside
