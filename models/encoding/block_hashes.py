"""Hash a prompt's blocks for an engine's prefix cache, each block once.

Sent no hashes, vLLM computes those of the whole prompt again on every turn.
"""

import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy

from toolwire.models.encoding.index import Encoded
from toolwire.models.ids import Ids
from toolwire.models.prompt.images.expansion import Span, first_difference
from toolwire.models.request.request import Adapter
from toolwire.models.request.trace import Trace


@dataclass(frozen=True)
class BlockHashing:
    function: Callable[[object], bytes]
    block_size: int
    first_parent: bytes
    lookahead: int = 0
    """A draft model's cache depends on the tokens after a block too."""

    def hashes(
        self,
        prompt: Ids,
        salt: str | None,
        earlier: Encoded,
        trace: Trace,
        adapter: Adapter | None = None,
        spans: Sequence[Span] = (),
    ) -> list[bytes]:
        """Each hash covers the one before it, so a salt in the first sets all of them apart."""
        size, ahead = self.block_size, self.lookahead
        shared = min(_shared_length(prompt, earlier.ids), first_difference(spans, earlier.spans))
        known = max(shared - ahead, 0) // size
        hashes = list(earlier.block_hashes[:known])
        reused = len(hashes)
        for end in range((reused + 1) * size, len(prompt) - ahead + 1, size):
            keys: list[object] = [("lora", adapter.name, adapter.path)] if adapter else []
            keys += _image_keys(spans, end - size, end + ahead) if spans else []
            keys += [("cache_salt", salt)] if salt and end == size else []
            extra: object = tuple(keys) or None
            if ahead:
                extra = (extra, *prompt[end : end + ahead])
            parent = hashes[-1] if hashes else self.first_parent
            hashes.append(self.function((parent, tuple(prompt[end - size : end]), extra)))
        trace.looked_up("block", reused, of=len(hashes))
        return hashes


def _image_keys(spans: Sequence[Span], start: int, end: int) -> list[object]:
    """Images of one size have the same ids."""
    first = bisect.bisect_right(spans, start, key=lambda span: span.end)
    last = bisect.bisect_left(spans, end, key=lambda span: span.start)
    return [("mm", span.id, span.start - start) for span in spans[first:last]]


def _shared_length(one: Ids, other: Ids) -> int:
    length = min(len(one), len(other))
    left, right = (numpy.frombuffer(ids, numpy.int32, length) for ids in (one, other))
    differences = numpy.flatnonzero(left != right)
    return int(differences[0]) if len(differences) else length
