"""Token ids as 32-bit arrays, so that a long history is joined and sent without touching each."""

from array import array
from collections.abc import Iterable
from typing import TypeAlias

Ids: TypeAlias = "array[int]"


def packed(ids: Iterable[int] = ()) -> Ids:
    return array("i", ids)


def joined(pieces: Iterable[Ids]) -> Ids:
    whole = packed()
    for piece in pieces:
        whole += piece
    return whole


NO_IDS = packed()
