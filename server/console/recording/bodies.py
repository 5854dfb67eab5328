"""A request's body as it is kept. An agent sends its images with every turn, so they lie apart."""

import hashlib
import re
from typing import NamedTuple

from toolwire.models.request.conversation import Json
from toolwire.models.request.errors import RequestError
from toolwire.server.guards.limits import read_object
from toolwire.server.settings import Limits

# Some encoders write a slash as \/.
_BASE64 = re.compile(rb'(?<=[,"])([A-Za-z0-9+/][A-Za-z0-9+/\\]{4096,}(?<!\\))')


class KeptBody(NamedTuple):
    parts: list[bytes]
    """Text at the even places, and digests at the odd ones."""
    images: dict[bytes, bytes]

    def whole(self) -> bytes:
        return b"".join(self.images[part] if at % 2 else part for at, part in enumerate(self.parts))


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
        cuts.append(f"The data of {left_out} of the body's images was not kept.")
    return KeptBody(parts, images)


def shown_body(body: KeptBody, limits: Limits) -> Json:
    raw = body.whole()
    try:
        return {"body": read_object(raw, limits), "body_text": None}
    except RequestError:
        return {"body": None, "body_text": raw.decode(errors="replace")}
