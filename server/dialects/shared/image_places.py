"""Find the part of a body that an unusable image came from."""

from collections.abc import Iterator

from toolwire.models.prompt.images.viewer import ImageError
from toolwire.models.request.conversation import Image
from toolwire.server.dialects.history_cache import remembered
from toolwire.server.dialects.shared.body import Body
from toolwire.server.dialects.shared.content import Part


def name_part(error: ImageError, body: Body) -> None:
    """A message that came before is not read again, and may stand elsewhere now."""
    places = _places(getattr(body, body.HISTORY), body.HISTORY, error.image)
    stored = (name for name in ("previous_response_id", "conversation") if getattr(body, name, ""))
    error.param = next(places, None) or next(stored, body.HISTORY)
    error.message = f"{error.param}: {error.message}"


def _places(given: object, place: str, image: Image) -> Iterator[str]:
    if isinstance(given, list):
        for index, item in enumerate(given):
            yield from _places(item, f"{place}[{index}]", image)
    elif isinstance(given, Body):
        if remembered(given, Part.needed_image) is image:
            yield place
        for name in given.model_fields_set:
            yield from _places(getattr(given, name), f"{place}.{name}", image)
