"""Decide what becomes of each image of a conversation: tokens, a note, or a refusal."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from concurrent.futures import wait
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from toolwire.models.bounded_cache import BoundedCache
from toolwire.models.ids import NO_IDS, Ids
from toolwire.models.keyed_threads import KeyedThreads, waiting
from toolwire.models.options import ModelOptions
from toolwire.models.prompt.images import decoding
from toolwire.models.prompt.images.expansion import (
    DEFAULT_MAX_IMAGES,
    TEXT_ONLY,
    Expansion,
    Picture,
    Processor,
    Seen,
)
from toolwire.models.prompt.images.sources import (
    LOOK_SECONDS,
    Fetcher,
    check_size,
    inline_bytes,
    is_inline,
)
from toolwire.models.request.conversation import Conversation, Image, Message
from toolwire.models.request.errors import (
    EngineError,
    RequestError,
    UnavailableError,
    prompt_too_long,
)
from toolwire.models.request.request import Scope
from toolwire.models.request.trace import Trace
from toolwire.models.vocabulary import Vocabulary

_ENTRY_OVERHEAD = 600


class ImageError(RequestError):
    """Only the dialect knows where the image stood, and puts that before the message."""

    def __init__(self, image: Image, message: str, code: str | None) -> None:
        super().__init__(message, "messages", code)
        self.image = image


class _Unusable(NamedTuple):
    cause: str
    code: str = "invalid_image"

    @classmethod
    def of(cls, error: RequestError) -> "_Unusable":
        return cls(error.message, error.code) if error.code else cls(error.message)


class Viewer:
    def __init__(self, processor: Processor, vocabulary: Vocabulary, options: ModelOptions) -> None:
        self._processor, self._vocabulary, self._options = processor, vocabulary, options
        self._control, self._fetcher = set(vocabulary.control.values()), Fetcher(options)
        self._known: BoundedCache[str, Expansion | _Unusable] = BoundedCache(
            options.history_cache_bytes, _size
        )
        # Images queue here, and not at the processor, so that those of a client that left can go.
        self._usual = KeyedThreads(8, "image", most_waiting=0)
        self._large = KeyedThreads(1, "large-image", most_waiting=0)
        self._placeholder, self._max_images = NO_IDS, 0
        self.blindness = TEXT_ONLY
        """Why the model sees no images. Empty if it does."""

    def learn(self, placeholder: Ids, max_images: int | None) -> set[int]:
        """Try the processor, and give the tokens that it and the template use for an image."""
        self._placeholder, self._max_images = placeholder, max_images or DEFAULT_MAX_IMAGES
        self.blindness = ""
        try:
            sample = self._processor.expand(Picture("sample", decoding.sample(), placeholder))
        except UnavailableError:  # A remote server that is busy now may well see.
            return set(placeholder)
        except RequestError as error:
            self.blindness = f"this model cannot be given images here: {error.message}"
            return set()
        return {*placeholder, *sample.ids}

    def look(
        self, conversation: Conversation, scope: Scope, max_length: int, trace: Trace
    ) -> tuple[Conversation, Mapping[str, Seen]]:
        """The conversation with only those images that are shown, and these by their digest."""
        images = [image for one in conversation.messages if one.parts for image in one.images]
        if not images:
            return conversation, {}
        fates: dict[int, Image | _Unusable] = {}
        seen: dict[str, Seen] = {}
        chosen = self._within_count(images, fates)
        urls = [str(image.source) for image in chosen if not is_inline(image.source)]
        fetched = self._fetcher.fetch(urls, trace)
        prefix, tokens = hashlib.sha256(json.dumps(scope).encode()), 0
        for count, image in enumerate(chosen, 1):
            trace.check_wanted()
            data = image.source if is_inline(image.source) else fetched[str(image.source)]
            if isinstance(data, RequestError):
                _leave_out(image, _Unusable.of(data), fates)
                continue
            own = image if data is image.source else Image(data, image.kind)
            found = self._see(own, prefix.copy(), scope.key, trace)
            if isinstance(found, _Unusable):
                _leave_out(image, found, fates)
                continue
            if found.expansion.is_first_frame:
                trace.depart("changed", "image", "of an animation, the model sees the first frame")
            fates[id(image)], seen[own.digest] = own, found
            if (tokens := tokens + len(found.expansion.ids)) > max_length:
                raise prompt_too_long(tokens * len(chosen) // count, max_length - 1)
        outcomes = [fates[id(image)] for image in images]
        causes = [each.cause for each in outcomes if isinstance(each, _Unusable)]
        for cause in causes:
            trace.depart("left_out", "image", cause)
        trace.images = len(images) - len(causes)
        messages = [_as_shown(message, fates) for message in conversation.messages]
        return replace(conversation, messages=messages), seen

    def _within_count(
        self, images: list[Image], fates: dict[int, Image | _Unusable]
    ) -> list[Image]:
        """An agent needs its latest screenshots, so the oldest results make room."""
        most = 0 if self.blindness else self._max_images
        cause = self.blindness or f"a prompt may hold {most} images (--limit-mm-per-prompt)"
        fault = _Unusable(cause, "unsupported_content" if self.blindness else "limit_exceeded")
        surplus = max(len(images) - most, 0)
        optional = [image for image in images if image.is_optional]
        needed = [image for image in images if not image.is_optional]
        for image in [*optional, *needed[most:]][:surplus]:
            _leave_out(image, fault, fates)
        return [image for image in images if id(image) not in fates]

    def _see(
        self, image: Image, scoped: "hashlib._Hash", key: str, trace: Trace
    ) -> Seen | _Unusable:
        try:
            data = None if image.digest else inline_bytes(image.source)
        except RequestError as error:
            return _Unusable.of(error)
        if data is not None:
            image.digest = hashlib.sha256(data).hexdigest()
        scoped.update(image.digest.encode())
        picture = Picture(scoped.hexdigest(), image.source, self._placeholder, key)
        found = self._known.get(picture.id)
        trace.looked_up("image", found is not None)
        if found is None:
            found = self._expand(replace(picture, source=data or inline_bytes(image.source)), trace)
            self._known.put(picture.id, found, key)
        return found if isinstance(found, _Unusable) else Seen(picture, found)

    def _expand(self, picture: Picture, trace: Trace) -> Expansion | _Unusable:
        data = inline_bytes(picture.source)
        try:
            check_size(len(data), self._options.max_image_mb)
            is_animation = decoding.check_header(data, self._options.max_image_pixels)
        except RequestError as error:
            return _Unusable.of(error)
        threads = self._large if decoding.is_large(data) else self._usual
        work = threads.submit(picture.key, partial(self._processor.expand, picture))
        try:
            with waiting():
                while not wait([work], LOOK_SECONDS).done:
                    trace.check_wanted()
        finally:
            work.cancel()
        try:
            expansion = replace(work.result(), is_first_frame=is_animation)
            return expansion.with_text_apart(self._vocabulary, self._control)
        except (EngineError, UnavailableError):
            raise
        except RequestError as error:
            return _Unusable.of(error)


def _leave_out(image: Image, fault: _Unusable, fates: dict[int, Image | _Unusable]) -> None:
    if not image.is_optional:
        verdict = "is not supported" if fault.code == "unsupported_content" else "cannot be used"
        raise ImageError(image, f"{image.kind!r} {verdict}: {fault.cause}", fault.code)
    fates[id(image)] = fault


def _as_shown(message: Message, fates: Mapping[int, Image | _Unusable]) -> Message:
    """A message that stays as it is keeps what earlier turns have made of it."""
    if all(fates[id(image)] is image for image in message.images):
        return message
    parts: Sequence[str | Image] = [
        part if isinstance(part, str) else _or_note(part, fates[id(part)]) for part in message.parts
    ]
    return Message.of(message.role, parts, message.call_id, message.name)


def _or_note(image: Image, fate: Image | _Unusable) -> str | Image:
    return f"[{image.kind} left out: {fate.cause}]" if isinstance(fate, _Unusable) else fate


def _size(found: Expansion | _Unusable) -> int:
    return _ENTRY_OVERHEAD + (0 if isinstance(found, _Unusable) else 5 * len(found.ids))
