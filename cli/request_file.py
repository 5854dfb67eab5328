"""The prompt for a request body in a file, made by the server's own code without an engine."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, cast

from toolwire.cli import UsageError
from toolwire.models.engines.base import Engine, EngineFacts
from toolwire.models.model import Model
from toolwire.models.options import ModelOptions
from toolwire.models.request.conversation import Json
from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import Request
from toolwire.models.request.trace import Trace
from toolwire.server.dialects.body import validated
from toolwire.server.dialects.chat.request import ChatRequest
from toolwire.server.dialects.completions.request import CompletionRequest
from toolwire.server.dialects.messages.request import CountTokensRequest, MessagesRequest
from toolwire.server.dialects.responses.request import ResponsesRequest
from toolwire.server.dialects.responses.store import Store
from toolwire.server.errors import Refusal
from toolwire.server.guards.limits import check_body_size, check_counts, read_object
from toolwire.server.settings import Limits

if TYPE_CHECKING:
    from toolwire.models.loading.checkpoint import Checkpoint

_CHAT_FIELDS = {"functions", "function_call", "max_completion_tokens", "response_format"}
_CHAT_FIELDS |= {"add_generation_prompt", "continue_final_message"}
_MESSAGES_FIELDS = {"system", "stop_sequences", "output_config", "output_format", "mcp_servers"}
_MESSAGES_CHOICES = ("auto", "any", "tool", "none")
_MESSAGES_BLOCKS = ("tool_use", "tool_result", "redacted_thinking")


class RequestFile(NamedTuple):
    dialect: str
    requests: list[Request]
    left_out: list[str]


class ShownPrompt(NamedTuple):
    text: str
    tokens: int
    refusals: list[str]
    """What the template said before it took a plainer form of the conversation."""


class _NoEngine:
    """The part of an engine that making a prompt needs."""

    def load(self) -> EngineFacts:
        blindness = "no image processor runs here; ask a server's /tokenize"
        return EngineFacts(1 << 30, frozenset(), {}, blindness=blindness)

    def to_ebnf(self, syntax: Literal["lark", "regex"], source: str) -> str:
        from toolwire.models.engines.reading_grammars import to_ebnf  # This imports torch.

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
        dialect = dialect or _recognised(body)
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
    return ShownPrompt(text, len(ids), list(dict.fromkeys(trace.adaptations)))


def _requests(body: Json, dialect: str) -> tuple[list[Request], list[str]]:
    if dialect == "completions":
        return validated(body, CompletionRequest).requests(""), []
    if dialect == "responses":
        request, toolbox, _ = validated(body, ResponsesRequest).read("", Store())
        return [request], list(toolbox.left_out)
    read: ChatRequest | CountTokensRequest
    if dialect == "chat":
        read = validated(body, ChatRequest)
    else:
        read = validated(body, MessagesRequest if "max_tokens" in body else CountTokensRequest)
    return [read.request()], list(read.left_out())


def _recognised(given: Json) -> str:
    body = _present(given)
    if "messages" in body:
        chat, messages = next(_chat_signs(body), None), next(_messages_signs(body), None)
        if chat and messages:
            both = f"{chat} is of Chat Completions and {messages} of Messages"
            raise RequestError(f"{both}; say which it is with --dialect")
        return "messages" if messages else "chat"
    if body.keys() & {"input", "instructions", "previous_response_id"}:
        return "responses"
    if "prompt" in body:
        return "completions"
    raise RequestError("the body has none of messages, input and prompt")


def _chat_signs(body: Json) -> Iterator[str]:
    yield from sorted(body.keys() & _CHAT_FIELDS)
    if isinstance(body.get("tool_choice"), str):
        yield "a tool_choice that is a word"
    yield from ("a tool's function" for tool in _objects(body, "tools") if "function" in tool)
    for message in _objects(body, "messages"):
        if "tool_calls" in message:
            yield "tool_calls"
        if message.get("role") in ("tool", "function", "developer"):
            yield f"the role {message['role']}"


def _messages_signs(body: Json) -> Iterator[str]:
    yield from sorted(body.keys() & _MESSAGES_FIELDS)
    choice = body.get("tool_choice")
    if isinstance(choice, dict) and choice.get("type") in _MESSAGES_CHOICES:
        yield f"a tool_choice of the type {choice['type']}"
    yield from ("input_schema" for tool in _objects(body, "tools") if "input_schema" in tool)
    for block in (
        b for message in _objects(body, "messages") for b in _objects(message, "content")
    ):
        if block.get("type") in _MESSAGES_BLOCKS or block.keys() & {"source", "signature"}:
            yield f"a block of the type {block.get('type')}"


def _objects(holder: Json, key: str) -> list[Json]:
    items: Any = holder.get(key)
    return [_present(i) for i in items if isinstance(i, dict)] if isinstance(items, list) else []


def _present(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if value is not None}
