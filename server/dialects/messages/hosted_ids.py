"""A call that the server ran has Anthropic's prefix for clients, and its own for the model."""

import re

_OWN, _SHOWN = "call_", "srvtoolu_"
_MADE_HERE = re.compile(_SHOWN + "[0-9a-f]{24}")


def hosted_id(call_id: str) -> str:
    return _SHOWN + call_id.removeprefix(_OWN)


def call_id_of(given: str | None) -> str | None:
    return _OWN + given.removeprefix(_SHOWN) if given and given.startswith(_SHOWN) else given


def is_own(given: str | None) -> bool:
    return bool(_MADE_HERE.match(given or ""))
