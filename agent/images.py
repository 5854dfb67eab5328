"""Images, from a user or a tool to the parts of a message."""

import base64
import io
import itertools
import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from toolwire.agent.calls import Json

_SIGNATURES = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF....WEBP)",
    re.DOTALL,
)
SIGNATURE_BYTES = 12
LEFT_OUT = "[images left out: the server does not take them]"


def is_image_data(data: bytes) -> bool:
    return bool(_SIGNATURES.match(data))


class ToolImage:
    """A PNG, JPEG, WebP or GIF image, from a file's path, its bytes or a Pillow image."""

    def __init__(self, source: "str | os.PathLike[str] | bytes | Any") -> None:
        name = "this"
        if isinstance(source, str | os.PathLike):
            name, source = str(source), Path(source).expanduser().read_bytes()
        elif _is_pillow(source):
            source = _as_png(source)
        self.data: bytes = source.data if isinstance(source, ToolImage) else source
        if not (isinstance(self.data, bytes) and (kind := _SIGNATURES.match(self.data))):
            raise ValueError(f"{name} is not a PNG, JPEG, WebP or GIF image")
        self.media_type = f"image/{kind.lastgroup}"

    def __repr__(self) -> str:
        return f"<ToolImage {self.media_type}, {len(self.data):,} bytes>"


class Illustrated(NamedTuple):
    """What a tool gives back. Marks in the value show where each image stood."""

    value: Any
    images: Sequence[ToolImage]


def marked(value: Any, images: list[ToolImage]) -> str | None:
    """If the value is an image, add it to the list and give the mark that takes its place."""
    is_image = isinstance(value, bytes) and is_image_data(value)
    if not (is_image or isinstance(value, ToolImage) or _is_pillow(value)):
        return None
    images.append(ToolImage(value))
    return f"[image {len(images)}]"


def in_base64(image: ToolImage) -> str:
    return base64.b64encode(image.data).decode()


def content_with(text: str, images: Sequence[ToolImage]) -> str | list[Json]:
    urls = (f"data:{image.media_type};base64,{in_base64(image)}" for image in images)
    parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return [{"type": "text", "text": text}, *parts] if parts else text


def text_in(message: Json) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(p.get("text", "") for p in content)


def images_in(message: Json) -> list[Json]:
    content = message.get("content")
    return [p for p in content if p.get("type") == "image_url"] if isinstance(content, list) else []


def placings(messages: list[Json]) -> Iterator[list[Json]]:
    """The history as it is, and then in forms that more servers take.

    OpenAI takes images only from the user, and a server for a text model may take none.
    """
    yield messages
    if any(message["role"] == "tool" and images_in(message) for message in messages):
        yield list(_out_of_results(messages, is_kept=True))
        yield list(_out_of_results(messages, is_kept=False))


def _out_of_results(messages: list[Json], is_kept: bool) -> Iterator[Json]:
    for are_results, group in itertools.groupby(messages, lambda turn: turn["role"] == "tool"):
        moved = []
        for message in group:
            if are_results and (images := images_in(message)):
                moved += images
                note = "" if is_kept else f"\n{LEFT_OUT}"
                message = message | {"content": text_in(message) + note}
            yield message
        if moved and is_kept:
            label = {"type": "text", "text": "The images of the tool results above:"}
            yield {"role": "user", "content": [label, *moved]}


def _is_pillow(value: object) -> bool:
    pillow = sys.modules.get("PIL.Image")  # Whoever has made such an image has imported it.
    return pillow is not None and isinstance(value, pillow.Image)


def _as_png(image: Any) -> bytes:
    from PIL import ImageOps

    upright, file = ImageOps.exif_transpose(image), io.BytesIO()
    upright.convert("RGBA" if upright.has_transparency_data else "RGB").save(file, "PNG")
    return file.getvalue()
