"""Keep a note that stands inside a tool loop from ending that loop.

Many templates drop the reasoning before the last turn that is not the assistant's or a tool's. Such
a template is not shown the note. A mark ends the result before it, and after rendering the mark
becomes the turn that the template would have written.
"""

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from toolwire.models.prompt.escaping import GUARD, IMAGE_MARK
from toolwire.models.request.conversation import Message, OfferedTool, PastCall, Role

SAMPLE_TOOL = OfferedTool("sample", "A sample.", {"type": "object", "properties": {}})
_MARK = f"note{GUARD}mark"
_THOUGHT, _NOTE = "Some thought.", "Some note."
_LOOP = [
    Message("user", "Why?"),
    Message("assistant", "", _THOUGHT, [PastCall(SAMPLE_TOOL.name, {}, "sampleId1")]),
    Message("tool", _MARK, call_id="sampleId1"),
]
_NEXT = Message("assistant", "", "Next thought.", [PastCall(SAMPLE_TOOL.name, {}, "sampleId2")])
# Claude Code also sends its notes as user text.
_REMINDER = re.compile(r"\s*<system-reminder>.*?</system-reminder>\s*", re.DOTALL)


class Note(Message):
    """The server's own words, in the user's role."""

    __slots__ = ()


class _Frame(NamedTuple):
    after_result: str
    """What the template writes there, as far as it differs from what it writes after a note."""
    before: str
    after: str


class Hidden(NamedTuple):
    messages: Sequence[Message]
    notes: Sequence[tuple[str, _Frame]] = ()

    def restored(self, rendered: str) -> str:
        first, *others = rendered.split(_MARK)
        texts = [first]
        for (note, frame), rest in zip(self.notes, others, strict=False):
            if rest.startswith(frame.after_result):
                texts += frame.before, note, frame.after, rest[len(frame.after_result) :]
            else:
                texts += "\n\n", note, rest
        return "".join(texts)


class LoopNotes:
    def __init__(self, render: Callable[[Sequence[Message]], str]) -> None:
        """`render` gives nothing for messages that the template refuses."""
        self._render, self._frame = render, cache(self._learn)
        self.keeps_prompt = cache(self._keeps_prompt)

    def hide(self, messages: Sequence[Message], opens_turn: bool) -> Hidden:
        """Takes escaped messages. A note between a call and its results goes after them."""
        shown: list[Message] = []
        hidden: list[tuple[str, _Frame]] = []
        held: list[Message] = []
        for message in [*messages, None]:
            is_in_loop = shown and (shown[-1].role == "tool" or shown[-1].calls)
            if message and is_in_loop and _is_note(message):
                held.append(message)
                continue
            if held and not (message and message.role == "tool"):
                goes_on = message.role == "assistant" if message else opens_turn
                role = "user" if any(note.role == "user" for note in held) else "system"
                if (
                    goes_on
                    and shown[-1].role == "tool"
                    and (frame := self._frame(role, not message))
                ):
                    shown[-1] = replace(shown[-1], content=shown[-1].content + _MARK)
                    hidden.append(("\n\n".join(note.content.strip() for note in held), frame))
                else:
                    shown += held
                held = []
            if message:
                shown.append(message)
        return Hidden(shown, hidden)

    def _keeps_prompt(self) -> bool:
        """Whether a user's note leaves all before it as it was. Some templates move their tools."""
        head, _, _ = self._render(_LOOP).partition(_MARK)
        noted = self._render([*_LOOP, Message("user", _NOTE)])
        return bool(self._frame("user", True) or (head and noted.startswith(head)))

    def _learn(self, role: Role, is_last: bool) -> _Frame | None:
        """None if a note in this role costs no reasoning."""
        rest = [] if is_last else [_NEXT, Message("tool", "Done.", call_id="sampleId2")]
        plain = self._render([*_LOOP, *rest])
        noted = self._render([*_LOOP, Message(role, _NOTE), *rest])
        if _THOUGHT in noted or _THOUGHT not in plain or _NOTE not in noted:
            return None
        after_result = plain.partition(_MARK)[2]
        before, _, after = noted.partition(_MARK)[2].partition(_NOTE)
        shared = len(os.path.commonprefix([after_result[::-1], after[::-1]]))  # noqa: RUF071
        return _Frame(
            after_result[: len(after_result) - shared], before, after[: len(after) - shared]
        )


def _is_note(message: Message) -> bool:
    if message.role != "user":
        return message.role in ("system", "developer")
    if isinstance(message, Note):
        return True
    text, place = message.content, 0
    while found := _REMINDER.match(text, place):
        place = found.end()
    return 0 < place == len(text) and IMAGE_MARK not in text
