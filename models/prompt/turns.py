"""Remember the exact tokens of generated turns, so that a turn sent back keeps its KV cache.

A template spaces a turn in its own way, and a client re-spaces its JSON. Either would make the
engine compute the turn again. The tokens are reused only where they mean what the rendering means.
"""

import json
import sys
import threading
from array import array
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from cachetools import LRUCache

from toolwire.models.metrics import CacheCounter
from toolwire.models.prompt.escaping import GUARD
from toolwire.models.prompt.plain import Ids
from toolwire.models.prompt.reasoning import markers
from toolwire.models.request import Scope
from toolwire.models.vocabulary import Vocabulary
from toolwire.parsers import Format, OutputParser, fold
from toolwire.parsers.patterns import write_pattern

TURNS_PER_PROMPT = 16
_ENTRY_OVERHEAD = 600
_COUNTER = CacheCounter("turn")


@dataclass(frozen=True, slots=True)
class TurnStart:
    """The end of a prompt, from its last control token before the model's turn."""

    key: tuple[Scope, int]
    header: str
    opening: str
    """Reasoning markup that the prompt wrote for the model."""
    ids: Ids


@dataclass(slots=True)
class _Turn:
    start: TurnStart
    generated: Sequence[int]
    verdict: tuple[int, bool] | None = None
    """The hash of the last rendering that was compared, and whether it matched."""


def chain(parts: Sequence[str]) -> list[int]:
    """For each text part, a hash of all before it. A collision costs only a comparison."""
    hashes = [0]
    for at in range(1, len(parts), 2):
        hashes.append(hash((hashes[-1], parts[at - 1], parts[at])))
    return hashes


class TurnMemory:
    def __init__(self, vocabulary: Vocabulary, format: Format, max_bytes: int) -> None:
        self._vocabulary = vocabulary
        self._closers = tuple(closer for _, closer in markers(format))
        self._control = {token_id: marker for marker, token_id in vocabulary.control.items()}
        self._markup = _markup(format)
        self._turns: LRUCache[tuple[Scope, int], tuple[_Turn, ...]] = LRUCache(max_bytes, _size)
        self._lock = threading.Lock()

    def remember(self, start: TurnStart, generated: Sequence[int]) -> None:
        """Keep a turn that ended on its stop token, which `generated` leaves out."""
        turn = _Turn(start, array("I", generated))
        with self._lock:
            # A turn that came back before is part of a conversation, and outlives retries.
            others = sorted(self._turns.get(start.key, ()), key=lambda old: not _came_back(old))
            turns = (*others[: TURNS_PER_PROMPT - 1], turn)
            if _size(turns) <= self._turns.maxsize:
                self._turns[start.key] = turns

    def recall(
        self,
        parts: Sequence[str],
        hashes: Sequence[int],
        scope: Scope,
        stop_ids: Collection[int],
        new_parser: Callable[[bool], OutputParser],
    ) -> dict[int, Ids]:
        """The ids to use instead of some parts, by their place."""
        with self._lock:
            found = [(2 * n, self._turns.get((scope, key))) for n, key in enumerate(hashes)]
        stops = {self._control.get(token_id) for token_id in stop_ids}
        fixed: dict[int, Ids] = {}
        for at, turns in found:
            if not turns or at in fixed:
                continue
            end = next((n for n in range(at + 1, len(parts), 2) if parts[n] in stops), None)
            if end is None:
                break
            rendered = tuple(parts[at:end])
            likeliest_first = sorted(turns, key=_came_back)[::-1]
            turn = next(
                (t for t in likeliest_first if self._matches(t, rendered, new_parser)), None
            )
            (_COUNTER.hits if turn else _COUNTER.misses).inc()
            if turn:
                fixed |= dict.fromkeys(range(at, end), ())
                fixed[at] = (*turn.start.ids, *turn.generated)
        return fixed

    def _matches(
        self, turn: _Turn, rendered: tuple[str, ...], new_parser: Callable[[bool], OutputParser]
    ) -> bool:
        verdict, key = turn.verdict, hash(rendered)
        if not verdict or verdict[0] != key:
            verdict = turn.verdict = key, self._means_the_same(turn, rendered, new_parser)
        return verdict[1]

    def _means_the_same(
        self, turn: _Turn, rendered: tuple[str, ...], new_parser: Callable[[bool], OutputParser]
    ) -> bool:
        text, start = "".join(rendered), turn.start
        if GUARD in text or not text.startswith(start.header):
            return False  # A marker in a value is client text now, and must stay text.
        used = {self._control[token_id] for token_id in self._control.keys() & set(turn.generated)}
        if any(marker not in self._markup for marker in used.symmetric_difference(rendered[1::2])):
            return False
        generated = start.opening + self._vocabulary.decode(turn.generated)
        returned = text.removeprefix(start.header)
        return self._meaning(generated, new_parser) == self._meaning(returned, new_parser)

    def _meaning(self, text: str, new_parser: Callable[[bool], OutputParser]) -> object:
        parser = new_parser(text.lstrip().startswith(self._closers))
        reply = fold(parser.feed(text) + parser.finish())
        calls = [
            (call.name, call.id, json.dumps(json.loads(call.arguments), sort_keys=True))
            for call in reply.calls
        ]
        return reply.reasoning, reply.content, calls


def _came_back(turn: _Turn) -> bool:
    return bool(turn.verdict and turn.verdict[1])


def _size(turns: tuple[_Turn, ...]) -> int:
    return sum(sys.getsizeof(turn.generated) + _ENTRY_OVERHEAD for turn in turns)


def _markup(format: Format) -> str:
    """All that the format itself writes."""
    patterns = [*format.ignore]
    for block in filter(None, [*format.reasoning, format.answer]):
        patterns += [block.open, block.close]
    for dialect in format.dialects:
        patterns += [dialect.start, dialect.head, dialect.tail, dialect.separator, dialect.end]
    return "\n".join(map(write_pattern, patterns))
