"""What a processor makes of an image, as far as the prompt goes. Tensors stay with the engine."""

import itertools
import sys
from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from toolwire.models.ids import Ids
from toolwire.models.vocabulary import Vocabulary

DEFAULT_MAX_IMAGES = 999  # As in vLLM.
TEXT_ONLY = "this model reads only text"


@dataclass(frozen=True, slots=True)
class Picture:
    """An image that is fit to be processed."""

    id: str
    """A hash of its bytes and its request's scope. Every cache, the engine's too, goes by it."""
    source: str | bytes
    """A data URL, or the file."""
    placeholder: Ids
    """What the template writes for an image."""
    key: str = ""
    """Stands for the API key that sent it."""


@dataclass(frozen=True, slots=True)
class Expansion:
    """What takes the placeholder's place."""

    ids: Ids
    start: int
    embeds: bytes
    """From `start` on, for each token that the engine counts to the image: is it made of pixels?"""
    before: str = ""
    after: str = ""
    is_first_frame: bool = False
    """Of an animation."""

    def with_text_apart(self, vocabulary: Vocabulary, control: Container[int]) -> "Expansion":
        """Text at either end, such as Gemma's blank lines, forms tokens with the text beside it."""
        ids, start, embeds = self.ids, self.start, self.embeds
        own = [at for at, token in enumerate(ids) if token in control]
        own += [start + at for at in (embeds.find(1), embeds.rfind(1)) if at >= 0]
        first, end = min(own), max(own) + 1
        return replace(
            self,
            ids=ids[first:end],
            start=max(start - first, 0),
            embeds=embeds[max(first - start, 0) : end - start],
            before=vocabulary.decode(ids[:first]),
            after=vocabulary.decode(ids[end:]),
        )

    def numbered(self, mark: int, number: Ids) -> "Expansion":
        """Processed alone, each image has the number 0 after `mark`."""
        if mark not in self.ids:
            return self
        at, start, embeds = self.ids.index(mark) + 1, self.start, self.embeds
        if at < start:
            start += len(number) - 1
        else:
            embeds = embeds[: at - start] + bytes(len(number) - 1) + embeds[at - start :]
        ids = self.ids[:at] + number + self.ids[at + 1 :]
        return replace(self, ids=ids, start=start, embeds=embeds)


class Seen(NamedTuple):
    picture: Picture
    expansion: Expansion


class Placed(NamedTuple):
    """An image in a prompt."""

    picture: Picture
    expansion: Expansion
    offset: int
    """Of the expansion's first token."""

    @property
    def end(self) -> int:
        return self.offset + len(self.expansion.ids)

    @property
    def span(self) -> "Span":
        start = self.offset + self.expansion.start
        return Span(self.picture.id, start, start + len(self.expansion.embeds))


class Span(NamedTuple):
    """The tokens whose KV cache is one image's."""

    id: str
    start: int
    end: int


def first_difference(one: Sequence[Span], other: Sequence[Span]) -> int:
    """Where two prompts begin to hold other images, although their ids may be equal."""
    for pair in itertools.zip_longest(one, other):
        if pair[0] != pair[1]:
            return int(min(span.start for span in pair if span))
    return sys.maxsize


class Processor(Protocol):
    def expand(self, picture: Picture) -> Expansion:
        """This blocks. Raises RequestError, with a clause on the image, if it cannot be used."""
