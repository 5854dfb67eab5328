"""A twin of vLLM's `suffix` without its corpus, whose own kernels need a GPU."""

from collections.abc import Iterable

DEPTH = 24  # vLLM's longest match.


def spelled(ids: Iterable[int]) -> str:
    """One character for each id, so that `rfind` does the searching."""
    return "".join(map(chr, ids))


def draft(text: str, length: int) -> list[int]:
    """What followed the longest, then latest, match. Every slot is filled, as on a GPU."""
    end = found = len(text) - 1
    for size in range(1, min(DEPTH, len(text)) + 1):
        if (at := text.rfind(text[-size:], 0, end)) < 0:
            break
        found = end = at + size
    return [*map(ord, text[found : found + length].ljust(length, text[-1]))]
