"""The ways in which a request is not served just as it was asked."""

from typing import Literal, NamedTuple, get_args

Kind = Literal["left_out", "ignored", "weakened", "changed"]
KINDS: tuple[Kind, ...] = get_args(Kind)


class Departure(NamedTuple):
    kind: Kind
    subject: str
    """A short name for what it concerns, such as a field or a kind of tool."""
    reason: str
    """Only the console shows this, so it may quote the request."""
