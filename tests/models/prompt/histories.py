"""Histories that the API allows and templates dislike. Every text in one is a unique word."""

import itertools

from hypothesis import strategies as st

from tests.models.prompt.helpers import LAMP
from toolwire.models.request.conversation import Conversation, Message, OfferedTool, PastCall

_AWKWARD_SCHEMA = {
    "properties": {
        "anything": True,
        "either": {"anyOf": [{"$ref": "#/$defs/Room"}, {"type": "null"}]},
        "list": {"type": ["array", "null"], "items": {"enum": [1, None]}},
        "type": {"type": "object"},
    },
    "$defs": {"Room": {"type": "string"}},
}
TOOL_SETS = [
    [],
    [LAMP],
    [OfferedTool("read.meter-2"), LAMP],
    [OfferedTool("awkward", None, _AWKWARD_SCHEMA)],
]
_IDS = st.sampled_from([None, "a", "b", "call_0", "toolu_01AbCdEfGhIjKlMnOpQr"])
_ROLES = st.sampled_from(["system", "developer", *["user", "assistant", "tool"] * 3])


@st.composite
def odd_histories(draw):
    words = (f"word{number}x" for number in itertools.count())

    def maybe_word():
        return next(words) if draw(st.integers(0, 3)) else ""

    def call():
        arguments = (
            {"room": next(words), "level": [1.5, {"a": None}]} if draw(st.booleans()) else {}
        )
        return PastCall(next(words), arguments, draw(_IDS))

    def message(role):
        if role == "assistant":
            calls = [call() for _ in range(draw(st.integers(0, 3)))]
            return Message(role, maybe_word(), draw(st.sampled_from(["", "Hmm."])), calls)
        return Message(role, maybe_word(), call_id=draw(_IDS) if role == "tool" else None)

    roles = draw(st.lists(_ROLES, min_size=1, max_size=8))
    return Conversation([message(role) for role in roles], draw(st.sampled_from(TOOL_SETS)))


def missing_from(text, conversation):
    """The messages, calls, results and tools that a prompt leaves out."""
    wanted = [tool.name for tool in conversation.tools]
    for message in conversation.messages:
        wanted.append(message.content)
        for call in message.calls:
            wanted += [call.name, call.arguments.get("room", "")]
    return [word for word in wanted if word not in text]


PLACES = [
    *["system", "late system", "user", "user name", "assistant", "reasoning", "result"],
    *["tool name", "description", "property", "property description", "enum", "schema keyword"],
    *["call name", "call id", "key", "value", "nested key", "nested value"],
]


def history_with(texts):
    """A history that holds each of these texts at its place, and a plain word at the others."""
    at = {place: f"plain{number}" for number, place in enumerate(PLACES)} | texts
    room = {"type": "string", "description": at["property description"], "enum": [at["enum"]]}
    schema = {"type": "object", "properties": {at["property"]: room | {at["schema keyword"]: 1}}}
    arguments = {f"{at['key']}1": at["value"], "more": [{at["nested key"]: at["nested value"]}]}
    call = PastCall(at["call name"], arguments, at["call id"])
    messages = [
        Message("system", at["system"]),
        Message("user", at["user"], name=at["user name"]),
        Message("assistant", "Go on."),
        Message("system", at["late system"]),
        Message("user", "Do it."),
        Message("assistant", at["assistant"], at["reasoning"], [call]),
        Message("tool", at["result"], call_id=call.id),
    ]
    return Conversation(messages, [OfferedTool(at["tool name"], at["description"], schema), LAMP])
