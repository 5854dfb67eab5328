"""The id of an item for a call that the server ran carries what the item's fields cannot.

That is the id under which the model was shown the call, and whether its round went on: calls made
together look just like calls made in turn. Without both, the next prompt would miss the cache.
"""

import re
from collections.abc import Sequence

from toolwire.models.request.conversation import Image, Message, PastCall
from toolwire.server.dialects.shared.history import RanCall
from toolwire.server.hosted.tools import HostedCall

_SUFFIX = re.compile(r"_\d+(m?)_([0-9a-f]{24}(?:_\w{9})?)$")


def id_suffix(call: HostedCall) -> str:
    return ("" if call.is_last else "m") + call.id.removeprefix("call")


def call_id_in(item_id: str) -> str | None:
    carried = _SUFFIX.search(item_id[-100:])
    return f"call_{carried[2]}" if carried else item_id or None


def ran_call(item_id: str, name: str, arguments: object, result: Sequence[str | Image]) -> RanCall:
    carried = _SUFFIX.search(item_id[-100:])
    call_id = call_id_in(item_id)
    call, is_last = PastCall.read(name, arguments, call_id), not (carried and carried[1])
    return RanCall(call, Message.of("tool", result, call_id), is_last)
