"""The prompt for a request body in a file, made by the server's own code without an engine."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, cast

from toolwire.cli import UsageError
from toolwire.models.chat import Model
from toolwire.models.engines.base import Engine, EngineFacts
from toolwire.models.options import ModelOptions
from toolwire.models.request.departures import Departure
from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import Request
from toolwire.models.request.trace import Trace
from toolwire.server.dialects.recognition import recognise, requests_of
from toolwire.server.errors import Refusal
from toolwire.server.guards.limits import check_body_size, check_counts, read_object
from toolwire.server.settings import Limits
from toolwire.server.store.urls import empty_store

if TYPE_CHECKING:
    from toolwire.models.checkpoint.files import Checkpoint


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
        requests = requests_of(body, dialect, "", empty_store(), trace := Trace())
        return RequestFile(dialect, requests, trace.departures)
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
