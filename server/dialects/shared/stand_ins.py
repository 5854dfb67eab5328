"""What stands in a history for what the model cannot be shown as it came.

They are found again by their text, so they are also reported in a history that was stored.
"""

import re
from collections.abc import Iterator, Sequence

from toolwire.models.request.conversation import BROKEN, Message
from toolwire.models.request.departures import Departure

_UNSERVED, _MISPLACED = "only text and images are served", "this role cannot show one"
_LEFT_OUT = " left out: "
_NOTE = re.compile(rf"^(?:Error: )?\[(.{{0,60}}){_LEFT_OUT}({_UNSERVED}|{_MISPLACED})]$", re.M)


def note(kind: str) -> str:
    cause = _MISPLACED if kind == "image" else _UNSERVED
    return f"[{' '.join(kind[:60].split())}{_LEFT_OUT}{cause}]"


def departures_in(messages: Sequence[Message]) -> Iterator[Departure]:
    for message in messages:
        if _LEFT_OUT in message.content:
            for kind, cause in _NOTE.findall(message.content):
                yield Departure("left_out", kind, f"it became a note, since {cause}")
        for call in message.calls:
            if BROKEN in call.arguments:
                reason = f"a past call's are no JSON object, so the model sees them as {BROKEN}"
                yield Departure("changed", "arguments", reason)
