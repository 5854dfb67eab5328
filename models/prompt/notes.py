"""What the server itself tells the model, near the prompt's end so that the cache is kept."""

import json
from collections.abc import Container
from dataclasses import replace

from toolwire.models.request.conversation import Conversation, Message, Role
from toolwire.models.request.request import Request

_LAYOUTS = {
    "date": "YYYY-MM-DD",
    "time": "hh:mm:ssZ",
    "date-time": "YYYY-MM-DDThh:mm:ssZ",
}
"""A model that begins a date with its day is pushed by the grammar into a year that it invents."""


def with_notes(conversation: Conversation, request: Request) -> Conversation:
    # On the user's message, the schema stays in its place through a whole tool loop.
    if shown := _answer_format(request):
        conversation = _appended(conversation, shown, ["user"])
    if request.correction:
        note = f"An earlier reply was refused, so avoid its fault: {request.correction}"
        conversation = _appended(conversation, note, ["user", "tool"])
    return conversation


def _answer_format(request: Request) -> str:
    answer, choice = request.answer, request.tool_choice
    if not answer or answer.kind != "json" or choice.mode == "required":
        return ""
    if answer.value in ({}, {"type": "object"}) and not answer.description:
        return ""
    schema = json.dumps(answer.value, ensure_ascii=False)
    may_call = request.conversation.tools and choice.mode != "none"
    lead = "Once you need no more tools, answer" if may_call else "Answer"
    about = ": ".join(filter(None, [answer.name, answer.description]))
    lines = [f"{lead} in JSON that fits this schema{f' ({about})' if about else ''}:", schema]
    lines += [
        f"Write a {name} as {layout}."
        for name, layout in _LAYOUTS.items()
        if f'"format": "{name}"' in schema
    ]
    return "\n".join(lines)


def _appended(conversation: Conversation, note: str, roles: Container[Role]) -> Conversation:
    messages = list(conversation.messages)
    at = next((at for at in reversed(range(len(messages))) if messages[at].role in roles), None)
    if at is None:
        messages.insert(len(messages) - (conversation.ending == "continue"), Message("user", note))
    else:
        last = messages[at]
        parts = [*(last.parts or [last.content]), f"\n{note}"]
        messages[at] = Message.of(last.role, parts, last.call_id, last.name)
    return replace(conversation, messages=messages) if conversation.messages else conversation
