"""Give a turn that is sent back the exact tokens that were generated, so it keeps its KV cache.

A template spaces a turn in its own way, and a client re-spaces its JSON. Either would make the
engine compute the turn again. The tokens are reused only where they mean what the rendering means.
"""

import bisect
import itertools
import json
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

from toolwire.models.ids import NO_IDS, Ids
from toolwire.models.prompt.escaping import GUARD
from toolwire.models.prompt.reasoning import markers
from toolwire.models.request.trace import Trace
from toolwire.models.vocabulary import Vocabulary
from toolwire.parsers import Format, OutputParser, fold
from toolwire.parsers.formats.patterns import write_pattern

TURNS_PER_PROMPT = 16


@dataclass(frozen=True, slots=True)
class TurnStart:
    """The end of a prompt, from its last control token before the model's turn."""

    hash: int
    """Of all before it, by `chain`."""
    header: str
    opening: str
    """Reasoning markup that the prompt wrote for the model."""
    ids: Ids


@dataclass(slots=True)
class GeneratedTurn:
    start: TurnStart
    ids: Ids
    """The start's, then the model's."""
    verdict: tuple[int, bool] | None = None
    """The hash of the last rendering that was compared, and whether it matched."""


def chain(parts: Sequence[str], initial: int) -> list[int]:
    """For each part, a hash of all before it. A collision costs only a comparison."""
    return list(itertools.accumulate(parts, _hashed_on, initial=initial))


def _hashed_on(before: int, part: str) -> int:
    return hash((before, part)) if part else before


def with_turn(turns: Sequence[GeneratedTurn], new: GeneratedTurn) -> Sequence[GeneratedTurn]:
    """A turn that came back before is part of a conversation, and outlives retries."""
    others = sorted(turns, key=lambda old: not (old.verdict and old.verdict[1]))
    return (*others[: TURNS_PER_PROMPT - 1], new)


class TurnMatcher:
    def __init__(self, vocabulary: Vocabulary, format: Format) -> None:
        self._vocabulary = vocabulary
        self._closers = tuple(closer for _, closer in markers(format))
        self._control = {token_id: marker for marker, token_id in vocabulary.control.items()}
        self._prose_markup, self._call_markup = _prose_markup(format), _call_markup(format)

    def recall(
        self,
        parts: Sequence[str],
        hashes: Sequence[int],
        known: Sequence[GeneratedTurn],
        stop_ids: Collection[int],
        new_parser: Callable[[bool], OutputParser],
        trace: Trace,
    ) -> dict[int, Ids]:
        """The ids to use instead of some parts, by their place."""
        places = {hashes[at]: at for at in range(0, len(parts), 2)}
        found: dict[int, list[GeneratedTurn]] = {}
        for turn in known:
            if turn.start.hash in places:
                found.setdefault(places[turn.start.hash], []).append(turn)
        stops = {self._control.get(token_id) for token_id in stop_ids}
        ends = [2 * n + 1 for n, marker in enumerate(parts[1::2]) if marker in stops]
        fixed: dict[int, Ids] = {}
        for at in sorted(found):
            if at in fixed or not ends or at > ends[-1]:
                continue
            end = ends[bisect.bisect(ends, at)]
            if same := self._match(found[at], tuple(parts[at:end]), new_parser):
                fixed |= dict.fromkeys(range(at, end), NO_IDS)
                fixed[at] = same.ids
            trace.looked_up("turn", bool(same))
        return fixed

    def _match(
        self,
        turns: Sequence[GeneratedTurn],
        rendered: tuple[str, ...],
        new_parser: Callable[[bool], OutputParser],
    ) -> GeneratedTurn | None:
        key = hash(rendered)
        for turn in turns:
            if turn.verdict == (key, True):
                return turn
        for turn in reversed(turns):
            if turn.verdict != (key, False):
                turn.verdict = key, (same := self._means_the_same(turn, rendered, new_parser))
                if same:
                    return turn
        return None

    def _means_the_same(
        self,
        turn: GeneratedTurn,
        rendered: tuple[str, ...],
        new_parser: Callable[[bool], OutputParser],
    ) -> bool:
        text, start = "".join(rendered), turn.start
        if GUARD in text or not text.startswith(start.header):
            return False  # A marker in a value is client text now, and must stay text.
        if not self._has_same_markers(turn, rendered):
            return False
        generated = start.opening + self._vocabulary.decode(turn.ids[len(start.ids) :])
        returned = text.removeprefix(start.header)
        if generated == returned:
            return True
        try:
            return self._meaning(generated, new_parser) == self._meaning(returned, new_parser)
        except (ValueError, RecursionError):
            return False  # Arguments that Python cannot load, such as a number of 5,000 digits.

    def _has_same_markers(self, turn: GeneratedTurn, rendered: tuple[str, ...]) -> bool:
        """But for empty reasoning blocks and the like, and another dialect's markup."""
        control = self._control
        used = Counter(map(control.__getitem__, filter(control.__contains__, turn.ids)))
        written = Counter(rendered[1::2])
        return all(
            (marker in self._prose_markup and not (used[marker] and written[marker]))
            or (marker in self._call_markup and not written[marker])
            for marker in used.keys() | written.keys()
            if used[marker] != written[marker]
        )

    def _meaning(self, text: str, new_parser: Callable[[bool], OutputParser]) -> object:
        parser = new_parser(text.lstrip().startswith(self._closers))
        reply = fold(parser.feed(text) + parser.finish())
        calls = [
            (call.name, call.id, json.dumps(json.loads(call.arguments), sort_keys=True))
            for call in reply.calls
        ]
        return reply.reasoning, reply.content, calls


def _prose_markup(format: Format) -> str:
    patterns = [*format.ignore]
    for block in filter(None, [*format.reasoning, format.answer]):
        patterns += [block.open, block.close]
    return "\n".join(map(write_pattern, patterns))


def _call_markup(format: Format) -> str:
    patterns = []
    for dialect in format.dialects:
        patterns += [dialect.start, dialect.head, dialect.tail, dialect.separator, dialect.end]
    return "\n".join(map(write_pattern, patterns))
