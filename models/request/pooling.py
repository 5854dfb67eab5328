"""What is asked of an embedder or a reranker, and what its engine is given."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from toolwire.models.ids import Ids


@dataclass(frozen=True)
class Wishes:
    """How a request's texts are to become tokens."""

    prompt: str = ""
    truncate_to: int | None = None
    """-1 is the model's own length. With None, a text that is too long is refused."""
    side: Literal["left", "right"] | None = None
    """Where it is cut. None is the tokenizer's choice."""
    most_of_query: int = 0
    most_of_document: int = 0
    add_special_tokens: bool | None = None


class Input(NamedTuple):
    ids: Ids
    types: Sequence[int] = ()
    """Which text of a pair each token belongs to. Empty if the model is not told."""
    texts: Sequence[str] = ()
    """The pair that has `types`, since vLLM's routes take none."""
    prompt_length: int = 0
