"""A conversation, whichever dialect it came in."""

import json
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

logger = logging.getLogger(__name__)

Json = dict[str, Any]
Role = Literal["system", "developer", "user", "assistant", "tool"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]

MAX_DEPTH = 100
"""How deeply a schema, past arguments or a template option may nest."""


@dataclass(slots=True)
class PastCall:
    name: str
    arguments: Json
    id: str | None = None

    @classmethod
    def read(cls, name: str, arguments: object, id: str | None = None) -> "PastCall":
        """With the arguments as an object. One bad call must not make every later turn fail."""
        try:
            for _ in range(2):
                if isinstance(arguments, str):
                    arguments = json.loads(arguments, strict=False)
        except (ValueError, RecursionError):
            arguments = None
        if isinstance(arguments, dict) and not nests_deeper(arguments, MAX_DEPTH):
            return cls(name, arguments, id)
        logger.warning("The arguments of a past call are not a usable JSON object; rendering {}")
        return cls(name, {}, id)


@dataclass(slots=True)
class Message:
    role: Role
    content: str = ""
    reasoning: str = ""
    calls: Sequence[PastCall] = ()
    call_id: str | None = None
    """The call that a result answers."""
    name: str | None = None
    escaped: "tuple[object, Message] | None" = field(
        default=None, init=False, repr=False, compare=False
    )
    """An escaper and what it made of this message, which later turns bring again."""


@dataclass(frozen=True, slots=True)
class OfferedTool:
    name: str
    description: str | None = None
    parameters: Json | None = None
    strict: bool = False
    grammar: tuple[Literal["lark", "regex"], str] | None = None
    """For a tool whose only argument is text: the syntax and the source of that text's grammar."""

    def definition(self) -> Json:
        """The form that templates and parsers take."""
        function = {"name": self.name, "description": self.description}
        given = function | {"parameters": self.parameters}
        return {"type": "function", "function": {k: v for k, v in given.items() if v is not None}}


@dataclass(frozen=True, slots=True)
class Conversation:
    messages: Sequence[Message]
    tools: Sequence[OfferedTool] = ()
    template_options: Mapping[str, Any] = field(default_factory=dict)
    ending: Literal["new turn", "continue", "as is"] = "new turn"
    """Whether the prompt opens an assistant turn, stops inside the last message, or neither."""
    effort: Effort | Literal["on"] | None = None
    """How much the model is to reason. "on" leaves the amount to it, and None the whole matter."""


def nests_deeper(value: object, limit: int) -> bool:
    level = [value]
    for _ in range(limit + 1):
        containers = [
            item.values() if isinstance(item, dict) else item
            for item in level
            if isinstance(item, dict | list)
        ]
        if not containers:
            return False
        level = [child for container in containers for child in container]
    return True
