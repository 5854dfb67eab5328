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

from toolwire.models.request.errors import NotFoundError, UnavailableError
from toolwire.server.errors import RETRY_SECONDS, error_body
from toolwire.server.runtime.model_series import States, engine_series
from toolwire.server.runtime.service import service_of
from toolwire.server.runtime.usage import Shown
from toolwire.server.wire import json_response

router = APIRouter()


@router.get("/health")
@router.head("/health", include_in_schema=False)
async def health(http: Request, model: str | None = None) -> Response:
    """Readiness: the server can generate, and takes new requests. With `model`, that one can."""
    service = service_of(http)
    catalog = service.catalog
    if not catalog.is_list:
        service.check_ready()
    elif model and not (catalog := catalog.only([model])).entries:
        raise NotFoundError("no model has that name", "model", "model_not_found")
    states = {entry.name: entry.state for entry in catalog.entries if catalog.is_list}
    try:
        service.requests.check_open()
        catalog.check_ready()
    except UnavailableError as error:
        # This route takes no key, so the causes are left to the log.
        unready = ", ".join(f"{name} is {state}" for name, state in states.items())
        shown = error if service.requests.closed else UnavailableError(unready, code=error.code)
        response = json_response(error_body(shown) | {"models": states}, 503)
        response.headers["Retry-After"] = str(RETRY_SECONDS)
        return response
    silent = {e.name: sorted(e.chat.facts.silent_replicas()) for e in catalog.entries if e.chat}
    silent = {name: replicas for name, replicas in silent.items() if replicas}
    found = {
        "faults": service.faults,
        "silent_replicas": silent if catalog.is_list else next(iter(silent.values()), None),
        "models": states,
    }
    is_whole = not found["faults"] and all(state == "ready" for state in states.values())
    status = {"status": "ready" if is_whole else "degraded"}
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
    own = generate_latest(Shown(registry, service, http.headers))
    states = generate_latest(States(service.catalog.entries))
    return Response(own + states + engine_series(service.catalog), media_type=CONTENT_TYPE_LATEST)
