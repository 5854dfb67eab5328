"""POST /completions."""

from functools import partial

from fastapi import APIRouter, Request, Response

from toolwire.server.delivery import StreamedReply, WholeReply
from toolwire.server.dialects.completions.reply import CompletionReply
from toolwire.server.dialects.completions.request import CompletionRequest
from toolwire.server.errors import fields_called
from toolwire.server.runtime.service import Served
from toolwire.server.wire import documented

router = APIRouter()


@router.post("/completions", openapi_extra=documented(CompletionRequest))
async def completions(http: Request, service: Served) -> Response:
    body = await service.read(http, CompletionRequest)
    model = service.model_called(body.model)
    with fields_called(messages="prompt"):
        jobs, echoes = await model.off_loop(partial(body.jobs, model, service.key_of(http)))
    batches, writer = model.generate(*jobs), CompletionReply(body, model.name, jobs, echoes)
    return StreamedReply(batches, writer) if body.stream else WholeReply(batches, writer.whole)
