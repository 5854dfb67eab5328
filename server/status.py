"""The routes that tell about the server: its model, health and metrics."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from toolwire.server.service import Served
from toolwire.server.wire import json_response

models_router = APIRouter()
router = APIRouter()


@models_router.get("/models")
async def list_models(service: Served) -> Response:
    model = service.model_called(None)
    facts = {"created": service.started, "owned_by": "toolwire"}
    facts["max_model_len"] = model.engine.max_length
    listed = [{"id": name, "object": "model", **facts} for name in service.names]
    return json_response({"object": "list", "data": listed})


@router.get("/health")
async def health(service: Served) -> Response:
    service.check_ready()
    return json_response({"status": "ready"})


@router.get("/metrics")
def metrics() -> Response:
    """vLLM registers its own series in the same registry."""
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)
