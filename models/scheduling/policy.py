"""Which turns may start on one replica. It does no I/O, and is told the time.

An engine evicts what was used longest ago, which in a crowd is what is needed next. So turns stand
in one line, and one starts if it fits beside those that run and those before it that may come back.
"""

from typing import NamedTuple

import numpy

from toolwire.models.request.trace import CacheUse
from toolwire.models.scheduling import pauses
from toolwire.models.scheduling.ledger import (
    ABANDONED,
    CONTINUED,
    HELD,
    PAUSED,
    RUNNING,
    Column,
    Ledger,
)

# Shares of the cache. Those that are in it go on up to the first. Others join only up to the
# second, which leaves them all room to grow. Short turns have the rest.
_FULL, _JOINABLE = 0.9, 0.7
_SHORT, _SHORT_TOKENS = 1 / 8, 512  # Of the turn that an average token belongs to, or in any case.
_INTACT = 0.9
_SOON_TURNS = 2  # A pause is worth its cache for about as long as so many turns take.
_PREFILL_TOKENS = 16_384  # Two of vLLM's steps. A short turn would wait behind all that is queued.
_TELLING_TOKENS = 4096  # A hybrid model's last block alone may lose half as many.
_LEAST_REACH, _OFFLOADED_REACH, _USUAL_STRAYS = 0.25, 1000, 0.3
_LEARNING, _RECOVERY, _TIMING = 0.2, 1.001, 0.05
_REACH, _HAS_HIT, _STRAYS, _TURN_SECONDS, _CLAIMED, _COUNTED_AT = range(6)


class Turn(NamedTuple):
    hashes: Column
    length: int
    key: int = 0
    priority: int = 0
    weight: float = 1


