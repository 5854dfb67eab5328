"""The last events of a response that ends early, also for who has only its earlier events."""

import json
from collections.abc import Iterable

from toolwire.models.request.conversation import Json
from toolwire.models.request.errors import RequestError
from toolwire.server.dialects.shared.blocks import named_event
from toolwire.server.errors import RATE_LIMITED, error_body, status_of

EVENT_END = b"\n\n"
_PARTS = {
    "response.output_text.delta": "output_text",
    "response.reasoning_text.delta": "reasoning_text",
}


def failure_of(error: RequestError) -> Json:
    code = "server_error" if status_of(error) >= 500 else "invalid_prompt"  # Final for Codex.
    is_known = error.code in ("context_length_exceeded", RATE_LIMITED)
    return {"code": error.code if is_known else code, "message": error.message}


def error_fields(error: RequestError) -> Json:
    """Of the event `error`. The SDKs raise on it, and look for the nested form."""
    nested = error_body(error)["error"] | {"code": error.code or failure_of(error)["code"]}
    return {name: nested[name] for name in ("code", "message", "param")} | {"error": nested}


def last_response(events: bytes) -> Json:
    response: Json = _fields(events.split(EVENT_END)[-2])["response"]
    return response


class Replay:
    """A response as far as its events have come."""

    def __init__(self) -> None:
        self._response: Json = {}
        self._count = 0
        self._items: dict[int, Json] = {}
        self._unfinished: dict[int, tuple[str, list[str]]] = {}

    def read(self, batches: Iterable[bytes]) -> None:
        for event in (_fields(one) for batch in batches for one in batch.split(EVENT_END)[:-1]):
            self._count += 1
            self._response = event.get("response", self._response)
            if "item" in event:
                self._items[event["output_index"]] = event["item"]
                self._unfinished.pop(event["output_index"], None)
            elif part := _PARTS.get(event["type"]):
                _, texts = self._unfinished.setdefault(event["output_index"], (part, []))
                texts.append(event["delta"])

    def ended(self, response: Json) -> bytes:
        return _event(f"response.{response['status']}", self._count, response=response)

    def cancelled(self) -> bytes:
        """There is no event for this, and `incomplete` ends any client's stream."""
        return _event("response.incomplete", self._count, response=self._so_far("cancelled"))

    def failed(self, error: RequestError) -> bytes:
        response = self._so_far("failed") | {"error": failure_of(error)}
        notice = _event("error", self._count, **error_fields(error))
        return notice + _event("response.failed", self._count + 1, response=response)

    def _so_far(self, status: str) -> Json:
        """Half a text is kept. Half a call is not, since clients would run it."""
        output = []
        for index, item in self._items.items():
            if index in self._unfinished:
                kind, texts = self._unfinished[index]
                more: Json = {"annotations": []} if kind == "output_text" else {}
                part = {"type": kind, "text": "".join(texts), **more}
                output.append(item | {"status": "incomplete", "content": [part]})
            elif is_finished(item):
                output.append(item)
        return self._response | {"status": status, "output": output}


def is_finished(item: Json) -> bool:
    """Clients run the calls in a response's output, so it has only the whole ones."""
    return item["status"] in ("completed", "failed") or bool(item.get("content"))


def _event(kind: str, number: int, **fields: object) -> bytes:
    return named_event(kind, {"sequence_number": number, **fields})


def _fields(event: bytes) -> Json:
    fields: Json = json.loads(event.partition(b"\ndata: ")[2])
    return fields
