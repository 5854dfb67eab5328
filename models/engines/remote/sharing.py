"""Keep one key's grammars from filling a server's queue of compiles, in which every request waits.

A compile cannot be interrupted, and a small host has a single thread for them. So each is kept
short, and a key has one new grammar under way at a time.
"""

import asyncio
from collections.abc import Callable, Hashable
from dataclasses import replace
from weakref import WeakValueDictionary

from toolwire.models.bounded_cache import BoundedCache
from toolwire.models.constraints.demands import Constraints
from toolwire.models.keyed_threads import current_key
from toolwire.models.request.trace import Trace
from toolwire.parsers.grammar.values.embedded import TextGrammar

_VALUES_A_PART = 8
_SHARE_KEPT = 0.2  # The names of hundreds of tools take the rest of the time.
_KNOWN_BYTES, _ENTRY_BYTES = 4 << 20, 400
_TURN_SECONDS, _CHARACTERS_A_SECOND = 1.0, 20_000


def within_limit(constraints: Constraints, limit: int, trace: Trace) -> Constraints:
    """Of the tools beyond the limit, the grammar keeps the name. The check then is strict."""
    if not (limit and (demands := constraints.demands)):
        return constraints
    sizes = {name: _parts(schema) for name, schema in demands.schemas.items()}
    if sum(filter(None, sizes.values())) <= limit:
        return constraints
    left, beyond = limit * _SHARE_KEPT, {}
    for name in sorted(sizes, key=lambda name: name not in constraints.strict):
        if (parts := sizes[name] or 0) > max(left, 1):
            beyond[name] = {"type": "object"}
        else:
            left -= parts
    if not beyond:
        return constraints
    reason = f"the arguments of {len(beyond)} tools are only checked (--engine-schema-limit)"
    trace.depart("weakened", "grammar", reason)
    return replace(
        constraints,
        demands=replace(demands, schemas={**demands.schemas, **beyond}),
        strict=constraints.strict.union(beyond),
        key=constraints.key + b"within the limit",
    )


def _parts(schema: object) -> float | None:
    """A measure of its compile. None if it holds a client's grammar, which nothing would check."""
    count, waiting = 0.0, [schema]
    while waiting:
        value = waiting.pop()
        if isinstance(value, TextGrammar):
            return None
        if isinstance(value, dict):
            count += 1 - isinstance(value.get("properties"), dict)
            waiting += value.values()
        elif isinstance(value, list):
            count += len(value) / _VALUES_A_PART
            waiting += value
    return count


class CompileTurns:
    def __init__(self) -> None:
        self._known: BoundedCache[Hashable, bool] = BoundedCache(
            _KNOWN_BYTES, lambda _: _ENTRY_BYTES
        )
        self._locks: WeakValueDictionary[tuple[str, str], asyncio.Lock] = WeakValueDictionary()

    async def take(self, url: str, grammar: str) -> Callable[[], None] | None:
        """Wait for the key's turn if the grammar is new there. The result ends that turn.

        Otherwise it ends by itself: a request may be slow for other reasons, or be given up.
        """
        if self._known.get(name := (url, hash(grammar))):
            return None
        lock = self._locks.setdefault((url, current_key.get()), asyncio.Lock())
        await lock.acquire()
        if self._known.get(name):
            lock.release()
            return None

        def end() -> None:
            if not timer.cancelled():
                timer.cancel()
                self._known[name] = True
                lock.release()

        seconds = _TURN_SECONDS + len(grammar) / _CHARACTERS_A_SECOND
        timer = asyncio.get_running_loop().call_later(seconds, end)
        return end
