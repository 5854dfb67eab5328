"""A request's body as it is kept. An agent sends its images with every turn, so they lie apart."""

import hashlib
import json
import re
from typing import NamedTuple

from toolwire.models.request.errors import RequestError
from toolwire.server.guards.limits import read_object
from toolwire.server.settings import Limits
from toolwire.server.wire import to_json

# Some encoders write a slash as \/.
_BASE64 = re.compile(rb'(?<=[,"])([A-Za-z0-9+/][A-Za-z0-9+/\\]{4096,}(?<!\\))')
_ESCAPES = re.compile(r'(?:\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})++')


class KeptBody(NamedTuple):
    parts: list[bytes]
    """Text at the even places, and digests at the odd ones."""
    images: dict[bytes, bytes]

    def whole(self) -> bytes:
        return b"".join(self.images[part] if at % 2 else part for at, part in enumerate(self.parts))


NO_BODY = KeptBody([], {})


def keep_body(raw: bytes, most_text: int, most_images: int, cuts: list[str]) -> KeptBody:
    parts, images, left_out = _BASE64.split(raw), {}, 0
    for at, part in enumerate(parts):
        if at % 2:
            parts[at] = digest = hashlib.sha256(part).digest()
            if digest in images:
                continue
            if len(part) > most_images:
                parts[at], digest, part, left_out = b"", b"", b"", left_out + 1
            images[digest], most_images = part, most_images - len(part)
        elif (most_text := most_text - len(part)) < 0:
            parts[at:] = [part[:most_text]]
            cuts.append(f"The body has {len(raw):,} bytes, and only its beginning was kept.")
            break
    if left_out:
        cuts.append(f"The data of {left_out} of the body's images and files was not kept.")
    return KeptBody(parts, images)


def body_fields(body: KeptBody, limits: Limits) -> bytes:
    """Members of a JSON object. The body is not written anew, which would change its numbers."""
    raw = body.whole()
    try:
        read_object(raw, limits)
        text = raw.decode("utf-8-sig")
        if "NaN" in text or "Infinity" in text:
            json.loads(text, parse_constant=int)  # Python takes these, but JSON has neither.
    except (RequestError, ValueError):
        return b'"body":null,"body_text":%b' % to_json(raw.decode(errors="replace"))
    return b'"body":%b,"body_text":null' % text.encode()


def words_in(body: KeptBody) -> str:
    """What a search finds in it: its text as it stands, and with JSON's escapes undone."""
    text = b"".join(body.parts[::2]).decode(errors="replace")
    plain = _ESCAPES.sub(lambda run: json.loads(f'"{run[0]}"'), text)
    return text if plain == text else f"{text}\n{plain}"
