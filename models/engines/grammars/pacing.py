"""Share out, by API key, the time that the steps of a batching engine spend on new masks.

A request is either in step, and then its masks are made when the step needs them, or it is held:
then it joins a step only once its mask has been made, in what time is left between steps.
"""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import inf

from toolwire.parsers.masks.work import AnyMatcher, Mask, Work

STEP_SECONDS = 0.007
"""The most that a step spends. The last piece of work may add a millisecond."""
SHARE, CREDIT_SECONDS = 0.15, 0.1
"""The part of all time that keys have between them, and how much of it each may save up."""
_HELD_PART = 0.3
"""Of a step's time, what the held may take while others run."""
_BUSY_FACTOR = 4
_CALM_TOKENS = 4
"""A held request is in step again once so many of its masks in a row took no work."""
_LONG_SECONDS = 0.02
"""Work that has taken this long waits its turn, so that a key has few half-made masks."""


@dataclass(eq=False)
class Paced:
    """A request."""

    matcher: AnyMatcher
    key: str
    work: Work[list[Mask]] | None = None
    seconds: float = 0
    """Spent on that work."""
    masks: list[Mask] | None = None
    error: Exception | None = None
    wary: int = 0
    """How many more masks must take no work before it is in step."""

    @property
    def is_ready(self) -> bool:
        return self.work is None and self.matcher.mask is not None


class Pacer:
    def __init__(self, step_seconds: float = STEP_SECONDS) -> None:
        """With endless steps credit is endless too, and so no clock decides anything."""
        self._step_seconds, self._spent, self._time = step_seconds, 0.0, time.monotonic()
        self._credit = CREDIT_SECONDS if step_seconds < inf else inf
        self._debts: dict[str, float] = {}
        """Beyond its credit a key's held requests wait, and beyond twice that the others do."""

    def begin_step(self) -> None:
        self._spent, before, self._time = 0, self._time, time.monotonic()
        if debts := self._debts:
            paid = SHARE * (self._time - before) / len(debts)
            self._debts = {key: debt - paid for key, debt in debts.items() if debt > paid}

    def for_step(
        self, wanted: Sequence[tuple[Paced, Sequence[int]]], insists: bool = False
    ) -> None:
        """Give each request its `masks` for these drafts. One that gets none is late."""
        limits = (inf, inf) if insists else (self._step_seconds, 2 * self._credit)
        for paced, drafts in wanted:
            self._begin(paced, drafts)
        for paced in sorted((paced for paced, _ in wanted), key=self._debt):
            self._go_on(paced, *limits, is_due=True)
            if paced.work or (paced.seconds and self._debt(paced) > self._credit):
                paced.wary = _CALM_TOKENS

    def between_steps(self, held: Iterable[Paced], is_idle: bool) -> None:
        """Work for requests with no token on its way. In an idle engine it keeps nobody waiting."""
        waiting = [paced for paced in held if not paced.is_ready and not paced.error]
        for paced in waiting:
            if not paced.work:
                self._begin(paced, ())
                self._go_on(paced, 0, 0, is_due=True)
        most = self._step_seconds * (1 if is_idle else _HELD_PART)
        waiting.sort(key=lambda paced: (self._debt(paced), min(paced.seconds, _LONG_SECONDS)))
        for paced in waiting:
            if paced.work and self._debt(paced) > self._credit / 2:
                paced.wary = _CALM_TOKENS
            self._go_on(paced, most, inf if is_idle else self._credit)
            if is_idle and self._debt(paced) > self._credit:
                self._debts[paced.key] = self._credit

    def _debt(self, paced: Paced) -> float:
        return self._debts.get(paced.key, 0)

    def _begin(self, paced: Paced, drafts: Sequence[int]) -> None:
        if drafts or (mask := paced.matcher.mask) is None:
            paced.work, paced.seconds, paced.masks = paced.matcher.masks(drafts), 0, None
        else:
            paced.work, paced.seconds, paced.masks = None, 0, [mask]

    def _go_on(self, paced: Paced, most: float, most_debt: float, is_due: bool = False) -> None:
        """What is only a look-up is free, and one that `is_due` gets that in any case."""
        left = min(most - self._spent, most_debt - self._debt(paced))
        if not paced.work or (left <= 0 and not is_due):
            return
        clock, start, begun = paced.matcher.clock, None, time.monotonic()
        try:
            if is_due:
                next(paced.work)
            start = clock()
            while left > 0:
                next(paced.work)
                if clock() - start >= left:
                    break
        except StopIteration as end:
            paced.work, paced.masks = None, end.value
        except Exception as error:  # On the step loop, it would end all requests.
            paced.work, paced.error = None, error.with_traceback(None)
        if start is not None:
            seconds = clock() - start
            self._spent, paced.seconds = self._spent + seconds, paced.seconds + seconds
            # A busy machine makes no request late, but the others have waited longer on it.
            waited = min(time.monotonic() - begun, _BUSY_FACTOR * seconds)
            self._debts[paced.key] = self._debt(paced) + max(seconds, waited)
