"""The routes that tell about the server: health and metrics."""

from fastapi import APIRouter, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from toolwire.server.runtime.service import Served
from toolwire.server.wire import json_response

router = APIRouter()


@router.get("/health")
@router.head("/health", include_in_schema=False)
async def health(service: Served) -> Response:
    """Readiness: the server can generate, and takes new requests."""
    service.requests.check_open()
    service.check_loaded()
    return json_response({"status": "ready"})


@router.get("/health/live")
@router.head("/health/live", include_in_schema=False)
async def live(service: Served) -> Response:
    """Liveness: a restart would not help. That holds while the server loads, and while it stops."""
    service.check_live()
    return json_response({"status": "live"})


@router.get("/metrics")
def metrics() -> Response:
    """vLLM registers its own series in the same registry."""
    return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)
