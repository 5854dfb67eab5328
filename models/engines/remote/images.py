"""Images on a remote vLLM, whose own processor expands them. No I/O."""

import base64
from collections.abc import Collection, Sequence
from typing import Any

import orjson

from toolwire.models.ids import Ids, joined, packed
from toolwire.models.prompt.images.expansion import Expansion, Picture, Placed
from toolwire.models.prompt.images.sources import inline_bytes
from toolwire.models.request.errors import EngineError

RENDER = "/v1/chat/completions/render"
NEEDS_SCALE_OUT = "start `vllm serve` with --enable-scale-out, and then toolwire again"


def render_body(model: str, picture: Picture) -> bytes:
    """Text on both sides keeps the image's tokens apart from the template's."""
    text = {"type": "text", "text": "a"}
    image = {"type": "image_url", "image_url": {"url": _data_url(picture)}, "uuid": picture.id}
    messages = [{"role": "user", "content": [text, image, text]}]
    return orjson.dumps({"model": model, "messages": messages, "mm_payload": "none"})


def rendered_expansion(reply: bytes, placeholder: Ids) -> Expansion:
    """The server's tokens for the image, within what it has left of the placeholder."""
    try:
        given = orjson.loads(reply)
        [place], ids = given["features"]["mm_placeholders"]["image"], packed(given["token_ids"])
        start, end = place["offset"], place["offset"] + place["length"]
    except (ValueError, LookupError, TypeError):
        raise EngineError(f"{RENDER} does not say where the image is") from None
    size = len(placeholder)
    before = max(n for n in range(size) if ids[start - n : start] == placeholder[:n])
    after = max(n for n in range(size - before) if ids[end : end + n] == placeholder[size - n :])
    return Expansion(ids[start - before : end + after], before, b"\1" * (end - start))


def unexpanded(prompt: Ids, images: Sequence[Placed]) -> Ids:
    pieces, start = [], 0
    for placed in images:
        pieces += [prompt[start : placed.offset], placed.picture.placeholder]
        start = placed.end
    return joined([*pieces, prompt[start:]])


def content_parts(images: Sequence[Placed], whole: Collection[str]) -> list[dict[str, Any]]:
    """The server finds those that are not sent `whole` in its cache, by their id."""
    return [
        {"type": "image_url", "uuid": one.id, "url": _data_url(one) if one.id in whole else None}
        for one in (placed.picture for placed in images)
    ]


def _data_url(picture: Picture) -> str:
    """vLLM reads only strict base64, and like us goes by the bytes."""
    return "data:image/png;base64," + base64.b64encode(inline_bytes(picture.source)).decode()
