"""Read a body that came with a Content-Encoding."""

import zlib
from collections.abc import Callable
from typing import Any

import zstandard

from toolwire.models.request.errors import RequestError
from toolwire.server.errors import Refusal
from toolwire.server.guards.limits import check_body_size
from toolwire.server.settings import Limits

# With each, how many bytes to feed at once, so that no step makes more than about 32 MiB.
_DECODERS: dict[str, tuple[Callable[[], Any], int]] = {
    "gzip": (lambda: zlib.decompressobj(16 + zlib.MAX_WBITS), 1 << 14),
    "deflate": (zlib.decompressobj, 1 << 14),
    "zstd": (lambda: zstandard.ZstdDecompressor().decompressobj(), 1 << 10),
}
_MOST_FRAMES = 10_000


def encoding_of(header: str) -> str | None:
    name = header.strip().lower().removeprefix("x-")
    if name in ("", "identity"):
        return None
    if name not in _DECODERS:
        message = f"the Content-Encoding {header!r:.60} is not read; use {', '.join(_DECODERS)}"
        raise Refusal(415, message, code="unsupported_encoding")
    return name


def decompress(raw: bytearray, encoding: str, limits: Limits) -> bytearray:
    (new_decoder, step), plain, place = _DECODERS[encoding], bytearray(), 0
    try:
        for _ in range(_MOST_FRAMES):
            decoder = new_decoder()
            while not decoder.eof:
                if not (piece := raw[place : place + step]):
                    raise EOFError("it ends early")
                plain += decoder.decompress(piece)
                place += len(piece) - len(decoder.unused_data)
                check_body_size(len(plain), limits)
            if place == len(raw):
                return plain
    except (zlib.error, zstandard.ZstdError, EOFError) as error:
        raise RequestError(f"the body is not valid {encoding}: {error}") from None
    raise RequestError(f"the body has more than {_MOST_FRAMES} {encoding} frames")
