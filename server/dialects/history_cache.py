"""Parse, validate and convert each message once, although every later turn sends it again.

A message is known by its exact bytes, and so is the whole list of tools. Requests share what is
made of them, so none may change that.
"""

import functools
import hashlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import msgspec

from toolwire.models.bounded_cache import BoundedCache
from toolwire.models.request.conversation import Json
from toolwire.models.request.errors import RequestError
from toolwire.models.request.trace import Trace
from toolwire.server.dialects.shared.body import B, Body
from toolwire.server.guards.limits import most_values, read_object
from toolwire.server.settings import Limits

Place = TypeVar("Place")
T = TypeVar("T")

_Key = tuple[tuple[type[Body], str, bytes], bytes]
_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ITEMS = msgspec.json.Decoder(list[msgspec.Raw])
_BYTES_PER_VALUE, _ENTRY_OVERHEAD = 50, 2000


class Parsed(NamedTuple):
    given: Json
    """The body, with each known message in its validated form."""
    new: dict[int, _Key]
    new_tools: _Key | None = None


class HistoryCache:
    def __init__(self, limits: Limits, max_bytes: int) -> None:
        self._limits = limits
        self._known: BoundedCache[_Key, tuple[Any, int]] = BoundedCache(
            max_bytes, lambda kept: kept[1]
        )

    def parse(
        self, raw: bytes | bytearray, shape: type[Body], api_key: str, trace: Trace
    ) -> Parsed:
        # The values in known messages are not counted again, so the body must be within that limit.
        most = self._limits.max_json_values
        if shape.HISTORY and self._known.maxsize and most_values(raw) <= most:
            try:
                return self._parse_new(raw, shape, api_key, trace)
            except (ValueError, RecursionError, RequestError):
                pass  # Not strict UTF-8 JSON with a history. The whole body tells if it is wrong.
        return Parsed(read_object(raw, self._limits), {})

    def keep(self, parsed: Parsed, body: Body) -> None:
        """Takes the body that validation has made of `parsed`."""
        for at, key in parsed.new.items():
            self._known.put(key, (getattr(body, body.HISTORY)[at], _size(key[1])), key[0][1])
        if (listed := parsed.new_tools) and (tools := getattr(body, "tools", None)):
            size = _size(listed[1]) + _ENTRY_OVERHEAD * len(tools)
            self._known.put(listed, (tools, size), listed[0][1])

    def _parse_new(
        self, raw: bytes | bytearray, shape: type[Body], api_key: str, trace: Trace
    ) -> Parsed:
        fields: dict[str, Any] = _FIELDS.decode(raw)
        if bytes(fields.get("conversation", b"null")) != b"null":
            raise ValueError("its items are new, and are to be stored as they came")
        items = _ITEMS.decode(fields.get(shape.HISTORY, b""))
        if len(items) > self._limits.max_messages:
            raise ValueError("too many to look up")
        scope = shape, api_key, hashlib.sha256(fields.get("cache_salt", b"")).digest()
        keys = [(scope, bytes(item)) for item in items]
        history = [kept and kept[0] for kept in map(self._known.get, keys)]
        new = {at: keys[at] for at, message in enumerate(history) if message is None}
        trace.looked_up("message", len(keys) - len(new), of=len(keys))
        fields[shape.HISTORY] = [items[at] for at in new]
        # As a whole, since the limit on tools counts those inside a namespace too.
        listed = scope, b"tools" + bytes(fields.get("tools", b""))
        if tools := self._known.get(listed):
            fields.pop("tools", None)
        given = read_object(msgspec.json.encode(fields), self._limits)
        for at, message in zip(new, given[shape.HISTORY], strict=True):
            history[at] = message
        given |= {shape.HISTORY: history} | ({"tools": tools[0]} if tools else {})
        return Parsed(given, new, None if tools else listed)


def once(convert: Callable[[B, Place], T]) -> Callable[[B, Place], T]:
    """For a message's conversion, whose argument only gives the message's place in an error."""
    name = f"_{convert.__name__}"

    @functools.wraps(convert)
    def converted(message: B, place: Place) -> T:
        kept = message.__dict__
        result: T = kept[name] if name in kept else kept.setdefault(name, convert(message, place))
        return result

    return converted


def remembered(message: Body, convert: Callable[..., T]) -> T | None:
    """What a conversion under `once` has given, if it has run."""
    return message.__dict__.get(f"_{convert.__name__}")


def _size(message: bytes) -> int:
    """An estimate from above: these bytes, the text, its escaped copy, and their objects."""
    width = 1 if message.isascii() and b"\\u" not in message else 4
    objects = _BYTES_PER_VALUE * most_values(message) + _ENTRY_OVERHEAD
    return (1 + 2 * width) * len(message) + objects
