"""What a measurement gives, and how a table shows it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

Figures = dict[str, float]


class Over(float):
    """A wait that was broken off after this many milliseconds."""


class Row(NamedTuple):
    label: str
    form: str
    has_ratio: bool = True


def markdown(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    first, *rest = (f"| {' | '.join(cells)} |" for cells in (header, *rows))
    return "\n".join([first, "|---" * len(header) + "|", *rest])
