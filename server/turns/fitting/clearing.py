"""Clear old reasoning, and the results of old calls."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from toolwire.models.request.conversation import Message, PastCall
from toolwire.server.hosted.fitting import Cleared, ClearThinking, ClearToolUses
from toolwire.server.turns.fitting.history import leading_instructions
from toolwire.server.turns.fitting.scale import Scale

PLACEHOLDER = "[Cleared to save room.]"
_USUAL_TRIGGER = 100_000


def clear(
    messages: Sequence[Message], edit: ClearThinking | ClearToolUses, scale: Scale
) -> tuple[Sequence[Message], Cleared | None]:
    if isinstance(edit, ClearThinking):
        return _clear_thinking(messages, edit, scale)
    return _ToolUses(messages, edit, scale).clear()


def _clear_thinking(
    messages: Sequence[Message], edit: ClearThinking, scale: Scale
) -> tuple[Sequence[Message], Cleared | None]:
    turns: list[list[int]] = [[]]
    is_in_loop = False
    for at, message in enumerate(messages):
        if message.role == "assistant":
            turns[-1] += [at] if message.reasoning else []
            is_in_loop = bool(message.calls)
        elif message.role == "user" and turns[-1] and not is_in_loop:
            turns.append([])
    if not (old := list(filter(None, turns))[: -edit.keep]):
        return messages, None
    cleared = list(messages)
    for at in (at for turn in old for at in turn):
        cleared[at] = replace(messages[at], reasoning="")
    return cleared, Cleared(edit, len(old), max(scale.count(messages) - scale.count(cleared), 0))


@dataclass(slots=True)
class _Use:
    caller: int
    index: int
    """Among its message's calls."""
    result: int
    """This and `caller` are places in the history."""


class _ToolUses:
    """Goes through the history turn by turn, and clears at each turn that passed the trigger.

    So between those turns nothing changes, though more than `keep` results remain.
    """

    def __init__(self, messages: Sequence[Message], edit: ClearToolUses, scale: Scale) -> None:
        self._messages, self._edit, self._scale = messages, edit, scale
        self._uses = list(_uses(messages))
        self._trigger = edit.trigger or 0
        if edit.unit == "input_tokens":
            usual = min(_USUAL_TRIGGER, scale.context // 2)
            self._trigger = usual if edit.trigger is None else min(edit.trigger, scale.ceiling)
        self._due = self._trigger
        self._size = self._saving = self._remains = self._new_remains = 0
        """In tokens: the prompt, what a step would take from it, and what is left of old uses."""
        self._dropped = self._cleared = self._ready = 0
        """How many uses, from the first, are gone, are cleared, and are old enough to be."""

    def clear(self) -> tuple[Sequence[Message], Cleared | None]:
        messages, edit, scale = self._messages, self._edit, self._scale
        is_by_size = edit.unit == "input_tokens"
        if len(self._uses) <= max(edit.keep, 0 if is_by_size else self._trigger):
            return messages, None
        if (original := scale.count(messages)) <= self._trigger and is_by_size:
            return messages, None
        self._replay()
        size = scale.count(cleared := self._applied())
        if is_by_size and size > self._due and self._ready > self._cleared:
            self._size = size  # The estimates were too low.
            self._step()
            size = scale.count(cleared := self._applied())
        count = sum(map(self._may_clear, self._uses[: self._cleared]))
        if not count or (edit.at_least and original - size < edit.at_least):
            return messages, None
        gone = sum(len(m.calls) for m in messages) - sum(len(m.calls) for m in cleared)
        return cleared, Cleared(edit, count, max(original - size, 0), gone)

    def _replay(self) -> None:
        messages, scale, uses = self._messages, self._scale, self._uses
        self._size, answered = scale.head, 0
        for at in range(len(leading_instructions(messages)), len(messages)):
            self._size += scale.weight(messages[at])
            answered += answered < len(uses) and uses[answered].result == at
            if answered > self._ready + self._edit.keep:
                self._age(uses[self._ready])
            is_sent = at + 1 == len(messages) or messages[at + 1].role == "assistant"
            amount = self._size if self._edit.unit == "input_tokens" else answered
            if is_sent and amount > self._due and self._ready > self._cleared:
                self._step()

    def _age(self, use: _Use) -> None:
        self._ready += 1
        if self._may_clear(use):
            caller, result = self._messages[use.caller], self._messages[use.result]
            # The message's own words count with its first call.
            own = caller if not use.index else Message("assistant")
            whole = [replace(own, calls=[call := caller.calls[use.index]]), result]
            left = self._scale.weigh([replace(own, calls=[self._bare(call)]), _emptied(result)])
            self._saving += self._scale.weigh(whole) - left
            self._new_remains += left

    def _step(self) -> None:
        if self._edit.at_least and self._saving < self._edit.at_least:
            return
        scale, stride = self._scale, self._scale.context // 4
        self._size -= self._saving
        # Calls and placeholders add up, until steps would be small or nothing would fit.
        if self._remains > stride // 2 and self._size + stride > scale.ceiling:
            self._size, self._remains, self._dropped = self._size - self._remains, 0, self._cleared
        self._remains += self._new_remains
        self._cleared, self._saving, self._new_remains = self._ready, 0, 0
        if self._edit.unit == "input_tokens":
            later = min(self._size + stride, scale.ceiling) if self._remains > stride // 2 else 0
            self._due = max(self._trigger, later)

    def _applied(self) -> list[Message]:
        edited: list[Message | None] = list(self._messages)
        by_caller: dict[int, list[tuple[int, _Use]]] = {}
        for number, use in enumerate(self._uses[: self._cleared]):
            if self._may_clear(use):
                by_caller.setdefault(use.caller, []).append((number, use))
        for at, own in by_caller.items():
            caller, calls = self._messages[at], list(self._messages[at].calls)
            is_gone = len(own) == len(calls) and all(
                number < self._dropped and not self._messages[use.result].tool_changes
                for number, use in own
            )
            for _, use in own:
                calls[use.index] = self._bare(calls[use.index])
                edited[use.result] = None if is_gone else _emptied(self._messages[use.result])
            if is_gone or self._edit.inputs:
                edited[at] = None if is_gone else replace(caller, calls=calls)
        return [message for message in edited if message]

    def _may_clear(self, use: _Use) -> bool:
        return self._messages[use.caller].calls[use.index].name not in self._edit.excluded

    def _bare(self, call: PastCall) -> PastCall:
        inputs = self._edit.inputs
        is_cleared = inputs if isinstance(inputs, bool) else call.name in inputs
        return PastCall(call.name, {}, call.id) if is_cleared else call


def _uses(messages: Sequence[Message]) -> Iterator[_Use]:
    """In the order of their results."""
    waiting: dict[str | None, list[tuple[int, int]]] = {}
    for at, message in enumerate(messages):
        for index, call in reversed(list(enumerate(message.calls))):
            waiting.setdefault(call.id, []).append((at, index))
        if message.role == "tool" and (places := waiting.get(message.call_id)):
            yield _Use(*places.pop(), at)


def _emptied(result: Message) -> Message:
    return replace(result, content=PLACEHOLDER, parts=())
