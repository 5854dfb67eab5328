"""POST /chat/completions."""

from functools import partial

from fastapi import APIRouter, Request, Response

from toolwire.server.chat.reply import whole_reply
from toolwire.server.chat.request import ChatRequest
from toolwire.server.chat.stream import ChatStream
from toolwire.server.replies import StreamedReply, WholeReply
from toolwire.server.service import Served

router = APIRouter()


@router.post("/chat/completions")
async def chat_completions(http: Request, service: Served) -> Response:
    body = await service.read(http, ChatRequest)
    model = service.model_called(body.model)
    request = await model.off_loop(partial(body.request, service.key_of(http)))
    batches = model.generate(await model.prepare(request))
    if body.stream:
        return StreamedReply(batches, ChatStream(body, model.name))
    return WholeReply(batches, partial(whole_reply, body, model.name))
