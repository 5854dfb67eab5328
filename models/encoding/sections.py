"""Encode a long text in sections, most of which stay the same when a part of it changes.

In one piece, a text would also take a hundred times its memory.
"""

import itertools
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from toolwire.models.encoding.ordinary_text import Piece
from toolwire.models.ids import Ids, joined

USUAL_CHARACTERS = 4096
_CONTEXT_CHARACTERS = 96
_SECTIONS_AT_ONCE = 64
_END_OF_ITEM = re.compile(r"\n|\}, ?\{")
_END_OF_WORD = re.compile(r'[^\W\d_](?=[ \n"])')
# Inside a run of letters, digits or spaces, a token can depend on how far away the run ends.
_END_OF_RUN = re.compile(r"\S(?=\s)|\w(?=\W)|[^\W\d](?=\d)")

Encode = Callable[[Sequence[Piece]], dict[Piece, Ids]]


def in_sections(
    pieces: Iterable[Piece], encode: Encode, usual: int = USUAL_CHARACTERS
) -> dict[Piece, Ids]:
    """The ids that `encode` would give each whole piece."""

    def in_batches(needed: Iterable[Piece]) -> dict[Piece, Ids]:
        known: dict[Piece, Ids] = {}
        batch, size = [], 0
        for piece in dict.fromkeys(needed):
            batch.append(piece)
            if (size := size + len(piece[1])) > _SECTIONS_AT_ONCE * usual:
                known |= encode(batch)
                batch, size = [], 0
        return known | encode(batch)

    cut = {piece: Sections(piece, usual) for piece in pieces}
    known = in_batches(each for one in cut.values() for each in one.needed)
    return {p: known[p] if p in known else one.ids(known, in_batches) for p, one in cut.items()}


class Sections:
    """Each is encoded behind the end of the one before, its context, whose ids are then dropped."""

    def __init__(self, piece: Piece, usual: int = USUAL_CHARACTERS) -> None:
        self._piece = piece
        self._cuts = list(_cuts(piece[1], usual)) if len(piece[1]) > 4 * usual else []

    @property
    def needed(self) -> list[Piece]:
        return [*self._sections(), *self._contexts()]

    def ids(self, known: Mapping[Piece, Ids], encode: Encode) -> Ids:
        """`known` has what is `needed`. A cut that changes a token is given up, and then all."""
        for may_retry in True, False:
            sections = [known[each] for each in self._sections()]
            contexts = [known[each] for each in self._contexts()]
            holds = list(map(_holds, sections, contexts, sections[1:]))
            if all(holds):
                rests = (ids[len(c) :] for c, ids in zip(contexts, sections[1:], strict=True))
                return joined([sections[0], *rests])
            self._cuts = list(itertools.compress(self._cuts, holds)) if may_retry else []
            known = encode(self.needed)
        return known[self._piece]

    def _sections(self) -> list[Piece]:
        left, text, right = self._piece
        starts = [0, *(cut - _CONTEXT_CHARACTERS for cut in self._cuts)]
        return [
            ("" if start else left, text[start:end], "" if end else right)
            for start, end in zip(starts, [*self._cuts, None], strict=True)
        ]

    def _contexts(self) -> list[Piece]:
        return [("", self._piece[1][cut - _CONTEXT_CHARACTERS : cut], "") for cut in self._cuts]


def _holds(before: Ids, context: Ids, after: Ids) -> bool:
    """Whether the context ends as all before the cut does, and is unchanged by what follows."""
    tail = context[len(context) // 2 :]
    return bool(tail) and before[-len(tail) :] == tail and after[: len(context)] == context


def _cuts(text: str, usual: int) -> Iterator[int]:
    """Text with few lines or spaces is also cut, at a fixed distance from the cut before."""
    last, longest = 0, max(6 * usual, _CONTEXT_CHARACTERS)
    for cut in [*_cuts_after_lines(text, usual), len(text)]:
        while run := _END_OF_RUN.search(text, last + longest, cut - _CONTEXT_CHARACTERS):
            yield (last := run.end())
        if cut < len(text):
            yield (last := cut)


def _cuts_after_lines(text: str, usual: int) -> Iterator[int]:
    """A line's own hash says whether a cut follows it, so an edit moves none that is far away."""
    start = last = 0
    for found in _END_OF_ITEM.finditer(text):
        line, start = text[start : found.start()], found.end()
        if (
            start - last > max(usual // 4, _CONTEXT_CHARACTERS)
            and zlib.crc32(line.encode(errors="replace")) % usual <= len(line)
            and (word := _END_OF_WORD.search(text, start, start + _CONTEXT_CHARACTERS))
        ):
            yield (last := word.end())
