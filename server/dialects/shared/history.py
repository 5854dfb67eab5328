"""Put a history together from the blocks or items in which two dialects send it."""

import base64
import itertools
from collections.abc import Iterable, Iterator
from contextlib import suppress

from toolwire.models.request.conversation import Message, PastCall
from toolwire.parsers import Reasoning, Text

Piece = Message | Text | Reasoning | PastCall
"""A whole message, or a part of the assistant's turn."""

_PACKED = "toolwire.1."


def join_turns(pieces: Iterable[Piece]) -> Iterator[Message]:
    """The parts of a turn add up to the one message that Chat Completions would have had."""
    turn: list[Piece] = []
    for piece in itertools.chain(pieces, [None]):
        is_part = piece is not None and type(piece) is not Message
        if turn and (not is_part or type(piece) is type(turn[-1]) is Text):
            yield Message(
                "assistant",
                "".join(part.text for part in turn if type(part) is Text),
                "".join(part.text for part in turn if type(part) is Reasoning),
                [part for part in turn if type(part) is PastCall],
            )
            turn = []
        if type(piece) is Message:
            yield piece
        elif piece is not None:
            turn.append(piece)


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
