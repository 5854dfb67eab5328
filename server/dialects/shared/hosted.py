"""Tools that only their vendor's servers run: left out, or refused if a reply would mislead."""

from collections.abc import Iterable, Sequence

from toolwire.models.request.departures import Departure
from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import ToolChoice

_CODE = "unsupported_tool"


def forced_hosted(kind: str) -> RequestError:
    message = f"tool_choice demands the hosted tool {kind!r:.60}, which this server cannot run"
    return RequestError(message, "tool_choice", _CODE)


def check_hosted(hosted: Sequence[str], offered: Sequence[object], choice: ToolChoice) -> None:
    """With nothing to call, a model makes up the results, and clients show them as real."""
    if "mcp" in hosted:
        raise RequestError(
            "an mcp tool belongs in the tools of a Responses request", "tools", _CODE
        )
    if hosted and not offered and choice.mode != "none":
        message = f"the request has no tool but hosted ones, such as {hosted[0]!r:.60}"
        raise RequestError(f"{message}, which this server cannot run", "tools", _CODE)


def left_out(kinds: Iterable[str]) -> list[Departure]:
    """For the types of hosted tools, and of what they did in the history."""
    reason = "this server cannot run hosted tools"
    return [Departure("left_out", kind, reason) for kind in dict.fromkeys(kinds)]
