"""The routes that tell about the server: health and metrics."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from toolwire.server.service import Served
from toolwire.server.wire import json_response

router = APIRouter()


@router.get("/health")
async def health(service: Served) -> Response:
    service.check_ready()
    return json_response({"status": "ready"})


@router.get("/metrics")
def metrics() -> Response:
    """vLLM registers its own series in the same registry."""
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)
