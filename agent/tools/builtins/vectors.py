"""Search by meaning over a folder's text files."""

import functools
import heapq
import itertools
from collections.abc import Iterator
from typing import Any, TextIO

from pydantic import PositiveInt

from toolwire.agent.tools.builtins.root import Root
from toolwire.agent.tools.calls import Json, ToolError

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
PASSAGE_CHARS = 800  # The model reads 256 tokens.
MAX_PASSAGES = 20_000


class VectorStore:
    def __init__(self, root: Root) -> None:
        self.root = root
        self._vectors: dict[str, Any] = {}  # By text, so only what changed is embedded again.

    def query_vector_store(self, query: str, path: str = ".", top_k: PositiveInt = 3) -> list[Json]:
        """Find passages in the project's files by meaning."""
        found = (
            {"path": name, "line": line, "text": text}
            for name, stream in self.root.texts(path)
            for line, text in _passages(stream)
        )
        passages: list[Json] = list(itertools.islice(found, MAX_PASSAGES + 1))
        if len(passages) > MAX_PASSAGES:
            raise ToolError("too_large", f"{path} has over {MAX_PASSAGES} passages. Go narrower.")
        texts = list({passage["text"] for passage in passages} - self._vectors.keys())
        wanted, *vectors = _model().encode([query, *texts], normalize_embeddings=True)
        self._vectors.update(zip(texts, vectors, strict=True))
        for passage in passages:
            passage["score"] = round(float(wanted @ self._vectors[passage["text"]]), 3)
        return heapq.nlargest(top_k, passages, key=lambda passage: passage["score"])


def _passages(stream: TextIO) -> Iterator[tuple[int, str]]:
    """Runs of whole lines, where they fit, each with the number of its first line."""
    text, first, number = "", 1, 1
    while piece := stream.readline(PASSAGE_CHARS):
        if len(text) + len(piece) > PASSAGE_CHARS and text.strip():
            yield first, text.strip()
            text = ""
        if not text.strip():
            text, first = "", number
        text += piece
        number += piece.endswith("\n")
    if text.strip():
        yield first, text.strip()


@functools.cache
def _model() -> Any:
    try:
        from sentence_transformers import SentenceTransformer
    except ImportError:
        raise ToolError("unavailable", "This tool needs toolwire's `vectors` extra.") from None
    return SentenceTransformer(MODEL, device="cpu")  # The server may hold all of the GPU.
