"""POST /tokenize and /detokenize."""

from functools import partial
from typing import ClassVar

from fastapi import APIRouter, Request, Response
from pydantic import Field

from toolwire.models.model import Model
from toolwire.models.request.conversation import Json
from toolwire.models.request.errors import RequestError
from toolwire.server.dialects.chat.request import ChatMessage, ChatRequest
from toolwire.server.runtime.service import Served
from toolwire.server.wire import Body, documented, json_response

router = APIRouter()


class TokenizeRequest(ChatRequest):
    NOT_BUILT: ClassVar[dict[str, object]] = {
        name: value for name, value in ChatRequest.NOT_BUILT.items() if name != "add_special_tokens"
    }

    prompt: str | None = None
    messages: list[ChatMessage] = Field(default_factory=list)
    add_special_tokens: bool | None = None
    return_token_strs: bool = False


class DetokenizeRequest(Body):
    model: str | None = None
    tokens: list[int]


@router.post("/tokenize", openapi_extra=documented(TokenizeRequest))
async def tokenize(http: Request, service: Served) -> Response:
    body = await service.read(http, TokenizeRequest)
    model = service.model_called(body.model)
    if (body.prompt is None) == (not body.messages):
        raise RequestError("give either prompt or messages", "prompt")
    if body.prompt is not None:
        special = body.add_special_tokens is not False
        encode = partial(model.plain_text.encode, body.prompt, special, model.countable_length)
        ids = await model.off_loop(encode)
    elif body.add_special_tokens:
        message = "add_special_tokens is not supported with messages: the template adds them"
        raise RequestError(message, "add_special_tokens", "unsupported_parameter")
    else:
        request = await model.off_loop(partial(body.request, service.key_of(http)))
        ids = await model.prompt_ids(request)
    return json_response(await model.off_loop(partial(_tokens, model, ids, body.return_token_strs)))


@router.post("/detokenize", openapi_extra=documented(DetokenizeRequest))
async def detokenize(http: Request, service: Served) -> Response:
    body = await service.read(http, DetokenizeRequest)
    model = service.model_called(body.model)
    text = await model.off_loop(partial(model.plain_text.decode, body.tokens, "tokens"))
    return json_response({"prompt": text})


def _tokens(model: Model, ids: list[int], with_names: bool) -> Json:
    names = model.vocabulary.tokenizer.convert_ids_to_tokens(ids) if with_names else None
    length = model.engine.max_length
    return {"count": len(ids), "max_model_len": length, "tokens": ids, "token_strs": names}
