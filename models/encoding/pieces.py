"""Turn a rendered prompt into ids, one cached piece at a time."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from toolwire.models.bounded_cache import BoundedCache
from toolwire.models.encoding.ordinary_text import Piece, PlainTokenizer
from toolwire.models.encoding.sections import USUAL_CHARACTERS, in_sections
from toolwire.models.ids import NO_IDS, Ids, packed
from toolwire.models.request.errors import prompt_too_long
from toolwire.models.request.request import Scope
from toolwire.models.request.trace import Trace
from toolwire.models.vocabulary import Vocabulary

_ENTRY_OVERHEAD = 400
_SLICE_CHARACTERS = 100_000


class Encoder:
    def __init__(
        self, vocabulary: Vocabulary, cache_bytes: int, section_characters: int = USUAL_CHARACTERS
    ) -> None:
        self._plain, self._section_characters = PlainTokenizer(vocabulary), section_characters
        self._marker_ids = {marker: packed([each]) for marker, each in vocabulary.control.items()}
        self._cache: BoundedCache[tuple[Scope, Piece], tuple[Ids, int]] = BoundedCache(
            cache_bytes, getsizeof=lambda entry: entry[1]
        )

    def encode(
        self, parts: Sequence[str], fixed: dict[int, Ids], scope: Scope, trace: Trace
    ) -> list[Ids]:
        """The ids of each part. `fixed` gives some of them, by their place."""
        texts, markers = list(parts[::2]), parts[1::2]
        for at in fixed:
            if at % 2 == 0:
                texts[at // 2] = ""
        pieces = self._plain.pieces(texts, markers)
        known = self._encoded(dict.fromkeys(pieces), scope, trace)
        ids = [NO_IDS] * len(parts)
        ids[::2] = map(known.__getitem__, pieces)
        ids[1::2] = map(self._marker_ids.__getitem__, markers)
        for at, piece in fixed.items():
            ids[at] = piece
        return ids

    def _encoded(self, pieces: Iterable[Piece], scope: Scope, trace: Trace) -> dict[Piece, Ids]:
        known, cold = self._look_up(scope, pieces)
        hits = sum(map(bool, known.values()))
        trace.looked_up("encoding", hits, of=hits + len(cold))
        made = in_sections(cold, partial(self._encode_whole, scope), self._section_characters)
        self._keep(scope, {p: ids for p, ids in made.items() if (scope, p) not in self._cache})
        return known | made

    def _encode_whole(self, scope: Scope, pieces: Iterable[Piece]) -> dict[Piece, Ids]:
        known, cold = self._look_up(scope, dict.fromkeys(pieces))
        made = dict(zip(cold, self._plain.encode(cold), strict=True))
        self._keep(scope, made)
        return known | made

    def _look_up(
        self, scope: Scope, pieces: Iterable[Piece]
    ) -> tuple[dict[Piece, Ids], list[Piece]]:
        known, cold = {}, []
        for piece in pieces:
            if kept := self._cache.get((scope, piece)) if piece[1] else (NO_IDS, 0):
                known[piece] = kept[0]
            else:
                cold.append(piece)
        return known, cold

    def _keep(self, scope: Scope, made: Mapping[Piece, Ids]) -> None:
        for piece, ids in made.items():
            size = sys.getsizeof(piece[1]) + sys.getsizeof(ids) + _ENTRY_OVERHEAD
            self._cache[scope, piece] = ids, size


def refuse_huge(text: str, count_tokens: Callable[[str], int], max_length: int) -> None:
    """Count a slice at a time, so that a prompt far over the limit is refused at its beginning."""
    if len(text) <= max(8 * max_length, 10 * _SLICE_CHARACTERS):
        return
    tokens = 0
    for start in range(0, len(text), _SLICE_CHARACTERS):
        end = start + _SLICE_CHARACTERS
        tokens += count_tokens(text[start:end])
        if tokens > 1.1 * max_length:
            raise prompt_too_long(max(tokens, tokens * len(text) // end), max_length)
