"""The routes that only count or convert tokens: vLLM's two, and Anthropic's."""

from dataclasses import replace
from typing import ClassVar

from fastapi import Response
from pydantic import Field

from toolwire.models.model import Model
from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import PlainPrompt
from toolwire.server.dialects.body import Body
from toolwire.server.dialects.chat.request import ChatMessage, ChatRequest
from toolwire.server.dialects.content import Part, report_left_out
from toolwire.server.dialects.messages.request import CountTokensRequest, system_messages
from toolwire.server.exchange import Exchange
from toolwire.server.wire import json_response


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
    ids = model.prompt_ids(request, exchange.trace).tolist()
    names = (
        model.vocabulary.tokenizer.convert_ids_to_tokens(ids) if body.return_token_strs else None
    )
    counts = {"count": len(ids), "max_model_len": model.facts.max_length}
    return json_response({**counts, "tokens": ids, "token_strs": names})


def detokenize(body: DetokenizeRequest, model: Model, exchange: Exchange) -> Response:
    return json_response({"prompt": model.plain_text.decode(body.tokens, "tokens")})


def count(body: CountTokensRequest, model: Model, exchange: Exchange) -> Response:
    ids = model.prompt_ids(body.request(exchange.key), exchange.trace)
    reply = json_response({"input_tokens": len(ids)})
    reply.headers.update(report_left_out(body.left_out()))
    return reply
