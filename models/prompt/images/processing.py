"""Decode and process each image once, in the launcher, for all front ends."""

import logging
import threading
from collections.abc import Callable
from contextlib import nullcontext
from typing import Generic, NamedTuple, TypeVar

from PIL.Image import Image

from toolwire.models.allocator import trim
from toolwire.models.bounded_cache import BoundedCache
from toolwire.models.keyed_threads import KeyedThreads
from toolwire.models.prompt.images.decoding import decode, is_large
from toolwire.models.prompt.images.expansion import Expansion, Picture
from toolwire.models.prompt.images.sources import inline_bytes
from toolwire.models.request.errors import RequestError, first_line

logger = logging.getLogger(__name__)

T = TypeVar("T")


class Processed(NamedTuple, Generic[T]):
    expansion: Expansion
    tensors: T
    size: int


class ProcessedImages(Generic[T]):
    """Each key has a queue for large images and one for the others, which never wait for those."""

    def __init__(
        self,
        process: Callable[[Image, list[int]], Processed[T]],
        cache_gb: float,
        is_reentrant: bool,
    ) -> None:
        """`process` takes an image and its placeholder.

        The processors that come with transformers and vLLM keep nothing of an image, and so may
        run side by side. Of a model's own code that is not known.
        """
        self._process, self._turn = process, nullcontext() if is_reentrant else threading.Lock()
        self._known: BoundedCache[str, Processed[T]] = BoundedCache(
            int(cache_gb * (1 << 30)), lambda processed: processed.size
        )
        # At once for one key, and, to bound the memory, for all.
        self._usual = KeyedThreads(2, "image"), threading.Semaphore(8)
        self._large = KeyedThreads(1, "large-image"), threading.Semaphore(2)

    def get(self, picture: Picture) -> Processed[T]:
        if found := self._known.get(picture.id):
            return found
        data = inline_bytes(picture.source)
        threads, room = self._large if (large := is_large(data)) else self._usual

        def make() -> Processed[T]:
            with room:
                if not (found := self._known.get(picture.id)):
                    found = self._known[picture.id] = self._new(decode(data), picture)
            return found

        try:
            return threads.submit(picture.key, make).result()
        finally:
            if large:
                trim()

    def _new(self, image: Image, picture: Picture) -> Processed[T]:
        try:
            with self._turn:
                return self._process(image, picture.placeholder.tolist())
        except RequestError:
            raise
        except Exception as error:
            logger.debug("The image processor failed", exc_info=True)
            cause = first_line(error.__cause__ or error)
            raise RequestError(f"the model's processor refuses it: {cause:.200}") from None
