"""The prompt for a request body in a file, made by the server's own code without an engine."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, cast

from toolwire.cli import UsageError
from toolwire.models.chat import Model
from toolwire.models.engines.base import Engine, EngineFacts
from toolwire.models.options import ModelOptions
from toolwire.models.request.conversation import Json
from toolwire.models.request.departures import Departure
from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import Request
from toolwire.models.request.trace import Trace
from toolwire.server.dialects.chat.request import ChatRequest
from toolwire.server.dialects.completions.request import CompletionRequest
from toolwire.server.dialects.messages.request import CountTokensRequest, MessagesRequest
from toolwire.server.dialects.recognition import recognise
from toolwire.server.dialects.responses.request import ResponsesRequest
from toolwire.server.dialects.shared.body import validated
from toolwire.server.dialects.shared.unread import report_unread
from toolwire.server.errors import Refusal
from toolwire.server.guards.limits import check_body_size, check_counts, read_object
from toolwire.server.settings import Limits
from toolwire.server.store.urls import empty_store

if TYPE_CHECKING:
    from toolwire.models.checkpoint.files import Checkpoint

_SHAPES: dict[str, type[ChatRequest | CompletionRequest | CountTokensRequest | ResponsesRequest]]
_SHAPES = {"chat": ChatRequest, "completions": CompletionRequest, "responses": ResponsesRequest}


class RequestFile(NamedTuple):
    dialect: str
    requests: list[Request]
    departures: list[Departure]


class ShownPrompt(NamedTuple):
    text: str
    tokens: int
    departures: list[Departure]


class _NoEngine:
    """The part of an engine that making a prompt needs."""

    def load(self) -> EngineFacts:
        blindness = "no image processor runs here; ask a server's /tokenize"
        return EngineFacts(1 << 30, frozenset(), {}, blindness=blindness)

    def to_ebnf(self, syntax: Literal["lark", "regex"], source: str) -> str:
        from toolwire.models.engines.grammars.converting import to_ebnf  # This imports torch.

        return to_ebnf(syntax, source)


def read_request(path: str, dialect: str | None) -> RequestFile:
    limits, where = Limits(), "standard input" if path == "-" else path
    try:
        with sys.stdin.buffer if path == "-" else Path(path).open("rb") as file:
            raw = file.read((limits.max_body_mb << 20) + 1)
    except OSError as error:
        raise UsageError(f"--request cannot be read: {error}") from None
    try:
        check_body_size(len(raw), limits)
        body = read_object(raw, limits)
        check_counts(body, limits)
        dialect = dialect or recognise(body, "; say which it is with --dialect")
        where = f"{where}, read as a {dialect} request"
        return RequestFile(dialect, *_requests(body, dialect))
    except RequestError as error:
        is_stored = isinstance(error, Refusal) and error.status == 404
        advice = "; only a server has earlier turns, so put them in the body" if is_stored else ""
        raise RequestError(f"{where}: {error}{advice}") from None


def weightless_model(checkpoint: "Checkpoint", options: ModelOptions) -> Model:
    model = Model(checkpoint, cast(Engine, _NoEngine()), options)
    model.load()
    return model


def prompt_of(model: Model, request: Request) -> ShownPrompt:
    trace = Trace()
    ids = model.prompt_ids(request, trace)
    if request.plain:  # Decoded, so that the tokens which the tokenizer adds are seen.
        text = model.plain_text.decode(ids.tolist(), "prompt")
    else:
        text = model.prompt_text(request)
    return ShownPrompt(text, len(ids), trace.departures)


def _requests(given: Json, dialect: str) -> tuple[list[Request], list[Departure]]:
    messages = MessagesRequest if "max_tokens" in given else CountTokensRequest
    body, trace = validated(given, _SHAPES.get(dialect, messages)), Trace()
    report_unread(given, body, trace)
    if isinstance(body, CompletionRequest):
        return body.requests(""), trace.departures
    request = (
        body.read("", empty_store())[0] if isinstance(body, ResponsesRequest) else body.request()
    )
    return [request], trace.departures
