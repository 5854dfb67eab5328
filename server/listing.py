"""GET /models."""

from fastapi import APIRouter, Response

from toolwire.server.service import Served
from toolwire.server.wire import json_response

router = APIRouter()


@router.get("/models")
async def list_models(service: Served) -> Response:
    model = service.model_called(None)
    facts = {"created": service.started, "owned_by": "toolwire"}
    facts["max_model_len"] = model.engine.max_length
    listed = [{"id": name, "object": "model", **facts} for name in service.names]
    return json_response({"object": "list", "data": listed})
