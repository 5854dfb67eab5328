"""A request in hashes: enough to find the turn before it, and to say what has changed since."""

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

from toolwire.models.request.conversation import Message
from toolwire.models.request.request import Request
from toolwire.server.hosted.fitting import is_summary

_INSTRUCTIONS = ("system", "developer")
_MOST_NAMES = 5


class MessageOutline(NamedTuple):
    role: str
    said: int
    reasoning: int
    images: int
    tools: int


class Outline(NamedTuple):
    messages: list[MessageOutline]
    tools: dict[str, int]
    options: int
    salt: int
    model: str
    base: str = ""
    """The model whose tokens its prompt is in. `model` may be an adapter of it."""
    is_fitted: bool = False
    """Whether the server took anything out of these messages, to fit them into the context."""

    @classmethod
    def of(cls, request: Request, model: str) -> "Outline":
        conversation = request.conversation
        listed = conversation.showing.listed if conversation.showing else conversation.tools
        tools = {tool.name: hash(repr(tool.definition())) for tool in listed}
        options = hash(repr([conversation.template_options, conversation.effort]))
        messages = list(map(_outline_of, conversation.messages))
        return cls(messages, tools, options, hash(request.scope.salt), model)

    @property
    def marks(self) -> list[int]:
        """What tells its conversation from others. Agents change their instructions as they go."""
        return [message.said for message in self.messages if message.role not in _INSTRUCTIONS]

    @property
    def instructions(self) -> list[MessageOutline]:
        return list(takewhile(lambda message: message.role in _INSTRUCTIONS, self.messages))

    @property
    def has_history(self) -> bool:
        return any(message.role in ("assistant", "summary") for message in self.messages)

    def tools_differ(self, other: "Outline") -> bool:
        return list(self.tools.items()) != list(other.tools.items())

    def other_cache(self, earlier: "Outline") -> str | None:
        """Why the two would share no cache even if their tokens were the same."""
        if self.base != earlier.base:
            return "The turn before went to another model, and each model has a cache of its own."
        if self.salt != earlier.salt:
            return "The cache_salt changed, and each salt has a cache of its own."
        if self.model != earlier.model:
            return "The adapter changed, and each adapter has a cache of its own."
        pairs = zip(self.messages, earlier.messages, strict=False)
        for at, (now, before) in enumerate(pairs):
            if now != before:
                is_image = now._replace(images=before.images) == before
                return f"An image or a file in {_called(at, now)} changed." if is_image else None
        return None

    def changes_since(self, earlier: "Outline") -> Iterator[str]:
        yield from _tool_changes(earlier.tools, self.tools)
        if self.options != earlier.options:
            yield "The template's options or the reasoning effort changed."
        pairs = enumerate(zip(earlier.messages, self.messages, strict=False))
        for at, (before, now) in pairs:
            if now == before:
                continue
            if now.said == before.said:
                what = "reasoning of" if now.reasoning != before.reasoning else "images or files in"
                what = "tools added or removed in" if now.tools != before.tools else what
                yield f"The {what} {_called(at, now)} changed."
            elif any(m.role == "summary" and m not in earlier.messages for m in self.messages):
                yield "A summary took the place of earlier messages."
            elif now in earlier.messages[at:]:
                yield f"Earlier messages were removed, beginning with {_called(at, before)}."
            elif before in self.messages[at:]:
                yield f"The client inserted {_called(at, now)}."
            else:
                yield f"The client changed {_called(at, now)}."
            return


def _outline_of(message: Message) -> MessageOutline:
    """Python keeps a string's hash, and a server's front ends all hash alike."""
    images = hash(tuple(image.source for image in message.images))
    role = "summary" if is_summary(message) else message.role
    tools = hash(repr(list(message.tool_changes)))
    return MessageOutline(role, message.mark, hash(message.reasoning), images, tools)


def _called(at: int, message: MessageOutline) -> str:
    if not at and message.role in _INSTRUCTIONS:
        return f"the {message.role} message"
    return f"message {at + 1} ({message.role})"


def _tool_changes(before: dict[str, int], now: dict[str, int]) -> Iterator[str]:
    found = {
        "Tools were added": [name for name in now if name not in before],
        "Tools were removed": [name for name in before if name not in now],
        "Tool definitions changed": [n for n in now if before.get(n, now[n]) != now[n]],
    }
    for what, names in found.items():
        if names:
            yield f"{what}: {', '.join(names[:_MOST_NAMES])}{', …' * (len(names) > _MOST_NAMES)}."
    if [name for name in now if name in before] != [name for name in before if name in now]:
        yield "The tools came in another order."
