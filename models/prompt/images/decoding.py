"""Read an image file as a person would see it: upright, in RGB, and on white."""

import io

import numpy
from PIL import Image, ImageOps, UnidentifiedImageError

from toolwire.models.request.errors import RequestError, first_line

FORMATS = ("PNG", "JPEG", "WEBP", "GIF")
_USUAL_PIXELS = 3840 * 2160


def check_header(data: bytes, max_pixels: int) -> bool:
    """Say whether it is an animation. This decodes no pixel."""
    too_large = RequestError(
        f"it has more than {max_pixels:,} pixels (--max-image-pixels)", code="limit_exceeded"
    )
    try:
        with Image.open(io.BytesIO(data), formats=FORMATS) as image:
            pixels = image.width * image.height
            is_animation = image.format != "MPO" and _has_more_frames(image)
    except Image.DecompressionBombError:
        raise too_large from None
    except UnidentifiedImageError:
        raise RequestError("it is not a PNG, JPEG, WebP or GIF file") from None
    except Exception as error:
        raise _damaged(error) from None
    if pixels > max_pixels:
        raise too_large
    return is_animation


def is_large(data: bytes) -> bool:
    """Of a file whose header has been checked: does it take seconds, and gigabytes?"""
    with Image.open(io.BytesIO(data), formats=FORMATS) as image:
        return image.width * image.height > _USUAL_PIXELS


def decode(data: bytes) -> Image.Image:
    """Of an animation, the first frame."""
    try:
        image: Image.Image = Image.open(io.BytesIO(data), formats=FORMATS)
        image.load()
    except Exception as error:  # Pillow's readers raise many kinds.
        raise _damaged(error) from None
    image = _upright(image)
    if image.mode.startswith("I"):  # Pillow would cut 16 bits off at 255, which is all white.
        image = Image.fromarray((numpy.asarray(image) >> 8).astype(numpy.uint8))
    if image.has_transparency_data:
        image = image if image.mode == "RGBA" else image.convert("RGBA")
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image)
    image = image if image.mode == "RGB" else image.convert("RGB")
    image.info.clear()
    return image


def sample() -> bytes:
    """A file with which to try a model's processor."""
    file = io.BytesIO()
    Image.new("RGB", (256, 64), "gray").save(file, "PNG")
    return file.getvalue()


def _has_more_frames(image: Image.Image) -> bool:
    try:
        return bool(getattr(image, "is_animated", False))
    except Exception:  # A GIF that is damaged after its first frame.
        return True


def _upright(image: Image.Image) -> Image.Image:
    try:
        ImageOps.exif_transpose(image, in_place=True)
    except Exception:  # Viewers show a photo whose EXIF data is damaged as it is stored.
        return image
    return image


def _damaged(error: Exception) -> RequestError:
    return RequestError(f"its file is damaged: {first_line(error)}")
