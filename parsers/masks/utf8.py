"""Read the characters of a rule: literals, and sets such as `[^a-z]`, as bytes of UTF-8."""

import re
from collections.abc import Iterator
from functools import lru_cache

from toolwire.parsers.characters import ESCAPE, read_set, unescaped
from toolwire.parsers.masks.nodes import READ, Graph, byte_set
from toolwire.parsers.masks.work import Work

_PIECE = re.compile(rf"(?:{ESCAPE}|.){{1,256}}", re.DOTALL)
_SHORT = 256
_ALL_BYTES = byte_set(range(256))

Run = tuple[int, ...]
"""Characters of one length, as a `byte_set` for each position."""


def literal(graph: Graph, written: str, then: int) -> Work[int]:
    pieces = [] if len(written) > _SHORT else [written]
    for found in () if pieces else _PIECE.finditer(written):
        pieces.append(found[0])
        yield
    while pieces:
        then = graph.text(unescaped(pieces.pop()).encode(), then)
        if pieces:
            yield
    return then


def one_of(graph: Graph, written: str, then: int) -> Work[int]:
    ends: dict[Run, int] = {(): then}
    firsts: dict[int, int] = {}
    for count, run in enumerate(_runs(written) if len(written) > _SHORT else _short(written), 1):
        for at in reversed(range(1, len(run))):
            if run[at:] not in ends:
                ends[run[at:]] = graph.node(READ, graph.alphabet(run[at]), ends[run[at + 1 :]])
        firsts[ends[run[1:]]] = firsts.get(ends[run[1:]], 0) | run[0]
        if not count & 31:
            yield
    firsts = firsts or {then: 0}
    starts = [graph.node(READ, graph.alphabet(first), rest) for rest, first in firsts.items()]
    return (yield from graph.either(starts))


@lru_cache(256)
def _short(written: str) -> tuple[Run, ...]:
    return tuple(_runs(written))


def _runs(written: str) -> Iterator[Run]:
    for low, high in read_set(written):
        yield from _utf8_runs(low, high)


def _utf8_runs(low: int, high: int) -> list[Run]:
    """A range of code points, cut until each piece is a range of bytes in every position."""
    cuts = [edge for edge in (0x80, 0x800, 0xD800, 0xE000, 0x10000) if low < edge <= high]
    for bits in () if cuts or high < 0x80 else (6, 12, 18):
        if low >> bits != high >> bits:
            cuts += [(low >> bits) + 1 << bits] if low % (1 << bits) else []
            cuts += [high >> bits << bits] if (high + 1) % (1 << bits) else []
    if cuts:
        return _utf8_runs(low, cuts[0] - 1) + _utf8_runs(cuts[0], high)
    if 0xD800 <= low < 0xE000:
        return []
    pairs = zip(chr(low).encode(), chr(high).encode(), strict=True)
    return [tuple(_ALL_BYTES >> 8 * (255 - last + first) << 8 * first for first, last in pairs)]
