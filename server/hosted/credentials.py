"""A body without the credentials of its MCP servers, for the log and the console."""

import re

import msgspec

from toolwire.server.hosted.mcp import origin_of

_HIDDEN = "[hidden]"
_TOKENS, _URLS = ("authorization", "authorization_token", "headers"), ("server_url", "url")
_LISTS = ("tools", "mcp_servers", "input", "add", "replace", "definition", "items")
_OF_A_SERVER = ("server_label", "server_url", "authorization", "authorization_token")
# The last kind is a letter of a name that is written as an escape.
_SIGNS = re.compile(rb"authorization|server_(?:url|label)|mcp|\\u00[67]")
_FIELD = re.compile(rb"authorization|headers|server_url|mcp_servers")
_OBJECT = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ARRAY = msgspec.json.Decoder(list[msgspec.Raw])
_MOST_DEPTH = 8


def without_secrets(raw: bytes | bytearray) -> bytes:
    """All else stays as it was written. A body that is no JSON ends where a secret may begin."""
    body = bytes(raw)
    try:
        return _cleaned(body, 0, is_server=False) if body.lstrip()[:1] == b"{" else _cut(body)
    except (ValueError, RecursionError):
        return _cut(body)


def _cut(body: bytes) -> bytes:
    narrow = body.replace(b"\0", b"")  # As UTF-16 has it.
    found = _FIELD.search(narrow)
    return narrow[: found.end()] + b" " + _HIDDEN.encode() if found else body


def _cleaned(value: bytes, depth: int, is_server: bool) -> bytes:
    if depth > _MOST_DEPTH or not (is_server or _SIGNS.search(value)):
        return value
    if value.startswith(b"["):
        given = list(map(bytes, _ARRAY.decode(value)))
        items = [_cleaned(item, depth + 1, is_server) for item in given]
        return value if items == given else b"[%b]" % b",".join(items)
    if not value.lstrip().startswith(b"{"):
        return _url(value) if is_server else value
    fields = {name: bytes(each) for name, each in _OBJECT.decode(value).items()}
    is_server |= fields.get("type") == b'"mcp"' or any(name in fields for name in _OF_A_SERVER)
    kept = dict(fields)
    for name, each in fields.items():
        if is_server and name in _TOKENS and each != b"null":
            kept[name] = msgspec.json.encode({} if name == "headers" else _HIDDEN)
        elif is_server and name in _URLS:
            kept[name] = _url(each)
        elif name in _LISTS:
            kept[name] = _cleaned(each, depth + 1, name == "mcp_servers")
    if kept == fields:
        return value
    return msgspec.json.encode({name: msgspec.Raw(each) for name, each in kept.items()})


def _url(value: bytes) -> bytes:
    if value == b"null":
        return value
    url = msgspec.json.decode(value)
    return msgspec.json.encode((isinstance(url, str) and origin_of(url)) or _HIDDEN)
