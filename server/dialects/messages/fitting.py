"""Read a Messages request's context edits and its wish for a summary."""

from collections.abc import Iterator
from typing import Literal

from pydantic import Field

from toolwire.models.request.conversation import Json
from toolwire.models.request.errors import RequestError
from toolwire.server.dialects.shared.body import Body
from toolwire.server.hosted.fitting import (
    Cleared,
    ClearThinking,
    ClearToolUses,
    Compaction,
    Fitting,
)

_TOOL_USES, _THINKING = "clear_tool_uses_20250919", "clear_thinking_20251015"
_COMPACT = "compact_20260112"
_FIELDS = {
    _TOOL_USES: {"trigger", "keep", "clear_at_least", "exclude_tools", "clear_tool_inputs"},
    _THINKING: {"keep"},
    _COMPACT: {"trigger", "instructions", "pause_after_compaction"},
}


class Amount(Body):
    type: str
    value: int | None = Field(None, ge=0)


class Edit(Body):
    type: str
    trigger: Amount | None = None
    keep: Amount | Literal["all"] | None = None
    clear_at_least: Amount | None = None
    exclude_tools: list[str] = Field(default_factory=list)
    clear_tool_inputs: bool | list[str] = False
    instructions: str = ""
    pause_after_compaction: bool = False

    def without_effect(self) -> list[str]:
        known = _FIELDS.get(self.type)
        return sorted(self.model_fields_set - known - {"type"}) if known else ["type"]

    def read(self, place: str) -> ClearThinking | ClearToolUses | Compaction | None:
        def amount(name: str, *units: str, least: int = 0) -> int | None:
            if (given := getattr(self, name)) is None:
                return None
            if given == "all" or given.type not in units or given.value is None:
                wanted = f"a value, and the type {' or '.join(units)}"
                raise RequestError(f"{place}.{name} needs {wanted}", f"{place}.{name}")
            if given.value < least:
                raise RequestError(f"{place}.{name} must be at least {least}", f"{place}.{name}")
            return int(given.value)

        if self.type == _THINKING:
            if self.keep == "all" or (self.keep and self.keep.type == "all"):
                return None
            return ClearThinking(amount("keep", "thinking_turns", least=1) or 1)
        if self.type == _COMPACT:
            trigger, instructions = amount("trigger", "input_tokens"), self.instructions.strip()
            return Compaction(trigger, instructions or None, self.pause_after_compaction)
        if self.type != _TOOL_USES:
            return None
        keep, inputs = amount("keep", "tool_uses"), self.clear_tool_inputs
        return ClearToolUses(
            amount("trigger", "input_tokens", "tool_uses"),
            "tool_uses" if self.trigger and self.trigger.type == "tool_uses" else "input_tokens",
            3 if keep is None else keep,
            amount("clear_at_least", "input_tokens") or 0,
            frozenset(self.exclude_tools),
            inputs if isinstance(inputs, bool) else frozenset(inputs),
        )


class ContextManagement(Body):
    edits: list[Edit] = Field(default_factory=list, max_length=16)


class Summarize(Body):
    type: Literal["summarize"]
    instructions: str = ""


class FittingFields(Body):
    context_management: ContextManagement | None = None
    compaction: Summarize | None = None

    def fitting(self) -> Fitting:
        if self.compaction and self.context_management and self.context_management.edits:
            raise RequestError("compaction cannot go with context_management", "compaction")
        if self.compaction:
            instructions = self.compaction.instructions.strip() or None
            return Fitting(compaction=Compaction(instructions=instructions, is_asked=True))
        edits = list(self._edits())
        return Fitting(
            [edit for edit in edits if not isinstance(edit, Compaction)],
            next((edit for edit in edits if isinstance(edit, Compaction)), None),
        )

    def _edits(self) -> Iterator[ClearThinking | ClearToolUses | Compaction]:
        for at, edit in enumerate(self.context_management.edits if self.context_management else ()):
            if found := edit.read(f"context_management.edits[{at}]"):
                yield found


def applied_edit(cleared: Cleared) -> Json:
    is_thinking = isinstance(cleared.edit, ClearThinking)
    kind, name = (_THINKING, "thinking_turns") if is_thinking else (_TOOL_USES, "tool_uses")
    return {"type": kind, f"cleared_{name}": cleared.count, "cleared_input_tokens": cleared.tokens}
