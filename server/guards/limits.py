"""Refuse a body that would cost too much, before the work is done."""

import json
from itertools import accumulate
from typing import Any

import numpy

from toolwire.models.request.conversation import Json
from toolwire.models.request.errors import RequestError
from toolwire.server.errors import Refusal
from toolwire.server.settings import Limits, flag_of

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{},'))
_DEPTH_CHANGE = dict.fromkeys(b"[{", 1) | dict.fromkeys(b"]}", -1)
_CONTAINER_WEIGHT = 10
# Each operation on bytes holds the interpreter's lock, so the event loop gets turns in between.
_PIECE, _VALUES_AT_ONCE = 1 << 18, 200_000


def check_body_size(size: int, limits: Limits) -> None:
    if size > limits.max_body_mb << 20:
        message = f"the body is larger than {limits.max_body_mb} MiB (--max-body-mb)"
        raise Refusal(413, message, code="request_too_large")


def read_object(raw: bytes | bytearray, limits: Limits) -> dict[str, Any]:
    """The Content-Type is not looked at, since `curl -d` sends a wrong one."""
    try:
        text = raw.decode("utf-8-sig", "surrogatepass")
        # Python code for each number lets the event loop run in between. C alone would not.
        is_long = _check_structure(text, limits) > _VALUES_AT_ONCE
        given = json.loads(text, parse_int=(lambda digits: int(digits)) if is_long else None)
    except RecursionError:
        raise RequestError("the body nests too deeply") from None
    except ValueError as error:
        raise RequestError(f"the body is not valid JSON: {error}") from None
    if not isinstance(given, dict):
        raise RequestError("the body must be a JSON object")
    return given


def _check_structure(text: str, limits: Limits) -> int:
    """Parsed, a body of tiny values takes fifty times its size. So they are counted first."""
    values = depth = 0
    in_string, escaping = False, b""
    for start in range(0, len(text), _PIECE):
        piece = escaping + text[start : start + _PIECE].encode("ascii", "ignore")
        piece = piece.replace(b"\\\\", b"").replace(b'\\"', b"")
        escaping = b"\\" if piece.endswith(b"\\") else b""
        runs = piece.translate(None, _NOT_STRUCTURE).split(b'"')
        structure = b"".join(runs[in_string::2])
        in_string ^= len(runs) % 2 == 0
        values += structure.count(b",")
        values += _CONTAINER_WEIGHT * (structure.count(b"[") + structure.count(b"{"))
        changes = map(_DEPTH_CHANGE.__getitem__, structure.replace(b",", b""))
        depths = list(accumulate(changes, initial=depth))
        depth = depths[-1]
        _check(max(depths), "max_nesting", "levels of nesting", None, limits)
        _check(values, "max_json_values", "JSON values", None, limits)
        if min(depths) < 0:
            break  # The parser will stop here.
    return values


def most_values(raw: bytes | bytearray) -> int:
    """A quick bound on what `_check_structure` would count. It also counts inside strings."""
    codes = numpy.frombuffer(raw, numpy.uint8)
    commas, *containers = (int(numpy.count_nonzero(codes == code)) for code in b",[{")
    return commas + _CONTAINER_WEIGHT * sum(containers)


def check_counts(body: Json, limits: Limits) -> None:
    """Looks at the fields of every dialect. One of a wrong type is left to the dialect."""
    for name in "messages", "input":
        _check(len(_items(body, name)), "max_messages", "messages", name, limits)
    for name in "tools", "functions":
        tools = sum(len(_items(tool, "tools")) or 1 for tool in _items(body, name))
        _check(tools, "max_tools", "tools", name, limits)
    for name in "stop", "stop_sequences":
        stops = _items(body, name) or [body.get(name)]
        _check(len(stops), "max_stops", "stop strings", name, limits)
        longest = max((len(stop) for stop in stops if isinstance(stop, str)), default=0)
        _check(longest, "max_stop_length", "characters in a stop string", name, limits)


def check_choices(body: Json, n: int, limits: Limits) -> None:
    """Takes `n` as the dialect has read it, since "8" and 8.0 are numbers too."""
    prompts = sum(not isinstance(prompt, int) for prompt in _items(body, "prompt")) or 1
    _check(n * prompts, "max_choices", "choices", "n" if n > 1 else "prompt", limits)


def _items(holder: object, name: str) -> list[Any]:
    value = holder.get(name) if isinstance(holder, dict) else None
    return value if isinstance(value, list) else []


def _check(count: int, limit: str, what: str, param: str | None, limits: Limits) -> None:
    if count > (most := getattr(limits, limit)):
        message = f"{param or 'the body'} has more than {most} {what} ({flag_of(limit)})"
        raise RequestError(message, param, "limit_exceeded")
