"""Follow the tools through a conversation: which are listed, added later, and callable now."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from toolwire.models.request.conversation import (
    Conversation,
    Json,
    Message,
    OfferedTool,
    Showing,
    ToolChange,
    ToolGroup,
)
from toolwire.models.request.departures import Departure
from toolwire.models.request.errors import RequestError
from toolwire.models.request.hints import with_hint
from toolwire.models.request.request import Request, ToolChoice

MAX_SWEPT = 200_000
_INSTRUCTIONS = ("system", "developer")
_NAME = re.compile(r"(?! )[\w./ -]{1,256}(?<! )")


def by_name(tools: Iterable[OfferedTool]) -> dict[str, OfferedTool]:
    known: dict[str, OfferedTool] = {}
    for tool in tools:
        if not _NAME.fullmatch(tool.name):
            rule = "1 to 256 letters, digits, '_', '-', '.', '/' and inner spaces"
            raise RequestError(f"the tool name {tool.name!r:.300} must be {rule}", "tools")
        if (known.setdefault(tool.name, tool).parameters or {}) != (tool.parameters or {}):
            raise RequestError(f"two different tools are called {tool.name!r}", "tools")
    return known


def carried(messages: Iterable[Message]) -> list[ToolChange]:
    """The changes that a message must have to stand for these, once they are dropped."""
    latest: dict[tuple[object, ...], ToolChange] = {}
    for message in messages:
        for change in message.tool_changes:
            key = change.name, change.group, change.removes, bool(change.tool)
            latest.pop(key, None)
            if change.tool:  # An earlier reference to it would come before any definition.
                latest.pop((change.name, None, False, False), None)
            latest[key] = change
    return list(latest.values())


def change_fields(change: ToolChange) -> Json:
    """As JSON. It is stored, so later releases must go on reading it."""
    fields: Json = {"name": change.name, "group": change.group, "removes": change.removes}
    if tool := change.tool:
        fields["tool"] = {name: getattr(tool, name) for name in tool.__dataclass_fields__}
        fields["tool"]["group"] = tool.group and list(tool.group)
    return fields


def read_change(fields: Json) -> ToolChange:
    if tool := fields.get("tool"):
        grammar, group = tool["grammar"], tool["group"]
        tuples = {"grammar": grammar and tuple(grammar), "group": group and ToolGroup(*group)}
        tool = OfferedTool(**tool | tuples)
    return ToolChange(fields["name"], fields["group"], fields["removes"], tool)


def settled(request: Request, can_narrow: bool = True) -> Request:
    """With `showing`, and only the tools that the model has been shown.

    Those that were removed stay in the prompt, so the choice is narrowed to bar their calls.
    """
    conversation, choice = request.conversation, request.tool_choice
    has_changes = any(message.tool_changes for message in conversation.messages)
    if not (has_changes or any(tool.is_deferred or tool.group for tool in conversation.tools)):
        return request
    walk = Walk(conversation)
    names = walk.choose(choice)
    shown = {n: tool for n, tool in walk.shown.items() if can_narrow or n in walk.callable}
    if names is None and choice.mode != "none" and len(shown) > len(walk.callable):
        names = list(walk.callable)
    conversation = replace(
        conversation,
        messages=walk.messages,
        tools=list(shown.values()),
        departures=[*conversation.departures, *walk.departures],
        showing=Showing(walk.listed, walk.changes),
    )
    return replace(request, conversation=conversation, tool_choice=replace(choice, names=names))


class Walk:
    def __init__(self, conversation: Conversation) -> None:
        tools, messages = conversation.tools, conversation.messages
        self.known = by_name(tools)
        self.departures: list[Departure] = []
        self._defers = _can_load(conversation)
        self.callable = {t.name: t for t in self.known.values() if not self._waits(t)}
        self.hidden = {t.name: t for t in self.known.values() if t.name not in self.callable}
        """Those that a search may still find."""
        self.messages: list[Message] = []
        self.changes: dict[int, list[ToolChange]] = {}
        self.shown: dict[str, OfferedTool] = {}
        self._defined: dict[str, object] = {}
        self._described: set[ToolGroup] = set()
        self._swept = 0
        start = next((at for at, m in enumerate(messages) if m.role not in _INSTRUCTIONS), None)
        for message in messages[:start]:  # No cached turn lies before these.
            self._apply(message.tool_changes)
            self.messages += [message] if message.content or not message.tool_changes else []
        self.listed = [
            self._as_shown(with_hint(tool, self.hidden.values()) if tool.lists_deferred else tool)
            for tool in self.callable.values()
        ]
        for message in messages[start:] if start is not None else ():
            self._pass(message)
        self._end = len(self.messages) - (conversation.ending == "continue")

    def choose(self, choice: ToolChoice) -> list[str] | None:
        """Add the deferred tools that it names, unless it also lets the model search for them."""
        if choice.names is None:
            return None
        if unknown := set(choice.names).difference(self.callable, self.hidden):
            message = f"tool_choice names {min(unknown)!r:.300}, which is not among the tools"
            raise RequestError(message, "tool_choice")
        named = (self.callable.get(name) for name in choice.names)
        if choice.mode != "none" and not any(tool and tool.finds_tools for tool in named):
            self._load(choice.names, self._end)
        return [name for name in choice.names if name in self.callable]

    def findable(self, choice: ToolChoice) -> list[OfferedTool]:
        """Those that were found before count too, so that a second search does not deny them."""
        names = {*self.hidden, *self.callable}.difference(tool.name for tool in self.listed)
        if choice.names is not None and not choice.is_forced:
            names.intersection_update(choice.names)
        return [tool for name, tool in self.known.items() if name in names]

    def _pass(self, message: Message) -> None:
        if message.calls and self.hidden:
            # Where a forced call had it shown, so that this prompt continues that one.
            self._load([call.name for call in message.calls], len(self.messages))
        if not message.tool_changes:
            self.messages.append(message)
            return
        made = self._apply(message.tool_changes)
        if made or message.content or message.parts or message.role in ("tool", "assistant"):
            self.messages.append(message)
        self._show(made, len(self.messages))

    def _load(self, names: Iterable[str], end: int) -> None:
        self._show(self._apply([ToolChange(name) for name in names if name in self.hidden]), end)

    def _show(self, changes: Sequence[ToolChange], end: int) -> None:
        """At the end of the message before this place, which must not be the model's own."""
        if not changes:
            return
        if not end or self.messages[end - 1].role == "assistant":
            self.messages.insert(end, Message("system" if end else "user"))
            end += 1
        made = self.changes.setdefault(end - 1, [])
        for change in changes:
            tool = change.tool  # One that returns as it was is only named.
            is_new = tool and _seen(tool) != self._defined.get(tool.name)
            made.append(replace(change, tool=self._as_shown(tool) if tool and is_new else None))

    def _as_shown(self, tool: OfferedTool) -> OfferedTool:
        """Templates know no groups, so the first tool of each describes it."""
        self._defined[tool.name] = _seen(tool)
        if (group := tool.group) and group.description and group not in self._described:
            self._described.add(group)
            preface = f"About all {group.name} tools: {group.description}"
            tool = replace(tool, description="\n\n".join(filter(None, [preface, tool.description])))
        self.shown[tool.name] = tool
        return tool

    def _apply(self, changes: Sequence[ToolChange]) -> list[ToolChange]:
        """Gives what they come to, without all that leaves a tool as it was."""
        before: dict[str, OfferedTool | None] = {}
        for change in changes:
            for tool in list(self._meant(change)):
                before.setdefault(tool.name, self.callable.get(tool.name))
                self.known[tool.name] = tool
                self.hidden.pop(tool.name, None)
                waits = change.tool and self._waits(tool)
                if change.removes or waits:
                    self.callable.pop(tool.name, None)
                if not change.removes:
                    (self.hidden if waits else self.callable)[tool.name] = tool
        now = {name: self.callable.get(name) for name in before}
        return [
            ToolChange.defining(new) if new else ToolChange(name, removes=True)
            for name, new in now.items()
            if _seen(new) != _seen(before[name])
        ]

    def _meant(self, change: ToolChange) -> Iterator[OfferedTool]:
        if change.tool:
            yield change.tool
        elif change.name is None:
            tools = self.known.values()
            self._swept += len(tools)
            if self._swept > MAX_SWEPT:
                message = f"changes to whole groups of tools, times the tools, pass {MAX_SWEPT}"
                raise RequestError(message, "messages", "limit_exceeded")
            yield from (t for t in tools if change.group in (None, t.group and t.group.name))
        elif change.name in self.known:
            yield self.known[change.name]
        elif not change.removes:
            reason = f"a message adds {change.name!r:.300}, which is not among the tools"
            self.departures.append(Departure("left_out", "tool_reference", reason))

    def _waits(self, tool: OfferedTool) -> bool:
        if tool.is_deferred and not self._defers and _UNDEFERRED not in self.departures:
            self.departures.append(_UNDEFERRED)
        return tool.is_deferred and self._defers


_UNDEFERRED = Departure("ignored", "tools.defer_loading", "nothing could find them, so all show")


def _can_load(conversation: Conversation) -> bool:
    changes = [change for message in conversation.messages for change in message.tool_changes]
    tools = [*conversation.tools, *(change.tool for change in changes if change.tool)]
    return any(tool.finds_tools and not tool.is_deferred for tool in tools) or any(
        not (change.tool or change.removes) for change in changes
    )


def _seen(tool: OfferedTool | None) -> object:
    return tool and (tool.description, tool.parameters, tool.strict, tool.grammar)
