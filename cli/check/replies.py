"""Read a server's reply, whole or streamed, as clients do and without repairing it."""

import json
from dataclasses import dataclass, field
from typing import Any, NoReturn

from pydantic import BaseModel, ValidationError

from toolwire.cli.check.findings import Finding, Symptom, quoted
from toolwire.cli.check.trials import Json


class NoReply(Exception):
    def __init__(self, symptom: Symptom, detail: str) -> None:
        self.finding = Finding(symptom, detail)


class _WireFunction(BaseModel):
    name: str | None = None
    arguments: str | None = None


class _WireCall(BaseModel):
    index: int | None = None
    id: str | None = None
    type: str | None = None
    function: _WireFunction | None = None


class _WireMessage(BaseModel):
    content: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    tool_calls: list[_WireCall] | None = None


class _WireChoice(BaseModel):
    message: _WireMessage | None = None
    delta: _WireMessage | None = None
    finish_reason: str | None = None


class _WireUsage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None


class _WireBody(BaseModel):
    choices: list[_WireChoice] | None = None
    usage: _WireUsage | None = None


@dataclass
class ReceivedCall:
    id: str = ""
    type: str = ""
    name: str = ""
    arguments: str = ""

    def values(self) -> Json | None:
        """None unless the arguments are a JSON object."""
        found = json_value(self.arguments)
        return found if isinstance(found, dict) else None


@dataclass
class Received:
    content: str = ""
    reasoning: str = ""
    calls: list[ReceivedCall] = field(default_factory=list)
    finish_reason: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None

    def as_turn(self) -> Json:
        """The message that an agent sends back."""
        calls = [
            {"id": c.id, "type": c.type, "function": {"name": c.name, "arguments": c.arguments}}
            for c in self.calls
        ]
        return {"role": "assistant", "content": self.content or None, "tool_calls": calls}


def read_whole(text: str) -> Received:
    body = _body(text)
    if not (body.choices and (message := body.choices[0].message)):
        raise NoReply(Symptom.MALFORMED, f"it has no choices[0].message: {quoted(text)}")
    for index, call in enumerate(message.tool_calls or ()):
        call.index = index
    return _joined([body], [message])


def read_streamed(events: list[str]) -> Received:
    bodies = [_body(event) for event in events]
    deltas = [c.delta for body in bodies for c in body.choices or () if c.delta]
    if not deltas:
        raise NoReply(Symptom.MALFORMED, "the stream has no choices[0].delta")
    return _joined(bodies, deltas)


def json_value(text: str) -> Any:
    """None if it is not JSON."""

    def refuse(constant: str) -> NoReturn:
        raise ValueError(constant)

    try:
        return json.loads(text, parse_constant=refuse)
    except (ValueError, RecursionError):
        return None


def error_message(text: str) -> str:
    """Servers put it under one of a few keys, or send plain text."""
    found = json_value(text)
    for key in "error", "detail", "message":
        if isinstance(found, dict) and found.get(key):
            found = found[key]
    return found if isinstance(found, str) else text


def _body(text: str) -> _WireBody:
    if not isinstance(given := json_value(text), dict):
        raise NoReply(Symptom.MALFORMED, f"it is not a JSON object: {quoted(text)}")
    if given.get("error"):
        raise NoReply(Symptom.CRASHED, quoted(error_message(text)))
    try:
        return _WireBody.model_validate(given)
    except ValidationError as error:
        fault = error.errors()[0]
        place, cause = ".".join(map(str, fault["loc"])), fault["msg"].split(" or instance of ")[0]
        detail = f"{place}: {cause}, not {quoted(fault['input'])}"
        raise NoReply(Symptom.MALFORMED, detail) from None


def _joined(bodies: list[_WireBody], parts: list[_WireMessage]) -> Received:
    pieces: dict[int, list[_WireCall]] = {}
    for piece in (call for part in parts for call in part.tool_calls or ()):
        if piece.index is None:
            raise NoReply(Symptom.MALFORMED, "a streamed call has no index")
        pieces.setdefault(piece.index, []).append(piece)
    reasons = [c.finish_reason for body in bodies for c in body.choices or () if c.finish_reason]
    usage = next((body.usage for body in reversed(bodies) if body.usage), _WireUsage())
    return Received(
        "".join(part.content or "" for part in parts),
        "".join(part.reasoning or part.reasoning_content or "" for part in parts),
        [_call(each) for each in pieces.values()],
        reasons[-1] if reasons else None,
        usage.prompt_tokens,
        usage.completion_tokens,
    )


def _call(pieces: list[_WireCall]) -> ReceivedCall:
    ids = list(dict.fromkeys(piece.id for piece in pieces if piece.id))
    if len(ids) > 1:
        raise NoReply(Symptom.MALFORMED, f"one index of a stream has several ids: {quoted(ids)}")
    functions = [piece.function for piece in pieces if piece.function]
    return ReceivedCall(
        "".join(ids),
        next((piece.type for piece in pieces if piece.type), ""),
        "".join(function.name or "" for function in functions),
        "".join(function.arguments or "" for function in functions),
    )