class Policy:
    """`size` bounds what runs at once. How far back the cache reaches is learnt."""

    def __init__(
        self, ledger: Ledger, size: int, max_hold: float, offloads: bool = False, front_end: int = 0
    ) -> None:
        self._ledger, self._front_end = ledger, front_end
        self._size, self._max_hold = size, max_hold
        self._figures, self._full_reach = ledger.figures, size * _OFFLOADED_REACH**offloads
        self._figures[_REACH] = self._figures[_REACH] or self._full_reach
        orphans = (ledger.state >= HELD) & (ledger.front_end == front_end)  # Its forerunner's.
        ledger.state[orphans], ledger.left[orphans], ledger.used[orphans] = ABANDONED, 0, 0

    def arrive(self, turn: Turn, now: float, since: float | None = None) -> int | None:
        """Its row, or None if it goes uncounted. `since` is when it first arrived anywhere."""
        ledger, figures = self._ledger, self._figures
        if (row := ledger.add(turn.hashes, turn.length, now)) is None:
            return None
        if now - ledger.joined[row] - ledger.waited[row] > self._max_hold:  # It has had its turn.
            ledger.joined[row], ledger.waited[row] = now, 0
        ledger.key[row], ledger.priority[row] = turn.key, turn.priority
        ledger.weight[row] = turn.weight
        ledger.front_end[row], ledger.since[row] = self._front_end, since or now
        ledger.state[row], used = HELD, ledger.used[row]
        # Between two counts this only grows, so a turn far from pressure needs none.
        figures[_CLAIMED] += ledger.tokens[row] - ledger.left[row] * (used > figures[_COUNTED_AT])
        if self.has_room(0):
            rows = ledger.written
            self._start(row, ledger.left[rows].dot(ledger.used[rows] > used), now)
        else:
            self.admit(now)
        return row

    def is_held(self, row: int) -> bool:
        return bool(self._ledger.state[row] == HELD)

    def has_room(self, tokens: int) -> bool:
        claimed, reach = self._figures.item(_CLAIMED), self._figures.item(_REACH)
        return bool(claimed + tokens <= _FULL * min(reach, self._size))

    def has_cache(self, row: int) -> bool:
        """Whether a held turn would lose anything on another replica."""
        ledger = self._ledger
        return bool(ledger.is_sequel[row] and ledger.depth[row] < self._figures[_REACH])

    def use(self, key: int) -> CacheUse:
        ledger = self._ledger
        running, is_held = int(ledger.tokens.dot(ledger.state == RUNNING)), ledger.state == HELD
        paused = min(int(ledger.left.dot(ledger.state == PAUSED)), max(self._size - running, 0))
        own = is_held & (ledger.key == key)
        return CacheUse(self._size, running, paused, int(is_held.sum()), int(own.sum()))

    def recount(self, row: int, turn: Turn) -> None:
        """For a turn that starts after a wait, in which others may have brought its beginning."""
        self._ledger.take(row, turn.hashes, turn.length)
        self._ledger.left[row] = self._ledger.tokens[row]

    def grow(self, row: int, tokens: int) -> None:
        """It has written so many more, and so has been prefilled."""
        ledger = self._ledger
        ledger.tokens[row] += tokens
        ledger.left[row], ledger.to_prefill[row] = ledger.tokens[row], 0
        self._figures[_CLAIMED] += tokens

    def end(self, row: int, has_called: bool, cached: int, now: float) -> None:
        ledger, usual = self._ledger, self._figures.item(_TURN_SECONDS)
        weight = _TIMING if usual else 1
        self._figures[_TURN_SECONDS] += weight * (now - ledger.since.item(row) - usual)
        ledger.used[row], ledger.has_called[row], ledger.state[row] = now, has_called, PAUSED
        self._figures[_HAS_HIT] += cached > 0  # Some engines report none.
        inherited = ledger.inherited.item(row)
        if inherited >= _TELLING_TOKENS and ledger.is_sequel[row] and self._figures[_HAS_HIT]:
            is_hit = cached >= ledger.known.item(row) - inherited / 2
            self._learn_reach(ledger.depth.item(row) + inherited / 2, is_hit)

    def abandon(self, row: int, now: float) -> None:
        """It claims nothing any more, but a retry has its place in the line."""
        ledger = self._ledger
        if self.is_held(row):
            ledger.waited[row] += now - ledger.since[row]
        else:
            ledger.used[row] = now
            ledger.left[row] = max(ledger.left[row] - ledger.to_prefill[row], 0)
        ledger.state[row] = ABANDONED

    def admit(self, now: float) -> None:
        """Count all claims anew, and start the held turns that may start."""
        ledger, reach = self._ledger, self._figures[_REACH]
        state, used = ledger.state[ledger.written], ledger.used[ledger.written]
        is_recent = used > now - self._max_hold
        rows = ((state >= HELD) | (is_recent & (state != CONTINUED))).nonzero()[0]
        rows = rows[numpy.argsort(-used[rows])]
        left = ledger.left[rows]
        depths = left.cumsum() - left
        counts = (state[rows] >= HELD) | ((state[rows] == PAUSED) & (depths < reach))
        rows, left, depths = rows[counts], left[counts], depths[counts]
        is_paused, is_held = state[rows] == PAUSED, state[rows] == HELD
        kept, claims = numpy.clip(reach - depths, 0, left), ledger.tokens[rows]
        chances, usual_chance = self._chances(is_recent.nonzero()[0], rows[is_paused], now)
        claims[is_paused] = kept[is_paused] * chances
        self._figures[_CLAIMED], self._figures[_COUNTED_AT] = claims.sum(), now
        ledger.depth[rows[is_held]] = depths[is_held]
        if is_held.any():
            is_cold = is_held & ~(ledger.is_sequel[rows] & (kept >= _INTACT * left))
            line = self._line(rows, claims, is_cold)
            # Where nobody comes back, nothing is worth keeping room for.
            room = max(self._size, reach)
            joinable = room + (_JOINABLE * reach - room) * min(1, 2 * usual_chance)
            self._start_from(rows[line], claims[line], is_cold[line], joinable, now)

    def _chances(self, recent: Column, paused: Column, now: float) -> tuple[Column, float]:
        """That each of the `paused` comes back soon, and that a turn which ends now will."""
        ledger, soon = self._ledger, _SOON_TURNS * self._figures[_TURN_SECONDS]
        state, chances, usual = ledger.state[recent], numpy.zeros(len(paused)), 0.0
        was_continued, lasts = (state == CONTINUED) & (ledger.pause[recent] >= 0), state == PAUSED
        for has_called in False, True:
            is_alike = ledger.has_called[recent] == has_called
            ended = ledger.pause[recent[is_alike & was_continued]]
            lasting = now - ledger.used[recent[is_alike & lasts]]
            if not (count := len(ended) + len(lasting)):
                continue
            if has_called:  # A call is taken to be answered, until many are not.
                ended = numpy.append(ended, soon / 4)
            own = ledger.has_called[paused] == has_called
            ages = numpy.append(now - ledger.used[paused[own]], 0)
            found = pauses.chances(ended, lasting, ages, soon)
            chances[own], usual = found[:-1], usual + count * found[-1]
        count = (was_continued | lasts).sum()
        return chances, usual / count if count else 1

    def _line(self, rows: Column, claims: Column, is_cold: Column) -> Column:
        """Keys advance by their weights. Within one: by priority, the cached, the oldest."""
        ledger = self._ledger
        order = [ledger.since[rows]] if self._keeps_all() else [ledger.joined[rows], is_cold]
        line = numpy.lexsort([*order, ledger.priority[rows], ledger.key[rows]])
        keys, before = ledger.key[rows[line]], claims[line].cumsum() - claims[line]
        of_own_key = before - before[keys.searchsorted(keys)] + claims[line] / 2
        return line[numpy.argsort(of_own_key / ledger.weight[rows[line]], kind="stable")]

    def _keeps_all(self) -> bool:
        return bool(self._figures[_CLAIMED] <= _FULL * self._figures[_REACH])

    def _start_from(
        self, rows: Column, claims: Column, is_cold: Column, joinable: float, now: float
    ) -> None:
        ledger, size, state = self._ledger, self._size, self._ledger.state[rows]
        is_running, own = state == RUNNING, claims[state >= HELD]
        is_short = claims <= max(_SHORT_TOKENS, _SHORT * own.dot(own) / max(own.sum(), 1))
        is_due = now - ledger.since[rows] >= self._max_hold
        limits = numpy.where(is_cold, joinable, _FULL * self._figures[_REACH])
        rooms = limits - (claims * (state == PAUSED)).cumsum()
        running, prefilling = claims[is_running].sum(), ledger.to_prefill[rows[is_running]].sum()
        is_held = state == HELD
        short_room = (1 - _FULL) * size - claims[is_running & is_short].sum()
        passes = is_short & ((claims * (is_held & is_short)).cumsum() <= short_room)
        starts = is_held & (passes | is_due | (self._keeps_all() and own.sum() <= size))
        running += claims[starts].sum()
        for at in (is_held & ~starts).nonzero()[0]:
            fits = running + claims[at] <= min(rooms[at], _FULL * size)
            if running and (not fits or (is_cold[at] and prefilling > _PREFILL_TOKENS)):
                break
            starts[at], running = True, running + claims[at]
            prefilling += claims[at] if is_cold[at] else claims[at] - ledger.left[rows[at]]
        for row in rows[starts]:
            self._start(row, ledger.depth[row], now)

    def _start(self, row: int, depth: float, now: float) -> None:
        ledger, tokens = self._ledger, self._ledger.tokens.item(row)
        kept = min(max(self._figures.item(_REACH) - depth, 0), ledger.left.item(row))
        ledger.waited[row] += now - ledger.since.item(row)
        ledger.depth[row], ledger.to_prefill[row], ledger.since[row] = depth, tokens - kept, now
        ledger.left[row], ledger.used[row], ledger.state[row] = tokens, numpy.inf, RUNNING

    def _learn_reach(self, depth: float, is_hit: bool) -> None:
        """Unseen clients and sliding windows shorten it, and offloading lengthens it.

        Misses near the top are no evictions: a balancer may scatter the turns. Holding more would
        not prevent those.
        """
        figures, reach = self._figures, self._figures.item(_REACH)
        if is_near_top := depth < _LEAST_REACH * self._size:
            figures[_STRAYS] += _LEARNING * (1 - is_hit - figures[_STRAYS])
        if is_hit == (depth > reach) and not is_near_top:
            reach *= (depth / reach) ** _LEARNING
        elif is_hit and reach < self._full_reach:
            reach *= _RECOVERY
        figures[_REACH] = max(reach, self._size * (figures[_STRAYS] > _USUAL_STRAYS))
