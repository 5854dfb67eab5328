"""The shapes of the Conversations API."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ModelWrapValidatorHandler, model_validator

from toolwire.models.request.conversation import Json
from toolwire.models.request.errors import RequestError
from toolwire.server.dialects.responses.items import Item
from toolwire.server.dialects.shared.body import Body

_Metadata = Annotated[
    dict[Annotated[str, Field(max_length=64)], Annotated[str, Field(max_length=512)]],
    Field(max_length=16),
]
_REQUIRED: dict[str, Json] = {
    "message": {"status": "completed"},
    "reasoning": {"summary": []},
    "additional_tools": {"role": "developer"},
    "output_text": {"annotations": []},
    "input_image": {"detail": "auto"},
    # Its status is shown to the model, so none is made up.
    "apply_patch_call_output": {},
}
"""What a request may leave out of an item or a part, and the SDK's types then expect."""


class ConversationUpdate(Body):
    metadata: _Metadata = Field(default_factory=dict)


class NewItems(Body):
    items: list[Json]


class NewConversation(ConversationUpdate):
    items: list[Json] = Field(default_factory=list)


class ReadItems(Body):
    items: list[Item]


class Paging(Body):
    """`include` changes nothing: items always come whole, since clients send them back."""

    after: str = ""
    limit: int = Field(20, ge=1, le=100)
    order: Literal["asc", "desc"] = "desc"


class ConversationId(Body):
    id: str


class StateFields(Body):
    """Where a response's history comes from, and how the response is kept."""

    previous_response_id: str | None = None
    conversation: str | ConversationId | None = None
    store: bool = True
    background: bool = False

    @model_validator(mode="wrap")
    @classmethod
    def _with_given_input(cls, given: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        body = validate(given)
        if body.conversation is not None:
            if body.previous_response_id:
                message = "conversation cannot be combined with previous_response_id"
                raise RequestError(message, "conversation", "mutually_exclusive_parameters")
            body.__dict__["_given_input"] = given.get("input") or []
        if body.background and not body.store:
            raise RequestError("a background response needs store to be true", "background")
        return body

    @property
    def given_input(self) -> list[Json]:
        """As it was sent, in a request with a conversation."""
        given: list[Json] = self.__dict__["_given_input"]
        return given

    @property
    def conversation_id(self) -> str | None:
        named = self.conversation
        return named.id if isinstance(named, ConversationId) else named

    def state_echo(self) -> Json:
        joined = {"conversation": {"id": self.conversation_id}} if self.conversation else {}
        return {"background": self.background, **joined}


def item_list(items: Sequence[Json], has_more: bool = False) -> Json:
    first, last = (items[0]["id"], items[-1]["id"]) if items else (None, None)
    return {
        "object": "list",
        "data": items,
        "first_id": first,
        "last_id": last,
        "has_more": has_more,
    }


def as_kept(given: Sequence[Json]) -> list[Json]:
    """Takes items that have passed validation. Fields that we do not know stay as they came."""
    return [_whole(item) for item in given if item.get("type") != "compaction_trigger"]


def _whole(given: Json) -> Json:
    kind = given.get("type") or "message"
    item = _filled(given, kind)
    if kind == "message":
        item["content"] = list(_parts(item.get("content", ""), item.get("role") == "assistant"))
    return item


def _filled(given: Json, kind: str) -> Json:
    is_action = kind.endswith(("_call", "_output"))
    required = _REQUIRED.get(kind, {"status": "completed"} if is_action else {})
    present = {name: value for name, value in given.items() if value is not None}
    return {"type": kind} | required | present | {"type": kind}


def _parts(content: str | list[Json | str], is_output: bool) -> Iterator[Json]:
    for given in [content] if isinstance(content, str) else content:
        part: Json = {"text": given} if isinstance(given, str) else dict(given)
        kind = part.get("type") or ("image" if part.get("image_url") else "text")
        if kind == "text":
            kind = "output_text" if is_output else "input_text"
        elif kind in ("image", "image_url"):
            kind = "input_image"
        if isinstance(url := part.get("image_url"), dict):
            part["image_url"] = url.get("url")
        yield _filled(part, kind)
