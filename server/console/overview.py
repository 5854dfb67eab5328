"""What the page says of the server and its model."""

import hashlib
import time
from importlib.metadata import version

from toolwire.models.chat import Model
from toolwire.models.prompt.findings import findings
from toolwire.models.request.conversation import Json
from toolwire.models.request.errors import UnavailableError
from toolwire.parsers import Call, write_calls
from toolwire.server.runtime.service import Service

_SAMPLE = Call("get_weather", '{"city": "Oslo"}')


def server_state(service: Service, key: str) -> Json:
    own = service.catalog_for(key)
    main = (own if own.entries else service.catalog).main
    caches = main.chat.cache_use(key) if main.chat and own.entries else []
    state: Json = {
        "time": time.time(),
        "started": service.started,
        # The browser files a key's chats under this.
        "owner": key and hashlib.sha256(f"console {key}".encode()).hexdigest()[:16],
        "caches": [replica._asdict() for replica in caches],
        "has_keys": service.settings.has_keys,
        "record_requests": service.settings.record_requests,
    }
    if failure := service.failure:
        return state | {"state": "failed", "detail": failure}
    if service.requests.closed:
        return state | {"state": "stopping", "detail": "the server is shutting down"}
    if main.state == "loading":
        progress = main.loading.now()
        sizes = {"done_bytes": progress.done_bytes, "total_bytes": progress.total_bytes}
        return state | {"state": "loading", "detail": str(progress), **sizes}
    try:
        service.check_ready()
    except UnavailableError as error:
        return state | {"state": "unavailable", "detail": error.message}
    return state | {"state": "ready", "detail": None}


def model_facts(service: Service, key: str) -> Json:
    """This may ask the launcher, and so runs off the event loop."""
    catalog = service.catalog_for(key)
    entries = catalog.entries
    main = next((entry for entry in entries if entry.chat), catalog.main)
    served = main.chat or main.served()
    chats = [entry for entry in entries if entry is not main and entry.chat]
    facts: Json = {
        "version": version("toolwire"),
        "names": [name for entry in (main, *chats) for name in entry.names],
        "adapters": list(catalog.adapters()),
        "engine": served.engine.name,
        "max_model_len": served.max_length,
        "front_ends": service.peers.count,
    }
    return facts | (_chat_facts(main.chat) if main.chat else {"format": None, "template": None})


def _chat_facts(model: Model) -> Json:
    detection, builder, template = model.detection, model.builder, model.template
    abilities = findings(builder.abilities[True], model.sees_images) if template else ()
    return {
        "tool_strict_level": model.options.tool_strict_level,
        "reasons": bool(detection.reasons or (template and builder.abilities[False].reasoning_key)),
        "sees_images": model.sees_images,
        "blindness": model.blindness,
        "format": {
            "name": detection.format.name,
            "method": detection.method,
            "evidence": detection.evidence,
            "notes": detection.notes,
            "sample": write_calls(detection.format, [_SAMPLE]),
        },
        "template": template and template.origin,
        "abilities": [
            {"feature": each.name, "works": each.works, "remedy": each.remedy} for each in abilities
        ],
    }
