"""A call that the server ran has Anthropic's prefix for clients, and its own for the model."""

import re

_OWN, _SHOWN, MCP_PREFIX = "call_", "srvtoolu_", "mcptoolu_"
_MADE_HERE = re.compile(_SHOWN + "[0-9a-f]{24}")


def hosted_id(call_id: str, prefix: str = _SHOWN) -> str:
    return prefix + call_id.removeprefix(_OWN)


def call_id_of(given: str | None) -> str | None:
    return given and re.sub(f"^(?:{_SHOWN}|{MCP_PREFIX})", _OWN, given)


def is_own(given: str | None) -> bool:
    return bool(_MADE_HERE.match(given or ""))
