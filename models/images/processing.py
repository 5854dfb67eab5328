"""Decode and process each image once, in the launcher, for all front ends."""

import logging
import threading
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from PIL.Image import Image

from toolwire.models.bounded_cache import BoundedCache
from toolwire.models.images.decoding import decode
from toolwire.models.images.expansion import Expansion, Picture
from toolwire.models.images.sources import inline_bytes
from toolwire.models.request.errors import RequestError, first_line

logger = logging.getLogger(__name__)

T = TypeVar("T")
_AT_ONCE = 4  # A decoded photo takes hundreds of megabytes.


class Processed(NamedTuple, Generic[T]):
    expansion: Expansion
    tensors: T
    size: int


class ProcessedImages(Generic[T]):
    def __init__(self, process: Callable[[Image, list[int]], Processed[T]], cache_gb: float):
        """`process` takes an image and its placeholder. Processors are not safe for threads."""
        self._process = process
        self._known: BoundedCache[str, Processed[T]] = BoundedCache(
            int(cache_gb * (1 << 30)), lambda processed: processed.size
        )
        self._lock, self._processor = threading.Lock(), threading.Lock()
        self._decoders = threading.Semaphore(_AT_ONCE)

    def get(self, picture: Picture) -> Processed[T]:
        if found := self._find(picture):
            return found
        with self._decoders:
            image = decode(inline_bytes(picture.source))
            with self._processor:
                found = self._find(picture) or self._new(image, picture)
                with self._lock:
                    self._known[picture.id] = found
        return found

    def _find(self, picture: Picture) -> Processed[T] | None:
        with self._lock:
            return self._known.get(picture.id)

    def _new(self, image: Image, picture: Picture) -> Processed[T]:
        try:
            return self._process(image, picture.placeholder.tolist())
        except RequestError:
            raise
        except Exception as error:
            logger.debug("The image processor failed", exc_info=True)
            cause = first_line(error.__cause__ or error)
            raise RequestError(f"the model's processor refuses it: {cause:.200}") from None
