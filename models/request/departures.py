"""The ways in which a request is not served just as it was asked."""

from typing import Literal, NamedTuple

Kind = Literal["left_out", "ignored", "weakened", "changed"]


class Departure(NamedTuple):
    kind: Kind
    subject: str
    """A short name for what it concerns, such as a field or a kind of tool."""
    reason: str
