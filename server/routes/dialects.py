"""The routes of the dialects. They are served both with and without /v1."""

from functools import partial

from fastapi import APIRouter, Request, Response

from toolwire.server.dialects import tokens
from toolwire.server.dialects.chat import reply as chat
from toolwire.server.dialects.chat.request import ChatRequest
from toolwire.server.dialects.completions import reply as plain
from toolwire.server.dialects.completions.request import CompletionRequest
from toolwire.server.dialects.messages import reading as messages
from toolwire.server.dialects.messages.request import CountTokensRequest, MessagesRequest
from toolwire.server.dialects.responses import reading as responses
from toolwire.server.dialects.responses.compaction import CompactRequest
from toolwire.server.dialects.responses.request import ResponsesRequest
from toolwire.server.dialects.shared.body import documented
from toolwire.server.errors import Refusal
from toolwire.server.runtime.service import service_of
from toolwire.server.turns import counting, pipeline

router = APIRouter()


@router.post("/chat/completions", openapi_extra=documented(ChatRequest))
async def chat_completions(http: Request) -> Response:
    return await pipeline.generate(http, ChatRequest, chat.read)


@router.post("/responses", openapi_extra=documented(ResponsesRequest))
async def create_response(http: Request) -> Response:
    service = service_of(http)
    read = partial(responses.read, service.responses, service.settings)
    return await pipeline.generate(http, ResponsesRequest, read)


@router.post("/responses/compact", openapi_extra=documented(CompactRequest))
async def compact(http: Request) -> Response:
    service = service_of(http)
    read = partial(responses.read, service.responses, service.settings)
    return await pipeline.generate(http, CompactRequest, read)


@router.post("/responses/input_tokens", openapi_extra=documented(ResponsesRequest))
async def count_input_tokens(http: Request) -> Response:
    count = partial(counting.count_response, http)
    return await pipeline.answer(http, ResponsesRequest, count)


@router.post("/responses/{operation}", include_in_schema=False)
async def other_operation(operation: str) -> Response:
    """Clients take a 404 here, and not a 405, to mean that they must do it by themselves."""
    raise Refusal(404, f"/responses/{operation:.60} is not served")


@router.post("/messages", openapi_extra=documented(MessagesRequest))
async def create_message(http: Request) -> Response:
    betas = ",".join(http.headers.getlist("anthropic-beta"))
    read = partial(messages.read, service_of(http).settings, betas)
    return await pipeline.generate(http, MessagesRequest, read)


@router.post("/messages/count_tokens", openapi_extra=documented(CountTokensRequest))
async def count_tokens(http: Request) -> Response:
    count = partial(counting.count_message, http)
    return await pipeline.answer(http, CountTokensRequest, count)


@router.post("/completions", openapi_extra=documented(CompletionRequest))
async def completions(http: Request) -> Response:
    return await pipeline.generate(http, CompletionRequest, plain.read)


@router.post("/tokenize", openapi_extra=documented(tokens.TokenizeRequest))
async def tokenize(http: Request) -> Response:
    return await pipeline.answer(http, tokens.TokenizeRequest, tokens.tokenize)


@router.post("/detokenize", openapi_extra=documented(tokens.DetokenizeRequest))
async def detokenize(http: Request) -> Response:
    return await pipeline.answer(http, tokens.DetokenizeRequest, tokens.detokenize)
