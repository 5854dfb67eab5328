"""Images, from a user or a tool to the parts of a message."""

import base64
import io
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image, ImageOps

_SIGNATURES = re.compile(
    rb"(?P<png>\x89PNG\r\n\x1a\n)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8[79]a)|(?P<webp>RIFF....WEBP)",
    re.DOTALL,
)


def is_image_data(data: bytes) -> bool:
    return bool(_SIGNATURES.match(data))


class ToolImage:
    """A PNG, JPEG, WebP or GIF image, from a file's path, its bytes or a Pillow image."""

    def __init__(self, source: "str | os.PathLike[str] | bytes | Any") -> None:
        name = "this"
        if isinstance(source, str | os.PathLike):
            name, source = str(source), Path(source).expanduser().read_bytes()
        elif isinstance(source, Image.Image):
            upright, file = ImageOps.exif_transpose(source), io.BytesIO()
            upright.convert("RGBA" if upright.has_transparency_data else "RGB").save(file, "PNG")
            source = file.getvalue()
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
    if not (is_image or isinstance(value, ToolImage | Image.Image)):
        return None
    images.append(ToolImage(value))
    return f"[image {len(images)}]"


def in_base64(image: ToolImage) -> str:
    return base64.b64encode(image.data).decode()


def content_with(text: str, images: Sequence[ToolImage]) -> str | list[dict[str, Any]]:
    urls = (f"data:{image.media_type};base64,{in_base64(image)}" for image in images)
    parts = [{"type": "image_url", "image_url": {"url": url}} for url in urls]
    return [{"type": "text", "text": text}, *parts] if parts else text
