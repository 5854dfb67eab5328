"""The last few thousand turns on one replica, and which of them holds which part of its cache.

All front ends map the same bytes, so it is columns of numbers with a row for each turn. Prompts
are compared as the cache compares them, by their tokens, and each chunk counts for one turn only.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy

from toolwire.models.ids import Ids

Column = Any
CONTINUED, ABANDONED, PAUSED, HELD, RUNNING = range(5)
ROWS, CHUNK_TOKENS = 8192, 128
_SLOTS = 1 << 17
# A template may drop a prompt's last tokens, such as an opened <think>, from the next.
_UNSURE_TOKENS = 8
_WEIGHTS = numpy.random.default_rng(0).integers(1 << 62, size=CHUNK_TOKENS // 2) | 1


def chunk_hashes(prompt: Ids, marks: Iterable[tuple[int, int]]) -> Column:
    """Each stands for all up to its chunk's end. `marks` place hashes of what is no id."""
    count = max(len(prompt) - _UNSURE_TOKENS, 0) // CHUNK_TOKENS
    pairs = numpy.frombuffer(prompt, numpy.int64, count * CHUNK_TOKENS // 2)
    sums = pairs.reshape(count, CHUNK_TOKENS // 2) @ _WEIGHTS + numpy.arange(count)
    for offset, mark in marks:
        sums[offset // CHUNK_TOKENS :][:1] += mark
    sums *= _WEIGHTS[0]
    return (sums ^ (sums >> 29)).cumsum()


class Ledger:
    def __init__(self, zeros: Callable[[str, type, int], Column]) -> None:
        """`zeros` makes a column of a name, a type and a length."""
        self.state = zeros("state", numpy.int8, ROWS)
        self.front_end = zeros("front_end", int, ROWS)
        self.key = zeros("key", int, ROWS)
        self.weight = zeros("weight", float, ROWS)
        self.priority = zeros("priority", int, ROWS)
        self.tokens = zeros("tokens", float, ROWS)
        """Its context, without a beginning that counts for another turn."""
        self.left = zeros("left", float, ROWS)
        """How many of those have been in the cache."""
        self.used = zeros("used", float, ROWS)
        """When those were last in use. Infinite while it runs."""
        self.known = zeros("known", float, ROWS)
        """How much of its prompt earlier turns had brought."""
        self.inherited = zeros("inherited", float, ROWS)
        """How much of that it took over."""
        self.depth = zeros("depth", float, ROWS)
        """How many other tokens had been used since those, when it started."""
        self.to_prefill = zeros("to_prefill", float, ROWS)
        self.is_sequel = zeros("is_sequel", bool, ROWS)
        self.since = zeros("since", float, ROWS)
        """When it arrived, and later when it started."""
        self.joined = zeros("joined", float, ROWS)
        """When its conversation took its place in the line."""
        self.waited = zeros("waited", float, ROWS)
        """How long its conversation has been held since then."""
        self.has_called = zeros("has_called", bool, ROWS)
        self.pause = zeros("pause", float, ROWS)
        """From its end to its sequel. Negative if it did not end."""
        self.figures = zeros("figures", float, 8)
        """What the policy keeps of the whole replica."""
        self._serial = zeros("serial", int, ROWS)
        self._last_serial = zeros("last_serial", int, 1)
        self._chunks = zeros("chunks", int, ROWS)
        self._hash = zeros("hash", numpy.int64, _SLOTS)
        self._holder = zeros("holder", int, _SLOTS)

    @property
    def written(self) -> slice:
        return slice(self._last_serial.item() + 1)

    def add(self, hashes: Column, length: int, now: float) -> int | None:
        """The row of a new turn, whose state is still to be set. None if all rows are open."""
        if (row := self._free_row()) is None:
            return None
        joined, waited, used, inherited, is_sequel = now, 0.0, now, 0.0, False
        for other, tokens, end in self.take(row, hashes, length):
            inherited, used = inherited + tokens, self.used.item(other)
            # It reuses all of that prompt, or something that was new in it.
            goes_on = end == self._chunks[other] or end * CHUNK_TOKENS > self.known[other]
            if goes_on and (state := self.state.item(other)) != HELD:
                joined, waited, is_sequel = self.joined.item(other), self.waited.item(other), True
                self.pause[other] = now - used if state == PAUSED else -1
                self.state[other], self.left[other] = CONTINUED, 0
        self.joined[row], self.waited[row], self.is_sequel[row] = joined, waited, is_sequel
        self.left[row] = self.inherited[row] = inherited
        self.known[row] = length - self.tokens.item(row) + inherited
        self.used[row], self._chunks[row] = used, len(hashes)
        return row

    def take(self, row: int, hashes: Column, length: int) -> list[tuple[int, float, int]]:
        """Share a prompt's beginning with running turns, and take the rest over from any others.

        For each of those: its row, the tokens that it has lost, and the chunk at which they end.
        """
        slots = hashes & (_SLOTS - 1)
        found = (self._hash[slots] == hashes).nonzero()[0]
        holders = self._holder[slots[found]]
        ends = dict(zip(holders.tolist(), found.tolist(), strict=True))
        shared, idle = 0, []
        for serial, last in ends.items():
            other = serial % ROWS
            if other != row and self._serial[other] == serial:
                if (state := self.state.item(other)) == RUNNING:
                    shared = max(shared, last + 1)
                elif state != CONTINUED:
                    idle.append((last + 1, other))
        start, taken = shared, []
        for end, other in sorted(idle):
            if end > start:
                tokens = min((end - start) * CHUNK_TOKENS, self.left.item(other))
                self.left[other] -= tokens
                taken.append((other, tokens, start := end))
        self._hash[slots[shared:]] = hashes[shared:]
        self._holder[slots[shared:]] = self._serial[row]
        self.tokens[row] = length - shared * CHUNK_TOKENS
        return taken

    def _free_row(self) -> int | None:
        first = self._last_serial.item() + 1
        for serial in range(first, first + ROWS):
            if self.state.item(row := serial % ROWS) < HELD:
                self._last_serial[0] = self._serial[row] = serial
                self.state[row], self.pause[row] = CONTINUED, -1
                return row
        return None
