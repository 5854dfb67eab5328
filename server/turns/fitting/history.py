"""A history as rounds, and what must outlast those that go."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from toolwire.models.request.conversation import Message
from toolwire.server.hosted.fitting import is_summary

Weight = Callable[[Message], int]


class History:
    """A round is a turn of the model's, with the user's message before it and its results.

    Further messages from the user in a row are rounds of their own.
    """

    def __init__(self, messages: Sequence[Message]) -> None:
        self.instructions = leading_instructions(messages)
        self.body = body = messages[len(self.instructions) :]
        self._starts = [*_starts(body), len(body)]
        self.rounds = [body[start:end] for start, end in itertools.pairwise(self._starts)]

    def split(self, cut: int) -> tuple[Sequence[Message], Sequence[Message]]:
        """The messages of the first `cut` rounds, and the others."""
        return self.body[: self._starts[cut]], self.body[self._starts[cut] :]

    def standing(
        self, cut: int, weight: Weight, room: int, user_room: int, needs_task: bool = False
    ) -> list[Message]:
        """The messages before the cut that still bear on what follows, without their tool changes.

        Those are summaries, instructions, and what the user has asked if the model is still at
        work on it. Some clients add one in every turn, so the newest stay, as far as there is room.
        """
        gone, kept = self.split(cut)
        is_asked_anew = bool(kept) and kept[0].role == "user" and not is_summary(kept[0])
        opening, steering = _asked(gone, is_over=is_asked_anew or not kept)
        task = [opening.pop()] if opening and needs_task and not is_asked_anew else []
        chosen = [
            *task,
            *_within([*opening[::-1], *steering[::-1]], weight, user_room),
            *_within(filter(is_instruction, reversed(gone)), weight, room),
            *itertools.islice(filter(is_summary, reversed(gone)), 1),
        ]
        ids = set(map(id, chosen))
        # Equal messages may be one object, which the history cache has made.
        found = {id(message): message for message in gone if id(message) in ids}
        return [replace(m, tool_changes=()) if m.tool_changes else m for m in found.values()]


def is_instruction(message: Message) -> bool:
    return message.role in ("system", "developer")


def leading_instructions(messages: Sequence[Message]) -> list[Message]:
    return list(itertools.takewhile(is_instruction, messages))


def _starts(messages: Sequence[Message]) -> list[int]:
    starts: list[int] = []
    callers: dict[str | None, int] = {}
    is_in_loop = is_asked = False
    for at, message in enumerate(messages):
        if message.role == "assistant":
            starts += [] if is_asked else [at]
            is_in_loop, is_asked = bool(message.calls), False
            callers.update((call.id, at) for call in message.calls)
        elif message.role == "user" and not is_in_loop:
            starts.append(at)
            is_asked = True
        elif message.role == "tool":  # One that comes late ties all since its call together.
            while starts and starts[-1] > callers.get(message.call_id, at):
                starts.pop()
        if not starts:
            starts.append(0)
    return starts


def _asked(messages: Sequence[Message], is_over: bool) -> tuple[list[Message], list[Message]]:
    """The user's messages since the model's last answer: before its first call, and between calls.

    `is_over` says that the model adds nothing to an answer that ends them.
    """
    opening: list[Message] = []
    steering: list[Message] = []
    is_in_loop = is_answered = False
    for message in messages:
        if message.role == "assistant":
            is_in_loop, is_answered = bool(message.calls), not message.calls
        elif message.role == "user" and not is_summary(message):
            if is_answered:
                opening, steering, is_answered = [], [], False
            if not (is_in_loop and message.parts):  # That would be a tool's screenshot.
                (steering if is_in_loop else opening).append(message)
    return ([], []) if is_answered and is_over else (opening, steering)


def _within(messages: Iterable[Message], weight: Weight, room: int) -> Iterator[Message]:
    seen = set()
    for message in messages:
        if message.parts or (message.content and message.content not in seen):
            seen.add(message.content)
            if (size := weight(message)) <= room:
                room -= size
                yield message
