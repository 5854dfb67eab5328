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
    service = service_of(http)
    model = service.loaded_model()
    adapters = model.adapters() or {}
    names = [*service.names, *adapters]
    entries = [_entry(name, model, name in adapters, http) for name in names]
    listing: Json = {"object": "list", "data": entries}
    if speaks_messages(http):
        listing |= {"has_more": False, "first_id": names[0], "last_id": names[-1]}
    return json_response(listing)


@router.get("/models/{name:path}")
def get_model(name: str, http: Request) -> Response:
    """Any name that a request may use is found."""
    if not name:
        return list_models(http)
    model = service_of(http).model_called(name)
    return json_response(_entry(name, model, bool(model.adapter), http))


def _entry(name: str, model: Model, is_adapter: bool, http: Request) -> Json:
    service, length = service_of(http), model.facts.max_length
    entry: Json = {"id": name, "object": "model", "created": service.started}
    entry |= {"owned_by": "toolwire", "max_model_len": length, "context_length": length}
    if is_adapter:
        entry["parent"] = service.names[0]
    if speaks_messages(http):
        started = datetime.fromtimestamp(service.started, UTC).isoformat()
        entry |= {"type": "model", "display_name": name, "created_at": started}
        entry |= {"lifecycle": "active", "max_input_tokens": length, "max_tokens": length}
    return entry
