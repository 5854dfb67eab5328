"""Show a tool where it was added or removed, so that the prompt before it stays cached.

A small model calls such a tool only if it is shown in the words that the model was trained on. And
it takes a result for something to report, so what a search has found gets a turn of its own.
"""

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from toolwire.models.prompt.escaping import IMAGE_MARK
from toolwire.models.prompt.loop_notes import Note
from toolwire.models.request.conversation import Message, OfferedTool, ToolChange
from toolwire.parsers import Format, describe_tools

_MORE = "These tools come in addition to those above."
_NEXT_STEP = "If one of them fits the task, call it now."
_LEADS = "These tools can no longer be called: ", "These tools can be called again: "
_MOST_TASK = 1000
_SAMPLE = [Message("system", "§1"), Message("user", "§2")]


@dataclass
class ToolNotes:
    """For one prompt. All that it takes is escaped."""

    format: Format
    render: Callable[[Sequence[Message], Sequence[OfferedTool]], str]
    """It gives nothing for what the template refuses."""
    split: Callable[[str], list[str]]
    has_tools: bool
    """A template that is given none teaches no call syntax."""
    may_interrupt: Callable[[], bool]
    """Whether a note can follow a result as the user's turn."""

    def added_to(
        self, messages: Sequence[Message], changes: Mapping[int, Sequence[ToolChange]]
    ) -> list[Message]:
        if not changes:
            return list(messages)
        noted, waiting = list[Message](), list[ToolChange]()
        for at, message in enumerate(messages):
            waiting += changes.get(at, ())
            is_result = message.role == "tool"
            has_more = is_result and at + 1 < len(messages) and messages[at + 1].role == "tool"
            if has_more or not waiting:
                noted.append(message)
                continue
            next_step = _next_step(messages[max(at - 2, 0) : at]) if is_result else ""
            note, waiting = self._note(waiting, next_step), []
            if is_result and self.may_interrupt():
                noted += message, Note("user", note)
            else:
                noted.append(replace(message, content=_joined(message.content, note)))
        return noted

    def _note(self, changes: Sequence[ToolChange], next_step: str) -> str:
        removes = {c.name: c.removes for c in changes if c.name and not c.tool}
        added = list({c.name: c.tool for c in changes if c.tool}.values())
        named = (", ".join(n for n in removes if removes[n] == way) for way in (True, False))
        told = _joined(*(names and lead + names for lead, names in zip(_LEADS, named, strict=True)))
        if not added:
            return told
        had_tools, self.has_tools = self.has_tools, True
        definitions = [tool.definition() for tool in added]
        if not (listed := self._in_own_words(added)):
            lines = (json.dumps(definition, ensure_ascii=False) for definition in definitions)
            listed = "\n".join(lines) if had_tools else describe_tools(self.format, definitions)
        return _joined(told, _MORE * had_tools, listed, next_step)

    def _in_own_words(self, tools: Sequence[OfferedTool]) -> str:
        """What the template writes for them, if that is one stretch of prose inside a turn."""
        bare, text = self._bare, self.render(_SAMPLE, tools)
        start = len(os.path.commonprefix([bare, text]))  # noqa: RUF071
        own = text[start : start + len(text) - len(bare)]
        if text != bare[:start] + own + bare[start:] or tools[-1].name not in own:
            return ""
        before, inside = self.split(text[:start])[-1], self.split(own)
        # Where the two texts go on alike for a while, their difference begins inside a tag.
        is_prose = inside[0].strip() and not re.search(r"[<\[][^\s>\]]*\Z", before)
        stays_in_turn = set(self.split(bare)[1::2]).isdisjoint(inside[1::2])
        return own.strip() if is_prose and stays_in_turn else ""

    @cached_property
    def _bare(self) -> str:
        return self.render(_SAMPLE, ())


def _next_step(before: Sequence[Message]) -> str:
    """A small model takes its arguments from the last turn, and invents those that are not there.

    The task is repeated only while nothing has been done for it, so that nothing is done twice.
    """
    if [(m.role, len(m.calls)) for m in before] == [("user", 0), ("assistant", 1)]:
        task = before[0].content
        if len(task) <= _MOST_TASK and IMAGE_MARK not in task:
            return f"{_NEXT_STEP} The task is:\n{task}"
    return _NEXT_STEP


def _joined(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
