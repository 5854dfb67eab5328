"""Keep client text apart from the template's own on its way through a template.

A template may trim, split or serialise what it is given, so positions cannot be tracked. Instead,
each marker in client text gets a secret run of digits after its first character. Every marker still
whole after rendering is the template's. The digits are taken out again before encoding.
"""

import os
import re
import secrets
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from toolwire.models.request.conversation import (
    Conversation,
    Message,
    OfferedTool,
    PastCall,
    Showing,
    ToolChange,
)
from toolwire.models.vocabulary import Vocabulary

GUARD_VARIABLE = "TOOLWIRE_GUARD"
"""Hands the digits on to several front ends, which compare hashes of guarded text."""
GUARD = os.environ.pop(GUARD_VARIABLE, None) or str(10**23 + secrets.randbelow(9 * 10**23))
IMAGE_MARK = f"image{GUARD}:"
"""With its digest after it, this stands for an image in escaped text."""

# Templates look these up, so they stay as they are even where `<type>` is a token.
_SCHEMA_KEYWORDS = frozenset(["description", "enum", "items", "properties", "required", "type"])
_TAG = re.compile(r"</?(.+)>|\[(.+)\]")
_DELETION = re.compile(r"""replace\(\s*(["'])([^"'\\]+)\1\s*,\s*(?:""|'')""")


def reveal(text: str) -> str:
    return text.replace(GUARD, "")


class Escaper:
    def __init__(
        self, vocabulary: Vocabulary, template_source: str, reserved: Collection[str] = ()
    ) -> None:
        """No role may use the `reserved` markers, even if they are not flagged as special."""
        tags = filter(None, map(_TAG.fullmatch, vocabulary.control))
        self._tag_names = {tag[1] or tag[2] for tag in tags} - _SCHEMA_KEYWORDS
        deleted = {word for _, word in _DELETION.findall(template_source)}
        self._hide_all = Hider(vocabulary.control, deleted)
        special = vocabulary.special.union(reserved)
        self._hide_special = Hider(special, deleted, vocabulary.control.keys() - special)
        self._splitter = re.compile(f"({_any_of(vocabulary.control)})(?!{GUARD})")

    def split(self, rendered: str) -> list[str]:
        """Text at the even places, and the template's control tokens at the odd ones."""
        return self._splitter.split(rendered)

    def conversation(self, conversation: Conversation) -> Conversation:
        """Its tools are those that the template lists."""
        listed, changes = conversation.showing or (conversation.tools, {})
        tools = [self._tool(tool) for tool in listed]
        changes = {at: list(map(self._change, made)) for at, made in changes.items()}
        return replace(
            conversation,
            messages=[self._message(message) for message in conversation.messages],
            tools=tools,
            showing=Showing(tools, changes),
            template_options=self._value(dict(conversation.template_options)),
        )

    def _message(self, message: Message) -> Message:
        # Read once: another model's thread may replace it.
        if (kept := message.escaped) is None or kept[0] is not self:
            kept = message.escaped = self, self._escaped(message)
        return kept[1]

    def _escaped(self, message: Message) -> Message:
        hide = self._hide_all
        # A system prompt or an example turn may show the model its format.
        hide_prose = hide if message.role in ("user", "tool") else self._hide_special
        texts = (
            part and hide_prose(part) if isinstance(part, str) else IMAGE_MARK + part.digest
            for part in message.parts or [message.content]
        )
        return Message(
            message.role,
            "".join(texts),
            message.reasoning and hide_prose(message.reasoning),
            message.calls and [self._call(call) for call in message.calls],
            message.call_id and hide(message.call_id),
            message.name and self._key(message.name),
        )

    def _call(self, call: PastCall) -> PastCall:
        call_id = call.id and self._hide_all(call.id)
        return PastCall(self._key(call.name), self._value(call.arguments), call_id)

    def _tool(self, tool: OfferedTool) -> OfferedTool:
        description, parameters = self._value(tool.description), self._value(tool.parameters)
        return OfferedTool(self._key(tool.name), description, parameters, tool.strict)

    def _change(self, change: ToolChange) -> ToolChange:
        name, tool = change.name and self._key(change.name), change.tool and self._tool(change.tool)
        return replace(change, name=name, tool=tool)

    def _value(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._hide_all(value)
        if isinstance(value, dict):
            hidden = {self._key(key): self._value(item) for key, item in value.items()}
            if isinstance(names := value.get("required"), list):  # Templates look keys up in it.
                keys = (self._key(n) if isinstance(n, str) else self._value(n) for n in names)
                hidden["required"] = list(keys)
            return hidden
        if isinstance(value, list):
            return [self._value(item) for item in value]
        return value

    def _key(self, key: str) -> str:
        """Templates also make tags of keys, which could spell a marker."""
        hidden = self._hide_all(key)
        if key in self._tag_names:
            hidden = hidden[0] + GUARD + hidden[1:]
        return _GuardedKey(hidden) if GUARD in hidden else key


class _GuardedKey(str):
    """Sorts where it would without its guard. Jinja sorts by the lower case."""

    def __lt__(self, other: str) -> bool:
        return reveal(self) < reveal(other)

    def __gt__(self, other: str) -> bool:
        return reveal(self) > reveal(other)

    def lower(self) -> str:
        return _GuardedKey(super().lower())


class Hider:
    """Guards the `markers` in a text.

    A template may join a marker's halves by deleting a word between them. So in a text that holds
    one of the `deleted` words, all that could begin a marker is guarded, except what is `shown`.
    """

    def __init__(
        self, markers: Collection[str], deleted: Collection[str] = (), shown: Collection[str] = ()
    ) -> None:
        # Only the first character is consumed, since markers may overlap.
        by_first: dict[str, list[str]] = {}
        for marker in markers:
            by_first.setdefault(marker[0], []).append(marker[1:])
        # A pattern that begins with one fixed character is searched several times faster.
        self._starts = [
            (first, re.compile(f"{re.escape(first)}(?={_any_of(rests, True)})"))
            for first, rests in by_first.items()
        ]
        self._deleted = deleted
        self._any_start = re.compile(f"(?!{_any_of(shown)}){_any_of(by_first)}")

    def __call__(self, text: str) -> str:
        hidden = text
        for first, starts in self._starts:
            if first in text:
                hidden = starts.sub(_guarded, hidden)
        for word in self._deleted:
            if word in text:
                return self._any_start.sub(_guarded, hidden)
        return hidden


def _guarded(start: re.Match[str]) -> str:
    return start[0] + GUARD


def _any_of(words: Iterable[str], or_cut_short: bool = False) -> str:
    """A regular expression for the longest of the words, shaped as a trie to be quick.

    `or_cut_short` also admits a word's start at the end of the text, which the next could complete.
    """
    rests: dict[str, list[str]] = {}
    for word in words:
        rests.setdefault(word[:1], []).append(word[1:])
    may_end = rests.pop("", None) is not None
    options = [re.escape(first) + _any_of(rest, or_cut_short) for first, rest in rests.items()]
    if may_end:
        options.append("")
    elif or_cut_short:
        options.append(r"\s*\Z")  # Templates trim.
    if len(options) == 1:
        return options[0]
    return f"(?:{'|'.join(options)})" if options else "(?!)"
