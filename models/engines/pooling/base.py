"""What toolwire needs of an engine for embeddings and scores."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy
from numpy.typing import NDArray

from toolwire.models.engines.base import Running
from toolwire.models.request.pooling import Input

Rows = NDArray[numpy.float32]


class PoolerFacts(NamedTuple):
    max_length: int
    width: int
    """Of a row."""
    batch_tokens: int
    """Enough to keep the engine busy. Another key's input waits for no more than this."""
    batches_at_once: int = 1


class Pooler(Running, Protocol):
    def load(self) -> PoolerFacts:
        """This blocks. Raises LoadError."""

    def pool(self, inputs: Sequence[Input]) -> Rows:
        """For each a vector before it is normalised, or a logit. This blocks."""

    def metrics(self) -> bytes: ...
