"""The routes that tell about the server: health and metrics."""

from fastapi import APIRouter, Request, Response
from prometheus_client import (
    CONTENT_TYPE_LATEST,
    REGISTRY,
    CollectorRegistry,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.multiprocess import MultiProcessCollector

from toolwire.models.engines.base import Measured
from toolwire.server.runtime.service import service_of
from toolwire.server.wire import json_response

router = APIRouter()


@router.get("/health")
@router.head("/health", include_in_schema=False)
async def health(http: Request) -> Response:
    """Readiness: the server can generate, and takes new requests."""
    service = service_of(http)
    service.check_ready()
    silent = sorted(main.facts.silent_replicas()) if (main := service.catalog.main.chat) else []
    found = {"faults": service.faults, "silent_replicas": silent}
    status = {"status": "degraded" if found["faults"] else "ready"}
    return json_response(status | {name: each for name, each in found.items() if each})


@router.get("/health/live")
@router.head("/health/live", include_in_schema=False)
async def live(http: Request) -> Response:
    """Liveness: a restart would not help. That holds while the server loads, and while it stops."""
    service_of(http).check_live()
    return json_response({"status": "live"})


@router.get("/metrics")
def metrics(http: Request) -> Response:
    """The series of all front ends, those of this process, and the engine's."""
    service, registry = service_of(http), REGISTRY
    if service.peers.folder:
        ProcessCollector(registry=(registry := CollectorRegistry()))
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    engines = (e.opened.engine for e in service.catalog.entries if e.opened and e.is_loaded)
    series = b"".join(engine.metrics() for engine in engines if isinstance(engine, Measured))
    return Response(generate_latest(registry) + series, media_type=CONTENT_TYPE_LATEST)
