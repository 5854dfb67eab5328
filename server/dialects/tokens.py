"""The routes that only count or convert tokens, as vLLM's do."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import ClassVar

from fastapi import Response
from pydantic import Field, field_validator

from toolwire.models.chat import Model
from toolwire.models.ids import Ids
from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import PlainPrompt
from toolwire.server.departures import departure_headers
from toolwire.server.dialects.chat.request import ChatMessage, ChatRequest
from toolwire.server.dialects.messages.request import system_messages
from toolwire.server.dialects.shared.body import Body
from toolwire.server.dialects.shared.content import Part
from toolwire.server.exchange import Exchange
from toolwire.server.wire import json_response, to_json

_SLICE_IDS = 1 << 14


class TokenizeRequest(ChatRequest):
    NOT_BUILT: ClassVar[dict[str, object]] = {
        name: value for name, value in ChatRequest.NOT_BUILT.items() if name != "add_special_tokens"
    }

    prompt: str | None = None
    messages: list[ChatMessage] = Field(default_factory=list)
    system: str | list[Part] = ""
    """Where Anthropic's clients put their instructions."""
    add_special_tokens: bool | None = None
    return_token_strs: bool = False


class DetokenizeRequest(Body):
    model: str | None = None
    tokens: list[int]

    @field_validator("tokens", mode="wrap")
    @classmethod
    def _plain_ids(cls, given: object, validate: Callable[[object], object]) -> object:
        """Unlike pydantic's, a loop in Python gives the event loop its turns."""
        is_plain = type(given) is list and all(type(each) is int for each in given)
        return given if is_plain else validate(given)


def tokenize(body: TokenizeRequest, model: Model, exchange: Exchange) -> Response:
    if (body.prompt is None) == (not body.messages):
        raise RequestError("give either prompt or messages", "prompt")
    request = body.request(exchange.key)
    if system := system_messages(body.system):
        if body.prompt is not None:
            raise RequestError("system goes with messages, and not with a prompt", "system")
        messages = [*system, *request.conversation.messages]
        request = replace(request, conversation=replace(request.conversation, messages=messages))
    if body.prompt is not None:
        plain = PlainPrompt(body.prompt, body.add_special_tokens is not False)
        request = replace(request, plain=plain)
    elif body.add_special_tokens:
        message = "add_special_tokens is not supported with messages: the template adds them"
        raise RequestError(message, "add_special_tokens", "unsupported_parameter")
    ids = model.prompt_ids(request, exchange.trace)
    spell = model.vocabulary.tokenizer.convert_ids_to_tokens
    parts = [
        b'{"count":%d,"max_model_len":%d,"tokens":' % (len(ids), model.facts.max_length),
        *_json_list(ids, lambda some: some),
        b',"token_strs":',
        *(_json_list(ids, spell) if body.return_token_strs else [b"null"]),
        b"}",
    ]
    headers = departure_headers(exchange.trace.departures)
    return Response(b"".join(parts), headers=headers, media_type="application/json")


def detokenize(body: DetokenizeRequest, model: Model, exchange: Exchange) -> Response:
    return json_response({"prompt": model.plain_text.decode(body.tokens, "tokens")})


def _json_list(ids: Ids, convert: Callable[[list[int]], object]) -> Iterator[bytes]:
    """In slices: millions of ids as objects take ten times their JSON, and hold up every stream."""
    yield b"["
    for start in range(0, len(ids), _SLICE_IDS):
        items = to_json(convert(ids[start : start + _SLICE_IDS].tolist()))[1:-1]
        yield b"," + items if start else items
    yield b"]"
