"""OpenAI's embeddings and vLLM's reranking: their bodies, and their replies."""

import base64
import uuid
from collections.abc import Callable, Sized
from typing import Annotated, Any, Literal, NamedTuple

import orjson
from pydantic import BeforeValidator, Field, StrictInt

from toolwire.models.embedder import Embedder
from toolwire.models.engines.pooling.base import Rows
from toolwire.models.request.conversation import Json
from toolwire.models.request.errors import RequestError
from toolwire.models.request.pooling import Input, Wishes
from toolwire.models.request.trace import Trace
from toolwire.server.dialects.shared.body import Body

MOST_INPUTS = 2048  # As many as OpenAI takes.


class PoolingReading(NamedTuple):
    inputs: list[Input]
    write: Callable[[list[Rows]], bytes]


class _Fields(Body):
    model: str | None = None
    truncate_prompt_tokens: int | None = Field(None, ge=-1)
    truncation_side: Literal["left", "right"] | None = None
    add_special_tokens: bool | None = None
    use_activation: bool | None = None
    prompt_name: str | None = None
    cache_salt: str | None = None
    """Nothing is cached from one batch to the next, so every salt is honoured."""

    def wishes(self, prompt: str, most_of_query: int = 0, most_of_document: int = 0) -> Wishes:
        cut, side, adds = self.truncate_prompt_tokens, self.truncation_side, self.add_special_tokens
        return Wishes(prompt, cut, side, most_of_query, most_of_document, adds)


class EmbeddingsRequest(_Fields):
    input: str | list[str] | list[StrictInt] | list[list[StrictInt]]
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: int | None = Field(None, ge=1)
    # A client that asks vLLM for other bytes would misread ours.
    embed_dtype: Literal["float32"] = "float32"
    endianness: Literal["native", "little"] = "native"


def _text_of(given: Any) -> Any:
    """vLLM takes a list of parts too, and Jina's and Cohere's clients an object with a text."""
    if not isinstance(given, dict):
        return given
    parts = given.get("content", [given])
    if isinstance(parts, list) and all(isinstance(part, dict) for part in parts):
        texts = [part.get("text") for part in parts if part.get("type", "text") == "text"]
        if len(texts) == len(parts) and all(isinstance(text, str) for text in texts):
            return "\n".join(texts)
    raise ValueError("only text is ranked: a string, or an object with a text or with text parts")


def _listed(given: Any) -> Any:
    return given if isinstance(given, list) else [given]


_Text = Annotated[str, BeforeValidator(_text_of)]


class RerankRequest(_Fields):
    query: _Text
    documents: Annotated[list[_Text], BeforeValidator(_listed)]
    top_n: int = Field(0, ge=0)
    return_documents: bool = True
    max_tokens_per_query: int = Field(0, ge=0)
    max_tokens_per_doc: int = Field(0, ge=0)
    instruction: str | None = None


def read_embeddings(body: EmbeddingsRequest, model: Embedder, trace: Trace) -> PoolingReading:
    given: Any = body.input
    if isinstance(given, str) or (given and isinstance(given[0], int)):
        given = [given]
    _check_count(given, "input")
    model.check_dimensions(body.dimensions)
    wishes = body.wishes(model.prompt(body.prompt_name))
    if isinstance(given[0], str):
        inputs = model.encoder.inputs(given, None, wishes, "input", trace)
    else:
        if wishes.prompt:
            trace.depart("left_out", "prompt", "token ids are taken as they are")
        inputs = model.encoder.inputs_of_ids(given, wishes, "input", trace)

    def write(rows: list[Rows]) -> bytes:
        data = []
        for at, vector in enumerate(model.vectors(rows, body.dimensions, body.use_activation)):
            if body.encoding_format == "base64":
                written = b'"%s"' % base64.b64encode(vector.astype("<f4").tobytes())
            else:  # One at a time, so that other threads get their turns.
                written = orjson.dumps(vector, option=orjson.OPT_SERIALIZE_NUMPY)
            data.append({"object": "embedding", "index": at, "embedding": orjson.Fragment(written)})
        return _reply("embd", model, inputs, {"object": "list", "data": data})

    return PoolingReading(inputs, write)


def read_rerank(body: RerankRequest, model: Embedder, trace: Trace) -> PoolingReading:
    _check_count(body.documents, "documents")
    prompt = model.prompt(body.prompt_name)
    if body.instruction and model.encoder.has_template:
        prompt = body.instruction
    elif body.instruction:
        trace.depart("ignored", "instruction", "the model has no template that could hold it")
    wishes = body.wishes(prompt, body.max_tokens_per_query, body.max_tokens_per_doc)
    inputs = model.encoder.inputs(body.documents, body.query, wishes, "documents", trace)

    def write(rows: list[Rows]) -> bytes:
        scores, results = model.scores(rows, body.use_activation).tolist(), []
        for at in sorted(range(len(scores)), key=lambda at: -scores[at])[: body.top_n or None]:
            shown = {"document": {"text": body.documents[at]}} if body.return_documents else {}
            results.append({"index": at, **shown, "relevance_score": scores[at]})
        return _reply("rerank", model, inputs, {"results": results})

    return PoolingReading(inputs, write)


def _check_count(given: Sized, field: str) -> None:
    if not given:
        raise RequestError(f"{field} is empty", field)
    if len(given) > MOST_INPUTS:
        message = f"{field} has {len(given)} items, and the most is {MOST_INPUTS}"
        raise RequestError(f"{message}; send several requests", field, "limit_exceeded")


def _reply(prefix: str, model: Embedder, inputs: list[Input], fields: Json) -> bytes:
    tokens = sum(len(each.ids) for each in inputs)
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    head = {"id": f"{prefix}-{uuid.uuid4().hex}", "model": model.name}
    return orjson.dumps(head | fields | {"usage": usage})
