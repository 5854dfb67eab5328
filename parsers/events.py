"""What a model's output is made of, and how a stream of it adds up to a whole reply."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal


@dataclass(slots=True)
class Reasoning:
    text: str


@dataclass(slots=True)
class Text:
    text: str


@dataclass(slots=True)
class CallStart:
    name: str
    model_id: str | None = None
    """The id that the model wrote, in the families that write one."""
    in_code: bool = field(default=False, compare=False, repr=False)
    """It, or an earlier call, began in Markdown code that never closed, where grammars are off."""


@dataclass(slots=True)
class Arguments:
    """More of the open call's JSON object. Its last brace comes only if the call is whole."""

    text: str


@dataclass(slots=True)
class CallEnd:
    status: Literal["whole", "cut", "broken"]
    """A cut call met the token limit. A broken one left its syntax, and follows again as text."""
    raw: str
    model_id: str | None = None


Event = Reasoning | Text | CallStart | Arguments | CallEnd


@dataclass(slots=True)
class Call:
    name: str
    arguments: str
    """A JSON object."""
    id: str | None = None
    raw: str = ""


@dataclass(slots=True)
class Reply:
    content: str | None = None
    reasoning: str | None = None
    calls: list[Call] = field(default_factory=list)


def fold(events: Iterable[object]) -> Reply:
    """Add events up, leaving out the calls that did not end whole."""
    content: list[str] = []
    reasoning: list[str] = []
    arguments: list[str] = []
    calls: list[Call] = []
    name = ""
    for event in events:
        match event:
            case Text():
                content.append(event.text)
            case Reasoning():
                reasoning.append(event.text)
            case CallStart():
                name, arguments = event.name, []
            case Arguments():
                arguments.append(event.text)
            case CallEnd(status="whole"):
                calls.append(Call(name, "".join(arguments), event.model_id, event.raw))
    return Reply("".join(content) or None, "".join(reasoning) or None, calls)
