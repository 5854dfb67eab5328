"""GET /models and /models/{name}."""

from datetime import UTC, datetime

from fastapi import APIRouter, Request, Response

from toolwire.models.entry import Entry
from toolwire.models.request.conversation import Json
from toolwire.server.errors import speaks_messages
from toolwire.server.runtime.service import catalog_of, service_of
from toolwire.server.wire import json_response

router = APIRouter()


@router.get("/models")
def list_models(http: Request) -> Response:
    catalog = catalog_of(http)
    entries = [_described(name, entry, http) for entry in catalog.entries for name in entry.names]
    entries += [_described(name, entry, http, True) for name, entry in catalog.adapters().items()]
    listing: Json = {"object": "list", "data": entries}
    if speaks_messages(http):
        ids = [each["id"] for each in entries] or [None]
        listing |= {"has_more": False, "first_id": ids[0], "last_id": ids[-1]}
    return json_response(listing)


@router.get("/models/{name:path}")
def get_model(name: str, http: Request) -> Response:
    """Any name that a request may use is found."""
    if not name:
        return list_models(http)
    entry, adapter = catalog_of(http).find(name)
    return json_response(_described(name, entry, http, bool(adapter)))


def _described(name: str, entry: Entry, http: Request, is_adapter: bool = False) -> Json:
    """Listed models are described in every state. A single one is an error until it serves."""
    service = service_of(http)
    served = entry.opened if service.catalog.is_list else entry.served()
    length = served.max_length if served and entry.is_loaded else None
    described: Json = {"id": name, "object": "model", "created": service.started}
    described |= {"owned_by": "toolwire", "max_model_len": length, "context_length": length}
    if is_adapter:
        described["parent"] = entry.name
    if service.catalog.is_list:
        described["state"] = entry.state
    if speaks_messages(http):
        started = datetime.fromtimestamp(service.started, UTC).isoformat()
        described |= {"type": "model", "display_name": name, "created_at": started}
        described |= {"lifecycle": "active", "max_input_tokens": length, "max_tokens": length}
    return described
