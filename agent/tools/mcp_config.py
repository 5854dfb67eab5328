"""The `mcpServers` file."""

import json
import os
import re
from pathlib import Path
from typing import Any

from toolwire.agent.tools.calls import Json, ToolError
from toolwire.agent.tools.text import decode

VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")


def read_servers(config: str | os.PathLike[str] | Json) -> dict[str, Json]:
    """The entries that are not disabled, with their variables expanded. Raises ValueError."""
    if not isinstance(config, dict):
        try:
            text = decode(Path(config).expanduser().read_bytes(), "it")
            config = json.loads(text, object_pairs_hook=_without_repeats)
        except (ToolError, json.JSONDecodeError) as error:
            raise ValueError(f"{config} is not JSON: {error}") from None
    servers = config.get("mcpServers") if isinstance(config, dict) else None
    if not isinstance(servers, dict):
        raise ValueError('an MCP file holds {"mcpServers": {NAME: {...}}}')
    for name, entry in servers.items():
        if not isinstance(entry, dict) or not (entry.get("command") or entry.get("url")):
            raise ValueError(f'MCP server {name!r} needs a "command" or a "url"')
        if entry.get("disabled") not in (True, False, None):
            raise ValueError(f'MCP server {name!r}: "disabled" is true or false, without quotes')
    return {name: _expand(entry) for name, entry in servers.items() if not entry.get("disabled")}


def _without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    found: Json = {}
    for key, value in pairs:
        if found.setdefault(key, value) != value:
            raise ValueError(f"the MCP file gives {key!r} twice")
    return found


def _expand(value: Any) -> Any:
    def look_up(match: re.Match[str]) -> str:
        found: str | None = os.environ.get(match[1], match[2])
        if found is None:
            raise ValueError(f"the MCP file uses {match[0]}, which is not set")
        return found

    if isinstance(value, dict):
        return {key: _expand(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_expand(item) for item in value]
    # A port or a switch in `args` or `env` is often written without quotes.
    return VARIABLE.sub(look_up, value) if isinstance(value, str) else json.dumps(value)
