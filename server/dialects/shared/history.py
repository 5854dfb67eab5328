"""Put a history together from the blocks or items in which two dialects send it."""

import base64
import itertools
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from toolwire.models.request.conversation import Message, PastCall
from toolwire.parsers import Reasoning, Text


@dataclass(frozen=True, slots=True)
class RanCall:
    """A call that the server has run, in a dialect that puts its result in the same item."""

    call: PastCall
    result: Message
    is_last: bool
    """Whether the model wrote nothing more in that round."""


Piece = Message | Text | Reasoning | PastCall
"""A whole message, or a part of the assistant's turn."""
AnyPiece = Piece | RanCall

_PACKED = "toolwire.1."


def join_turns(pieces: Iterable[AnyPiece]) -> Iterator[Message]:
    """The parts of a turn add up to the one message that Chat Completions would have had."""
    turn: list[AnyPiece] = []
    for piece in itertools.chain(pieces, [None]):
        is_part = piece is not None and type(piece) is not Message
        if turn and (not is_part or _ends_turn(turn[-1], piece)):
            yield from _joined(turn)
            turn = []
        if type(piece) is Message:
            yield piece
        elif piece is not None:
            turn.append(piece)


def _ends_turn(last: AnyPiece, following: AnyPiece | None) -> bool:
    return last.is_last if type(last) is RanCall else type(following) is type(last) is Text


def _joined(turn: list[AnyPiece]) -> Iterator[Message]:
    calls = (part.call if type(part) is RanCall else part for part in turn)
    yield Message(
        "assistant",
        "".join(part.text for part in turn if type(part) is Text),
        "".join(part.text for part in turn if type(part) is Reasoning),
        [call for call in calls if type(call) is PastCall],
    )
    yield from (part.result for part in turn if type(part) is RanCall)


def is_in_tool_turn(was: bool, role: str) -> bool:
    """Whether a user's message would follow a result, once a message in this role has been added.

    Where results take only text, clients send a tool's images and files in such a message.
    """
    return role == "tool" or (was and role != "assistant")


def pack(reasoning: str) -> str:
    """For the opaque fields that clients send back when they drop the text. It is no secret."""
    return _PACKED + base64.b64encode(reasoning.encode(errors="replace")).decode()


def unpack(packed: str) -> str:
    """Empty for what another provider has encrypted."""
    if packed.startswith(_PACKED):
        with suppress(ValueError):
            return base64.b64decode(packed.removeprefix(_PACKED)).decode()
    return ""
