"""Carry images through a template.

From escaping on, an image is a mark in its message's text, so that it goes wherever that text is
moved. The template is given a part for it, and what it writes for that part is marked again.
"""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from toolwire.models.prompt.escaping import IMAGE_MARK
from toolwire.models.prompt.template import TemplateError
from toolwire.models.request.conversation import Json, Message

_MARK = re.compile(f"{IMAGE_MARK}([0-9a-f]{{64}})")
_MARK_LENGTH = len(IMAGE_MARK) + 64


class _ImagePart(dict[str, str]):
    """Templates see a plain part."""

    def __init__(self, digest: str) -> None:
        super().__init__(type="image")
        self.digest = digest


@dataclass(frozen=True)
class Placeholder:
    """What a template writes for an image."""

    parts: tuple[str, ...]
    """Control tokens, with the text between them at the odd places."""

    @property
    def text(self) -> str:
        return "".join(self.parts)

    def marked(self, rendered: str, messages: Sequence[Json]) -> str:
        """With each image's mark between two control tokens, which make it a piece of its own."""
        contents = (m["content"] for m in messages if isinstance(m["content"], list))
        digests = [p.digest for parts in contents for p in parts if isinstance(p, _ImagePart)]
        first, *others = rendered.split(self.text)
        if len(others) != len(digests):
            raise TemplateError(f"it shows {len(others)} of {len(digests)} images")
        opener, closer = self.parts[0] + IMAGE_MARK, self.parts[-1]
        pairs = zip(digests, others, strict=True)
        return "".join([first, *(f"{opener}{digest}{closer}{text}" for digest, text in pairs)])


def marked_places(parts: Sequence[str]) -> dict[int, str]:
    """The digest of each image in a split prompt, by its place."""
    sized = (at for at in range(0, len(parts), 2) if len(parts[at]) == _MARK_LENGTH)
    return {at: found[1] for at in sized if (found := _MARK.fullmatch(parts[at]))}


def as_parts(content: str | list[Json] | None) -> str | list[Json] | None:
    """A message's content, as text or as one text part, with a part for each image in it."""
    text = content[0]["text"] if isinstance(content, list) else content or ""
    if IMAGE_MARK not in text:
        return content
    return [
        _ImagePart(piece) if at % 2 else {"type": "text", "text": piece}
        for at, piece in enumerate(_MARK.split(text))
        if piece
    ]


def out_of_results(messages: Sequence[Message]) -> Iterator[Message]:
    """Move the images of each run of results to a user turn right after it."""
    for is_result, run in itertools.groupby(messages, lambda message: message.role == "tool"):
        moved: list[str] = []
        for message in run:
            if is_result and IMAGE_MARK in message.content:
                message = replace(message, content=_referring(message.content, moved))
            yield message
        if moved:
            yield Message("user", "\n".join(moved))


def _referring(text: str, moved: list[str]) -> str:
    lines = _MARK.split(text)
    for at in range(1, len(lines), 2):
        moved.append(f"Image {len(moved) + 1}: {IMAGE_MARK}{lines[at]}")
        lines[at] = f"[Image {len(moved)} follows.]"
    return "\n".join(filter(None, lines))
