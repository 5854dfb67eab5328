"""POST /messages and /messages/count_tokens."""

from functools import partial

from fastapi import APIRouter, Request, Response

from toolwire.server.delivery import StreamedReply, WholeReply
from toolwire.server.dialects.content import report_left_out
from toolwire.server.dialects.messages.reply import MessagesReply
from toolwire.server.dialects.messages.request import CountTokensRequest, MessagesRequest
from toolwire.server.errors import fields_called
from toolwire.server.runtime.service import Served
from toolwire.server.wire import documented, json_response

router = APIRouter()


@router.post("/messages", openapi_extra=documented(MessagesRequest))
async def create_message(http: Request, service: Served) -> Response:
    body = await service.read(http, MessagesRequest)
    model = service.model_called(body.model)
    request = await model.off_loop(partial(body.request, service.key_of(http), body.max_tokens))
    with fields_called(response_format="output_config.format"):
        job = await model.prepare(request)
    batches, writer = model.generate(job), MessagesReply(body, model.name, job)
    reply = StreamedReply(batches, writer) if body.stream else WholeReply(batches, writer.whole)
    reply.headers.update(report_left_out(body.left_out()))
    return reply


@router.post("/messages/count_tokens", openapi_extra=documented(CountTokensRequest))
async def count_tokens(http: Request, service: Served) -> Response:
    body = await service.read(http, CountTokensRequest)
    model = service.model_called(body.model)
    request = await model.off_loop(partial(body.request, service.key_of(http)))
    with fields_called(response_format="output_config.format"):
        reply = json_response({"input_tokens": len(await model.prompt_ids(request))})
    reply.headers.update(report_left_out(body.left_out()))
    return reply
