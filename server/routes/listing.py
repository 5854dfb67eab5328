"""GET /models and /models/{name}."""

from datetime import UTC, datetime

from fastapi import APIRouter, Request, Response

from toolwire.models.chat import Model
from toolwire.models.request.conversation import Json
from toolwire.server.errors import speaks_messages
from toolwire.server.runtime.service import service_of
from toolwire.server.wire import json_response

router = APIRouter()


@router.get("/models")
def list_models(http: Request) -> Response:
    entries = []
    for served in service_of(http).catalog.entries:
        model = served.model()
        entries += [_entry(name, model, None, http) for name in served.names]
        entries += [_entry(name, model, model.name, http) for name in model.adapters() or ()]
    listing: Json = {"object": "list", "data": entries}
    if speaks_messages(http):
        listing |= {"has_more": False, "first_id": entries[0]["id"], "last_id": entries[-1]["id"]}
    return json_response(listing)


@router.get("/models/{name:path}")
def get_model(name: str, http: Request) -> Response:
    """Any name that a request may use is found."""
    if not name:
        return list_models(http)
    model = service_of(http).catalog.called(name)
    return json_response(_entry(name, model, model.base_name if model.adapter else None, http))


def _entry(name: str, model: Model, parent: str | None, http: Request) -> Json:
    service, length = service_of(http), model.facts.max_length
    entry: Json = {"id": name, "object": "model", "created": service.started}
    entry |= {"owned_by": "toolwire", "max_model_len": length, "context_length": length}
    if parent:
        entry["parent"] = parent
    if speaks_messages(http):
        started = datetime.fromtimestamp(service.started, UTC).isoformat()
        entry |= {"type": "model", "display_name": name, "created_at": started}
        entry |= {"lifecycle": "active", "max_input_tokens": length, "max_tokens": length}
    return entry
