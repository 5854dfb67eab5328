"""What is kept of a response, and its bytes. Later releases must go on reading all of them.

A conversation is a chain of *segments*, each a JSON object with `version`, `messages` and `changes`
(the items that changed tools or settings). A segment is named by a hash of the API key and of the
conversation up to its end. A response's *record* is a line of JSON with `version` and `items`, and
then the response as it was sent; `items` is empty, or repeats the output and is not read.
Nothing is encrypted, and API keys appear only as SHA-256 digests.

Only a segment with images is of version 2: a message in it may have `parts`, a list of texts and of
objects with `source` (the URL as it was sent), `kind` and `is_optional`. Only one in which a
message has `tool_changes` is of version 3.
"""

import hashlib
import json
import marshal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from toolwire.models.request.conversation import Image, Json, Message, PastCall
from toolwire.models.request.tool_changes import change_fields, read_change
from toolwire.server.dialects.responses.items import Item

VERSION = 1
_WITH_IMAGES, _WITH_TOOL_CHANGES = 2, 3
"""Only a segment that needs such a version has it, so an earlier release still reads the others."""


@dataclass(frozen=True, slots=True)
class Segment:
    """A stretch of a conversation, which all the responses that follow it share."""

    id: str
    messages: Sequence[Message]
    changes: Sequence[Item]


@dataclass(frozen=True, slots=True)
class Past:
    messages: Sequence[Message] = ()
    changes: Sequence[Item] = ()
    """The items that brought tools or changed settings, which stay in effect."""
    segments: Sequence[Segment] = ()
    """Its beginning, as the store already has it."""

    def then(self, messages: Sequence[Message], changes: Sequence[Item] = ()) -> "Past":
        return Past((*self.messages, *messages), (*self.changes, *changes), self.segments)


@dataclass(frozen=True, slots=True)
class Stored:
    response: bytes
    past: Past
    """The whole conversation, so that it outlives the responses before it."""


class StoreVersionError(Exception):
    def __init__(self, found: object, newest: int) -> None:
        super().__init__(
            f"it has format version {found!r:.20}, and this release reads up to {newest}; "
            "upgrade toolwire"
        )


def check_version(found: object, newest: int = VERSION) -> None:
    if found not in range(VERSION, newest + 1):
        raise StoreVersionError(found, newest)


def write_record(response: bytes) -> bytes:
    return dump({"items": {}}) + b"\n" + response


def read_record(record: bytes) -> bytes:
    head, _, response = record.partition(b"\n")
    load(head)
    return response


def new_segments(key: str, past: Past) -> Iterator[Segment]:
    """Those that follow `past.segments`. An id is a hash of the key and of all up to there.

    So a client that sends its whole history each turn also adds only what is new.
    """
    known = past.segments
    last = known[-1].id if known else key
    messages = past.messages[sum(len(segment.messages) for segment in known) :]
    changes = past.changes[sum(len(segment.changes) for segment in known) :]
    ends = [at for at, message in enumerate(messages[:-1], 1) if message.role == "assistant"]
    parts: list[tuple[Sequence[Message], Sequence[Item]]] = [
        (messages[start:end], ()) for start, end in zip([0, *ends], [*ends, None], strict=True)
    ]
    for part in [*parts, ((), changes)] if changes else parts:
        # Several times quicker than JSON. In this old form, equal values give equal bytes.
        fields = last, list(map(_message_fields, part[0])), write_segment(*part) if part[1] else b""
        last = hashlib.sha256(marshal.dumps(fields, 2)).hexdigest()[:32]
        yield Segment(last, *part)


def write_segment(messages: Sequence[Message], changes: Sequence[Item]) -> bytes:
    fields = {"messages": list(map(_message_fields, messages)), "changes": changes}
    if any(message.tool_changes for message in messages):
        return dump(fields, _WITH_TOOL_CHANGES)
    return dump(fields, _WITH_IMAGES if any(message.parts for message in messages) else VERSION)


def read_segment(segment_id: str, data: bytes) -> Segment:
    fields = load(data, _WITH_TOOL_CHANGES)
    changes = list(map(Item.model_validate, fields["changes"]))
    return Segment(segment_id, list(map(_message, fields["messages"])), changes)


def dump(fields: Json, version: int = VERSION) -> bytes:
    """The faster JSON libraries lose huge integers, infinities and half surrogates."""
    return _ENCODER.encode({"version": version, **fields}).encode(errors="surrogatepass")


def load(data: bytes, newest: int = VERSION) -> Json:
    fields: Json = json.loads(data.decode(errors="surrogatepass"))
    check_version(fields["version"], newest)
    return fields


def _given_fields(body: BaseModel) -> Json:
    return {
        field.alias or name: getattr(body, name)
        for name, field in type(body).model_fields.items()
        if name in body.model_fields_set
    }


_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_given_fields)


def _message_fields(message: Message) -> Json:
    fields: Json = {
        "role": message.role,
        "content": message.content,
        "reasoning": message.reasoning,
        "calls": list(map(_call_fields, message.calls)),
        "call_id": message.call_id,
        "name": message.name,
    }
    if message.parts:
        fields["parts"] = list(map(_part_fields, message.parts))
    if message.tool_changes:
        fields["tool_changes"] = list(map(change_fields, message.tool_changes))
    return fields


def _part_fields(part: str | Image) -> str | Json:
    if isinstance(part, str):
        return part
    return {"source": part.source, "kind": part.kind, "is_optional": part.is_optional}


def _message(fields: Json) -> Message:
    calls = [PastCall(**call) for call in fields.pop("calls")]
    parts = [part if isinstance(part, str) else Image(**part) for part in fields.pop("parts", ())]
    changes = list(map(read_change, fields.pop("tool_changes", ())))
    return Message(**fields, calls=calls or (), parts=parts or (), tool_changes=changes or ())


def _call_fields(call: PastCall) -> Json:
    return {"name": call.name, "arguments": call.arguments, "id": call.id}
