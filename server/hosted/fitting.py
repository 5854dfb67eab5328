"""The ways to fit a conversation into the context, and the notices of what they did."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from toolwire.models.request.conversation import Message, ToolChange
from toolwire.models.request.trace import Notice, Usage

FITTING, FAILED = "fitting", "compaction_failed"
_PREFACE = "The conversation so far has been replaced by this summary of it. Go on from there.\n\n"


@dataclass(frozen=True, slots=True)
class ClearThinking:
    keep: int = 1
    """How many of the model's turns keep their reasoning. A tool loop is one turn."""


@dataclass(frozen=True, slots=True)
class ClearToolUses:
    trigger: int | None = None
    """None leaves it to the context's length."""
    unit: Literal["input_tokens", "tool_uses"] = "input_tokens"
    keep: int = 3
    at_least: int = 0
    """In tokens."""
    excluded: Collection[str] = ()
    inputs: bool | Collection[str] = False
    """Whether arguments go too, or the tools whose arguments do."""


@dataclass(frozen=True, slots=True)
class Compaction:
    trigger: int | None = None
    """In tokens. None leaves it to the context's length."""
    instructions: str | None = None
    """They replace our own, if it `is_asked`, and otherwise follow them."""
    pauses: bool = False
    """Whether the turn ends with the summary."""
    is_asked: bool = False
    """The request wants a summary, whatever its size, and nothing else."""


@dataclass(frozen=True, slots=True)
class Fitting:
    """Applied in this order."""

    edits: Sequence[ClearThinking | ClearToolUses] = ()
    compaction: Compaction | None = None
    truncates: bool = False

    def __bool__(self) -> bool:
        return bool(self.edits or self.compaction or self.truncates)


@dataclass(frozen=True, slots=True)
class Summary:
    """All that takes the place of a history."""

    text: str
    instructions: Sequence[Message] = ()
    """Those that began it."""
    before: Sequence[Message] = ()
    after: Sequence[Message] = ()
    """These two stay word for word, on either side of the text."""
    tool_changes: Sequence[ToolChange] = ()
    is_asked: bool = False

    def messages(self) -> list[Message]:
        own = Message("user", _PREFACE + self.text, tool_changes=self.tool_changes)
        return [*self.instructions, *self.before, own, *self.after]


def is_summary(message: Message) -> bool:
    """It is known by its text, and so also in a history that was stored."""
    return message.role == "user" and message.content.startswith(_PREFACE)


class Fitted(Notice):
    __slots__ = ()

    @property
    def topic(self) -> str:
        return FITTING


@dataclass(slots=True)
class Truncated(Fitted):
    rounds: int
    tokens: int
    """An estimate, since what is dropped is never rendered."""


@dataclass(slots=True)
class Cleared(Fitted):
    edit: ClearThinking | ClearToolUses
    count: int
    """Of turns, or of tool uses."""
    tokens: int
    dropped: int = 0
    """How many of those uses lost their calls too, since the context had no room for them."""


@dataclass(slots=True)
class Compacted(Fitted):
    summary: Summary | None
    """None if it failed. Then the history stays as it was."""
    usages: Sequence[Usage]
    """Of each generation. A history that overflows takes several."""
    is_final: bool
    """Whether the turn ends with it."""
    fault: str = ""
