"""What a measurement gives, and how a table shows it."""

from typing import NamedTuple

Figures = dict[str, float]


class Over(float):
    """A wait that was broken off after this many milliseconds."""


class Row(NamedTuple):
    label: str
    form: str
    most_of_peer: float | None = None
    most: float | None = None
    has_ratio: bool = True
