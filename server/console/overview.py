"""What the page says of the server, and of the models that a key may use."""

import hashlib
import time
from collections.abc import Iterator
from importlib.metadata import version

from toolwire.models.catalog import Catalog
from toolwire.models.chat import Model
from toolwire.models.entry import Entry
from toolwire.models.prompt.findings import findings
from toolwire.models.request.conversation import Json
from toolwire.parsers import Call, write_calls
from toolwire.server.runtime.service import Service

_SAMPLE = Call("get_weather", '{"city": "Oslo"}')


def server_state(service: Service, key: str) -> Json:
    return {
        "time": time.time(),
        "started": service.started,
        # The browser files a key's chats under this.
        "owner": key and hashlib.sha256(f"console {key}".encode()).hexdigest()[:16],
        "has_keys": service.settings.has_keys,
        "record_requests": service.settings.record_requests,
        # A server whose models have all failed stops too, and they are the news.
        "is_stopping": service.requests.closed and not service.failure,
        "models": list(_states(service.catalog_for(key), key)),
    }


def _states(catalog: Catalog, key: str) -> Iterator[Json]:
    adapters = catalog.adapters()
    for entry in dict.fromkeys([*catalog.entries, *adapters.values()]):
        state, progress = entry.state, entry.loading.now()
        caches = entry.chat.cache_use(key) if entry.chat and state == "ready" else []
        yield _names(catalog, entry) | {
            "state": state,
            "detail": str(progress) if state == "loading" else entry.trouble,
            "done_bytes": progress.done_bytes,
            "total_bytes": progress.total_bytes,
            "has_loaded": entry.is_loaded,
            "can": list(entry.opened.abilities) if entry.opened else None,
            "caches": [replica._asdict() for replica in caches],
        }


def _names(catalog: Catalog, entry: Entry) -> Json:
    """A key that may use only an adapter knows the model by that name."""
    adapters = [name for name, base in catalog.adapters().items() if base is entry]
    if entry in catalog.entries:
        return {"names": entry.names, "adapters": adapters}
    return {"names": adapters, "adapters": []}


def model_facts(service: Service, key: str, name: str | None) -> Json:
    """They stay known while a model that has loaded is down. This blocks."""
    catalog = service.catalog_for(key)
    entry = catalog.find(name, "generate").entry
    served = entry.opened if entry.is_loaded and entry.opened else entry.served()
    facts: Json = {
        "version": version("toolwire"),
        **_names(catalog, entry),
        "engine": served.engine.name,
        "max_model_len": served.max_length,
        "front_ends": service.peers.count,
    }
    return facts | (_chat_facts(entry.chat) if entry.chat else {"format": None, "template": None})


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
