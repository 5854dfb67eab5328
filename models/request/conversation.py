"""A conversation, whichever dialect it came in."""

import itertools
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from toolwire.models.request.departures import Departure

Json = dict[str, Any]
Role = Literal["system", "developer", "user", "assistant", "tool"]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]

MAX_DEPTH = 100
"""How deeply a schema, past arguments or a template option may nest."""
BROKEN = "INVALID_ARGUMENTS"
"""The one key under which a past call shows arguments that are no usable object."""


@dataclass(slots=True)
class PastCall:
    name: str
    arguments: Json
    id: str | None = None

    @classmethod
    def read(cls, name: str, arguments: object, id: str | None = None) -> "PastCall":
        """With the arguments as an object. One bad call must not make every later turn fail."""
        value = "" if arguments is None else arguments
        with suppress(ValueError, RecursionError):
            for _ in range(2):
                if isinstance(value, str):
                    value = json.loads(value, strict=False) if value.strip() else {}
        if isinstance(value, dict) and not nests_deeper(value, MAX_DEPTH):
            return cls(name, value, id)
        is_text = isinstance(arguments, str)
        written = arguments if is_text else json.dumps(arguments, ensure_ascii=False)
        return cls(name, {BROKEN: written}, id)


@dataclass(slots=True)
class Image:
    source: str | bytes = field(repr=False)
    """A URL as the client gave it, or what has been fetched from it."""
    kind: str = "image"
    """The dialect's word for such a part."""
    is_optional: bool = False
    """If it cannot be used, it becomes a note: a refusal would also fail every later turn."""
    digest: str = field(default="", compare=False)
    """Of its bytes, once they have been read."""


@dataclass(slots=True)
class Message:
    role: Role
    content: str = ""
    reasoning: str = ""
    calls: Sequence[PastCall] = ()
    call_id: str | None = None
    """The call that a result answers."""
    name: str | None = None
    parts: Sequence[str | Image] = ()
    """Only if it has images: these in their places between the stretches of `content`."""
    tool_changes: "Sequence[ToolChange]" = ()
    """They hold from here on, and the model is told of them at the end of this message."""
    escaped: "tuple[object, Message] | None" = field(
        default=None, init=False, repr=False, compare=False
    )
    """An escaper and what it made of this message, which later turns bring again."""
    _mark: int | None = field(default=None, init=False, repr=False, compare=False)

    @classmethod
    def of(
        cls,
        role: Role,
        parts: Sequence[str | Image],
        call_id: str | None = None,
        name: str | None = None,
    ) -> "Message":
        """Texts that stand side by side are joined with newlines."""
        joined: list[str | Image] = []
        for is_text, group in itertools.groupby(parts, lambda part: isinstance(part, str)):
            run = list(group)
            joined += ["\n".join(map(str, run))] if is_text else run
        texts = [part for part in joined if isinstance(part, str)]
        kept = joined if len(texts) < len(joined) else ()
        return cls(role, "\n".join(texts), call_id=call_id, name=name, parts=kept)

    @property
    def mark(self) -> int:
        """What tells conversations apart, without what clients drop or re-space in a past turn.

        A server's front ends all hash alike. A later start does not, so it is never stored.
        """
        if self._mark is None:
            content = self.content.strip() if self.role == "assistant" else self.content
            self._mark = hash((self.role, content, *map(_call_mark, self.calls)))
        return self._mark

    @property
    def images(self) -> Sequence[Image]:
        return [part for part in self.parts if isinstance(part, Image)] if self.parts else ()


def _call_mark(call: PastCall) -> object:
    """Python keeps a string's hash, so a long one costs nothing."""
    return call.name, frozenset(
        (name, value) if isinstance(value, str) else (name, json.dumps(value, sort_keys=True), 0)
        for name, value in call.arguments.items()
    )


class ToolGroup(NamedTuple):
    """A namespace or an MCP server."""

    name: str
    description: str = ""


@dataclass(frozen=True, slots=True)
class OfferedTool:
    name: str
    description: str | None = None
    parameters: Json | None = None
    strict: bool = False
    grammar: tuple[Literal["lark", "regex"], str] | None = None
    """For a tool whose only argument is text: the syntax and the source of that text's grammar."""
    is_deferred: bool = False
    """It stays out of the prompt and the grammar until a message adds it."""
    finds_tools: bool = False
    """Its results may add deferred tools."""
    lists_deferred: bool = False
    """Its description gets a hint of what it can find."""
    group: ToolGroup | None = None

    def definition(self) -> Json:
        """The form that templates and parsers take."""
        function = {"name": self.name, "description": self.description}
        given = function | {"parameters": self.parameters}
        return {"type": "function", "function": {k: v for k, v in given.items() if v is not None}}


@dataclass(frozen=True, slots=True)
class ToolChange:
    """Adds or removes the known tools that have this name and group. None stands for any."""

    name: str | None = None
    group: str | None = None
    removes: bool = False
    tool: OfferedTool | None = None
    """A definition that takes the place of any earlier one."""

    @classmethod
    def defining(cls, tool: OfferedTool) -> "ToolChange":
        return cls(tool.name, tool=tool)


class Showing(NamedTuple):
    """Where a prompt shows its tools."""

    listed: Sequence[OfferedTool]
    """At the top."""
    changes: Mapping[int, Sequence[ToolChange]]
    """By the place of their message. Each defines, removes or brings back one tool."""


@dataclass(frozen=True, slots=True)
class Conversation:
    messages: Sequence[Message]
    tools: Sequence[OfferedTool] = ()
    """As they are before any message changes them, the deferred ones included."""
    template_options: Mapping[str, Any] = field(default_factory=dict)
    ending: Literal["new turn", "continue", "as is"] = "new turn"
    """Whether the prompt opens an assistant turn, stops inside the last message, or neither."""
    effort: Effort | Literal["on"] | None = None
    """How much the model is to reason. "on" leaves the amount to it, and None the whole matter."""
    departures: Sequence[Departure] = ()
    """How it differs from what the client sent."""
    showing: Showing | None = None
    """Set by `tool_changes.settled`, after which `tools` are all that the model has been shown."""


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
