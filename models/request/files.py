"""Until it is read, a file travels and is stored as an image is. Its kind holds its name."""

from toolwire.models.request.conversation import Image

_KIND, _LONGEST_NAME = "file:", 200


def attached_file(source: str, name: str, is_optional: bool) -> Image:
    return Image(source, _KIND + " ".join(name[:_LONGEST_NAME].split()), is_optional)


def file_name(part: Image) -> str | None:
    """None for an image. A file's may be empty."""
    return part.kind.removeprefix(_KIND) if part.kind.startswith(_KIND) else None
