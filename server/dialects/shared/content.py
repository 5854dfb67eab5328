"""Read content parts, which are alike in every dialect."""

import re
from collections.abc import Sequence

from toolwire.models.request.conversation import Image
from toolwire.models.request.errors import RequestError
from toolwire.models.request.files import attached_file, file_name
from toolwire.server.dialects.history_cache import once
from toolwire.server.dialects.shared.body import Body
from toolwire.server.dialects.shared.stand_ins import note

REDACTED = "redacted_thinking"
"""Reasoning that only another provider can read."""
_TEXT_TYPES = frozenset(["text", "input_text", "output_text", "refusal"])
_IMAGE_TYPES = frozenset(["image", "image_url", "input_image"])
_FILE_TYPES = frozenset(["file", "input_file"])
_URL = re.compile(r"(?i)(data|https?|file):")


class ImageUrl(Body):
    url: str = ""


class FileFields(Body):
    filename: str = ""
    file_data: str = ""
    file_url: str = ""
    file_id: str = ""


class Part(FileFields):
    type: str = "text"
    text: str = ""
    refusal: str = ""
    image_url: str | ImageUrl = ""
    file: FileFields | None = None

    @property
    def is_file(self) -> bool:
        return self.type in _FILE_TYPES

    @property
    def is_image(self) -> bool:
        """vLLM's clients may leave out the type."""
        is_untyped = bool(self.image_url) and "type" not in self.model_fields_set
        return is_untyped or self.type in _IMAGE_TYPES

    @property
    def is_opaque(self) -> bool:
        return not (self.type in _TEXT_TYPES or self.is_image or self.is_file)

    def without_effect(self) -> list[str]:
        return [REDACTED] if self.type == REDACTED else []

    def url(self) -> str:
        return self.image_url if isinstance(self.image_url, str) else self.image_url.url

    def image(self, is_optional: bool) -> Image:
        return self._image(is_optional) if is_optional else self.needed_image(None)

    @once
    def needed_image(self, _: None) -> Image:
        """Kept, so that an error can be traced back to this part."""
        return self._image(is_optional=False)

    def attachment(self) -> tuple[str, str]:
        """A file's URL and its name."""
        given = self.file or self
        is_bare = given.file_data and not _URL.match(given.file_data)
        source = f"data:;base64,{given.file_data}" if is_bare else given.file_data
        return source or given.file_url, given.filename

    def _image(self, is_optional: bool) -> Image:
        if self.is_file:
            return attached_file(*self.attachment(), is_optional)
        kind = self.type if self.type in _IMAGE_TYPES else "image_url"
        return Image(self.url().strip(), kind, is_optional)


def parts_of(
    content: str | Sequence[Part | str | Image], field: str, is_result: bool = False
) -> list[str | Image]:
    """In a result, what cannot be read becomes a note. A refusal would fail every later turn."""
    parts: list[str | Image] = []
    for index, part in enumerate([content] if isinstance(content, str) else content):
        if not isinstance(part, Part):
            parts.append(part)
        elif part.is_image or part.is_file:
            parts.append(part.image(is_result))
        elif part.type in _TEXT_TYPES:
            parts.append(part.text or part.refusal)
        elif part.type == REDACTED:
            continue
        elif is_result:
            parts.append(note(part.type))
        else:
            raise unsupported(part.type, f"{field}[{index}]")
    return parts


def text_of(content: str | Sequence[Part | str], field: str) -> str:
    """For the roles that cannot show an image."""
    if isinstance(content, str):
        return content
    texts = []
    for index, part in enumerate(parts_of(content, field)):
        if isinstance(part, Image):
            raise unsupported(part.kind if file_name(part) is None else "file", f"{field}[{index}]")
        texts.append(part)
    return "\n".join(texts)


def unsupported(kind: str, place: str) -> RequestError:
    cause = "only text, images and files are served, no audio or video"
    if kind in _IMAGE_TYPES | _FILE_TYPES:
        cause = "an image or a file belongs in a user's message or in a tool's result"
    message = f"{place}: {kind!r:.60} is not supported; {cause}"
    return RequestError(message, place, "unsupported_content")
