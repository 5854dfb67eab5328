"""What every dialect does with content parts, and with tools that this server cannot run."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import quote

from toolwire.models.images.viewer import ImageError
from toolwire.models.request.conversation import Image
from toolwire.models.request.errors import RequestError
from toolwire.models.request.trace import Trace
from toolwire.server.dialects.body import Body
from toolwire.server.dialects.history_cache import once, remembered

logger = logging.getLogger(__name__)

LEFT_OUT_HEADER = "x-toolwire-left-out"
_TEXT_TYPES = frozenset(["text", "input_text", "output_text", "refusal"])
_IMAGE_TYPES = frozenset(["image", "image_url", "input_image"])
_MAX_REPORTED = 20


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

    def url(self) -> str:
        return self.image_url if isinstance(self.image_url, str) else self.image_url.url

    @once
    def image(self, is_optional: bool) -> Image:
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
        elif is_result:
            parts.append(_note(part.type))
        else:
            raise unsupported(part.type, f"{field}[{index}]")
    return parts


def text_of(
    content: str | Sequence[Part | str | Image], field: str, is_result: bool = False
) -> str:
    """For the roles that cannot show an image."""
    if isinstance(content, str):
        return content
    texts = []
    for index, part in enumerate(parts_of(content, field, is_result)):
        if isinstance(part, Image) and not is_result:
            raise unsupported(part.kind, f"{field}[{index}]")
        texts.append(part if isinstance(part, str) else f"[{part.kind} left out]")
    return "\n".join(texts)


def unsupported(kind: str, place: str) -> RequestError:
    cause = "only text and images are served, no audio, video or files"
    if kind in _IMAGE_TYPES:
        cause = "an image belongs in a user's message or in a tool's result"
    message = f"{place}: {kind!r:.60} is not supported; {cause}"
    return RequestError(message, place, "unsupported_content")


def name_part(error: ImageError, body: Body) -> None:
    """A message that came before is not read again, and may stand elsewhere now."""
    places = _places(getattr(body, body.HISTORY), body.HISTORY, error.image)
    error.param = next(places, "previous_response_id")
    error.message = f"{error.param}: {error.message}"


def _places(given: object, place: str, image: Image) -> Iterator[str]:
    if isinstance(given, list):
        for index, item in enumerate(given):
            yield from _places(item, f"{place}[{index}]", image)
    elif isinstance(given, Body):
        if remembered(given, Part.image) is image:
            yield place
        for name in given.model_fields_set:
            yield from _places(getattr(given, name), f"{place}.{name}", image)


def _note(kind: str) -> str:
    return f"[{kind:.60} left out: only text and images are served]"


def forced_hosted(kind: str) -> RequestError:
    message = f"tool_choice demands the hosted tool {kind!r:.60}, which this server cannot run"
    return RequestError(message, "tool_choice", "unsupported_tool")


def report_left_out(hosted: Iterable[str], trace: Trace) -> dict[str, str]:
    """Log the hosted tools that a request named, and give the header that tells its client."""
    distinct = list(dict.fromkeys(hosted))[:_MAX_REPORTED]
    listed = [quote(kind[:60], errors="replace") for kind in distinct]
    if listed:
        logger.warning("Left out hosted tools, which this server cannot run: %s", ", ".join(listed))
    listed += ["image"] * bool(trace.images_left_out)
    return {LEFT_OUT_HEADER: ", ".join(listed)} if listed else {}
