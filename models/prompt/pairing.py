"""Give each past call an id in the family's form, and pair results with their calls."""

import itertools
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from toolwire.models.request.call_ids import template_call_id
from toolwire.models.request.conversation import Message, PastCall
from toolwire.parsers import Format


@dataclass(slots=True)
class Round:
    """A message and, by the place of the call that they answer, the results right after it."""

    message: Message
    results: dict[int, Message] = field(default_factory=dict)
    first_index: int = 0
    """How many calls came before."""


def pair(messages: Sequence[Message], format: Format) -> Iterator[Round]:
    """A result that answers no call of the turn before it becomes a round of its own."""
    earlier: dict[str | None, PastCall] = {}
    index = 0
    for message, results in _with_results(messages):
        strays = results
        if message:
            if given := message.calls:
                matched, strays = _match(given, results, earlier)
                calls = []
                for at, old in enumerate(given, index):
                    new_id = template_call_id(format, old.id, old.name, at)
                    earlier[old.id] = new = PastCall(old.name, old.arguments, new_id)
                    calls.append(new)
                role, content, reasoning = message.role, message.content, message.reasoning
                yield Round(
                    Message(role, content, reasoning, calls, None, message.name), matched, index
                )
                index += len(calls)
            else:
                yield Round(message)
        for result in strays:
            call = earlier.get(result.call_id) if result.call_id else None
            call_id = call.id if call else template_call_id(format, result.call_id, "tool", index)
            name = result.name or (call.name if call else None)
            yield Round(Message("tool", result.content, call_id=call_id, name=name))


def _with_results(messages: Sequence[Message]) -> Iterator[tuple[Message | None, list[Message]]]:
    last: Message | None = None
    results: list[Message] = []
    for message in messages:
        if message.role == "tool":
            results.append(message)
        else:
            yield last, results
            last, results = message, []
    yield last, results


def _match(
    calls: Sequence[PastCall], results: list[Message], earlier: dict[str | None, PastCall]
) -> tuple[dict[int, Message], list[Message]]:
    """Pair by id, and what is left by order. Most templates show only the order."""
    if [call.id for call in calls] == [result.call_id for result in results]:
        return dict(enumerate(results)), []
    places: dict[str | None, deque[int]] = {}
    for at, call in enumerate(calls):
        places.setdefault(call.id, deque()).append(at)
    matched: dict[int, Message] = {}
    unmatched: list[Message] = []
    for result in results:
        if result.call_id and (free := places.get(result.call_id)):
            matched[free.popleft()] = result
        else:
            unmatched.append(result)
    unanswered = deque(itertools.filterfalse(matched.__contains__, range(len(calls))))
    strays = []
    for result in unmatched:
        belongs_elsewhere = result.call_id and (
            result.call_id in earlier or result.call_id in places
        )
        if unanswered and not belongs_elsewhere:
            matched[unanswered.popleft()] = result
        else:
            strays.append(result)
    return dict(sorted(matched.items())), strays
