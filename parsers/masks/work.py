"""What an engine asks of a matcher: masks, as work that it can put aside."""

from collections.abc import Generator, Sequence
from typing import Protocol, TypeVar

import numpy
from numpy.typing import NDArray

T = TypeVar("T")
Work = Generator[None, None, T]
"""It yields before anything that is no look-up, and then at least once in about a millisecond."""
Mask = NDArray[numpy.int32]
"""A bit for each token."""


class GrammarError(ValueError):
    """A grammar cannot be followed further. That ends the request which holds it, and no other."""


class AnyMatcher(Protocol):
    mask: Mask | None
    """For the next token, if it takes no work."""

    def masks(self, drafts: Sequence[int] = ()) -> Work[list[Mask]]:
        """One for the next token, and one after each draft until a draft is refused or stops."""

    def accept_token(self, token: int) -> bool:
        """It takes no work where the token's mask was asked for."""

    def is_terminated(self) -> bool: ...

    def clock(self) -> float:
        """Measures how long its work keeps the caller, in seconds."""


def allows(mask: Mask, token: int) -> bool:
    return 0 <= token < 32 * len(mask) and bool(mask.item(token >> 5) >> (token & 31) & 1)


def finish(work: Work[T]) -> T:
    try:
        while True:
            next(work)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]
