"""Tools that the server runs itself."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from toolwire.models.request.conversation import Image, Json, Message, ToolChange
from toolwire.models.request.trace import Notice


@dataclass(frozen=True, slots=True)
class Outcome:
    parts: Sequence[str | Image]
    """What the model is shown. A dialect must be able to read just this back from what it wrote."""
    error: str | None = None
    """A short code, if the call failed."""
    value: Any = None
    """For the writers of this kind of tool."""
    tool_changes: Sequence[ToolChange] = ()

    def message(self, call_id: str | None) -> Message:
        return replace(Message.of("tool", self.parts, call_id), tool_changes=self.tool_changes)


@dataclass(frozen=True, slots=True)
class ServerTool:
    name: str
    """As the model knows it."""
    topic: str
    """Chooses who writes its calls, in each dialect."""
    run: Callable[[Json], Awaitable[Outcome]]
    """A failure is an outcome too."""
    about: Any = None
    """For those writers."""
    needs_approval: bool = False
    """Then a call is only announced, and ends the turn like a client's."""


@dataclass(slots=True)
class HostedCall(Notice):
    """A whole and checked call. Its result follows, unless its tool needs approval."""

    tool: ServerTool
    id: str
    arguments: str
    is_last: bool = True
    """Whether the model wrote nothing more in this round."""

    @property
    def topic(self) -> str:
        return self.tool.topic


@dataclass(slots=True)
class HostedResult(Notice):
    """Results come in the order of their calls."""

    call: HostedCall
    outcome: Outcome
    seconds: float

    @property
    def topic(self) -> str:
        return self.call.topic
