"""Read content parts, which are alike in every dialect."""

from collections.abc import Sequence

from toolwire.models.request.conversation import Image
from toolwire.models.request.errors import RequestError
from toolwire.server.dialects.history_cache import once
from toolwire.server.dialects.shared.body import Body
from toolwire.server.dialects.shared.stand_ins import note

REDACTED = "redacted_thinking"
"""Reasoning that only another provider can read."""
_TEXT_TYPES = frozenset(["text", "input_text", "output_text", "refusal"])
_IMAGE_TYPES = frozenset(["image", "image_url", "input_image"])


class ImageUrl(Body):
    url: str = ""


class Part(Body):
    type: str = "text"
    text: str = ""
    refusal: str = ""
    image_url: str | ImageUrl = ""

    @property
    def is_image(self) -> bool:
        """vLLM's clients may leave out the type."""
        is_untyped = bool(self.image_url) and "type" not in self.model_fields_set
        return is_untyped or self.type in _IMAGE_TYPES

    @property
    def is_opaque(self) -> bool:
        return not (self.type in _TEXT_TYPES or self.is_image)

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

    def _image(self, is_optional: bool) -> Image:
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
        elif part.is_image:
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
            raise unsupported(part.kind, f"{field}[{index}]")
        texts.append(part)
    return "\n".join(texts)


def unsupported(kind: str, place: str) -> RequestError:
    cause = "only text and images are served, no audio, video or files"
    if kind in _IMAGE_TYPES:
        cause = "an image belongs in a user's message or in a tool's result"
    message = f"{place}: {kind!r:.60} is not supported; {cause}"
    return RequestError(message, place, "unsupported_content")
