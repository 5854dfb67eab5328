"""POST /chat/completions."""

from functools import partial

from fastapi import APIRouter, Request, Response

from toolwire.server.delivery import StreamedReply, WholeReply
from toolwire.server.dialects.chat.reply import whole_reply
from toolwire.server.dialects.chat.request import ChatRequest
from toolwire.server.dialects.chat.stream import ChatStream
from toolwire.server.dialects.content import report_left_out
from toolwire.server.runtime.service import Served
from toolwire.server.wire import documented

router = APIRouter()


@router.post("/chat/completions", openapi_extra=documented(ChatRequest))
async def chat_completions(http: Request, service: Served) -> Response:
    body = await service.read(http, ChatRequest)
    model = service.model_called(body.model)
    request = await model.off_loop(partial(body.request, service.key_of(http)))
    job = await model.prepare(request)
    batches, facts = model.generate(job), (body, model.name, job.task.prompt)
    reply = (
        StreamedReply(batches, ChatStream(*facts))
        if body.stream
        else WholeReply(batches, partial(whole_reply, *facts))
    )
    reply.headers.update(report_left_out(body.left_out()))
    return reply
