"""A summary as clients hold it, and the history that follows from one.

Clients store it, so later releases must go on reading each version. It is `toolwire.summary.`, the
version, a dot, and JSON in base64. Nothing in it is secret or trusted: a client could send all that
it says as messages.
"""

import base64
import json
import re
from collections.abc import Sequence
from dataclasses import replace

from pydantic import Field

from toolwire.models.request.conversation import Image, Json, Message, PastCall, Role, ToolChange
from toolwire.models.request.errors import RequestError
from toolwire.models.request.tool_changes import change_fields
from toolwire.server.dialects.shared.body import Body
from toolwire.server.hosted.fitting import Summary

VERSION = 1
_OURS = re.compile(r"toolwire\.summary\.(\d{1,9})\.")
_MARK = "compaction"


class _Kept(Body):
    role: Role
    content: str = ""
    reasoning: str = ""
    calls: list[PastCall] = Field(default_factory=list)
    call_id: str | None = None
    parts: list[str | Image] = Field(default_factory=list)
    tool_changes: list[ToolChange] = Field(default_factory=list)

    def message(self) -> Message:
        calls = [PastCall.read(call.name, call.arguments, call.id) for call in self.calls]
        # An image's digest is ours to work out.
        parts = [p if isinstance(p, str) else replace(p, digest="") for p in self.parts]
        texts = self.role, self.content, self.reasoning
        return Message(*texts, calls or (), self.call_id, None, parts or (), self.tool_changes)


class Packed(Body):
    text: str
    instructions: list[_Kept] = Field(default_factory=list)
    before: list[_Kept] = Field(default_factory=list)
    after: list[_Kept] = Field(default_factory=list)
    tool_changes: list[ToolChange] = Field(default_factory=list)
    is_asked: bool = False
    settings: list[Json] = Field(default_factory=list)
    """The Responses items that changed tools or settings."""

    def summary(self) -> Summary:
        groups = (
            [kept.message() for kept in g] for g in (self.instructions, self.before, self.after)
        )
        instructions, before, after = groups
        return Summary(self.text, instructions, before, after, self.tool_changes, self.is_asked)


def pack_summary(summary: Summary, own_instructions: int, settings: Sequence[Json] = ()) -> str:
    """Leaves out the first `own_instructions`, which are a field of every request."""
    fields = {
        "text": summary.text,
        "instructions": list(map(_fields, summary.instructions[own_instructions:])),
        "before": list(map(_fields, summary.before)),
        "after": list(map(_fields, summary.after)),
        "tool_changes": list(map(change_fields, summary.tool_changes)),
        "is_asked": summary.is_asked,
        "settings": settings,
    }
    data = json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode(
        errors="surrogatepass"
    )
    return f"toolwire.summary.{VERSION}.{base64.b64encode(data).decode()}"


def is_ours(packed: str) -> bool:
    return bool(_OURS.match(packed))


def unpack_summary(packed: str, place: str) -> Packed | None:
    """None for what another vendor has encrypted."""
    if not (found := _OURS.match(packed)):
        return None
    if int(found[1]) > VERSION:
        cause = f"has format version {found[1]}, and this release reads up to {VERSION}"
        raise RequestError(f"{place}: this summary {cause}; upgrade toolwire", place)
    try:
        data = base64.b64decode(packed[found.end() :], validate=True)
        return Packed.model_validate(json.loads(data.decode(errors="surrogatepass")))
    except (ValueError, RecursionError):
        message = f"{place}: this summary is damaged; send it back as it came"
        raise RequestError(message, place) from None


def summary_mark(packed: str, text: str = "", changes: Sequence[ToolChange] = ()) -> Message:
    """It stands in a history until `since_summary`, and is stored like any message.

    `text` overrides the packed one, and `changes` count if nothing of ours is packed.
    """
    return Message("user", text, call_id=packed, name=_MARK, tool_changes=changes)


def is_summary_mark(message: Message) -> bool:
    return message.name == _MARK


def since_summary(messages: Sequence[Message]) -> Sequence[Message]:
    """The last summary takes the place of all before it."""
    places = (at for at in reversed(range(len(messages))) if is_summary_mark(messages[at]))
    if (at := next(places, None)) is None:
        return messages
    mark, earlier = messages[at], messages[:at]
    packed = unpack_summary(mark.call_id or "", _MARK)
    summary = packed.summary() if packed else Summary("", tool_changes=mark.tool_changes)
    start = next((n for n, m in enumerate(earlier) if m.role not in ("system", "developer")), at)
    # Instructions that the client still sends are newer than those that the summary has kept.
    instructions, before = earlier[:start], summary.before
    if not any(message.content for message in instructions):
        instructions = [*summary.instructions, *instructions]
    rest = earlier[start:]
    if summary.is_asked and not any(m.role in ("assistant", "tool") or m.name for m in rest):
        # The client has replaced the history itself, and chosen to keep these.
        resent = {message.content for message in rest}
        before = [*(message for message in before if message.content not in resent), *rest]
    text = mark.content or summary.text
    whole = replace(summary, text=text, instructions=instructions, before=before)
    return [*whole.messages(), *messages[at + 1 :]]


def _fields(message: Message) -> Json:
    fields = {
        "role": message.role,
        "content": message.content,
        "reasoning": message.reasoning,
        "calls": [{"name": c.name, "arguments": c.arguments, "id": c.id} for c in message.calls],
        "call_id": message.call_id,
        "parts": [p if isinstance(p, str) else _image_fields(p) for p in message.parts],
        "tool_changes": list(map(change_fields, message.tool_changes)),
    }
    return {name: value for name, value in fields.items() if value}


def _image_fields(image: Image) -> Json:
    if isinstance(source := image.source, bytes):
        source = f"data:;base64,{base64.b64encode(source).decode()}"
    return {"source": source, "kind": image.kind, "is_optional": image.is_optional}
