"""A template's abilities in words, and what a conversation met of those that it lacks."""

import re
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from toolwire.models.prompt.abilities import Abilities
from toolwire.models.prompt.schemas import spelled_out
from toolwire.models.request.conversation import Conversation, Message
from toolwire.models.request.departures import Departure

_INSTRUCTIONS = ("system", "developer")
_SAMPLE = 60
_ARTICLE = re.compile("^(a|an|the) ")
Occurs = Callable[[Conversation], bool]


class Feature(NamedTuple):
    name: str
    works: bool
    remedy: str
    """What is done where the template cannot."""
    occurs: Occurs


def findings(can: Abilities, sees_images: bool = False) -> Iterator[Feature]:
    def has_hidden_schema(conversation: Conversation) -> bool:
        is_walked = can.schemas == "walked"
        return any(spelled_out(tool, is_walked) != tool for tool in conversation.tools)

    remedy = "they are described in the system prompt"
    yield Feature("tool definitions", bool(can.tools), remedy, lambda c: bool(c.tools))
    if can.tools:
        remedy = "an empty description and schema are added"
        yield Feature("tools with only a name", can.bare_tools, remedy, _has_bare_tool)
        remedy = "references and unions are spelled out"
        yield Feature("any schema", can.schemas == "whole", remedy, has_hidden_schema)
    remedy = "they are written into the assistant's text"
    yield Feature("past calls", bool(can.calls), remedy, _any(lambda m: m.calls))
    if can.calls:
        remedy, occurs = "each call gets a turn and its result", _any(lambda m: m.calls[1:])
        yield Feature("several calls in a turn", can.several_calls, remedy, occurs)
        remedy, occurs = "the text gets a turn of its own", _any(lambda m: m.calls and m.content)
        yield Feature("text beside a call", can.text_with_calls, remedy, occurs)
    remedy = "they become marked user text"
    yield Feature("tool results", can.results, remedy, _any(lambda m: m.role == "tool"))
    if can.results:
        remedy = "it becomes marked user text"
        yield Feature("a result without its call", can.stray_results, remedy, _has_stray_result)
        occurs = _any_pair(lambda one, then: (one.role, then.role) == ("tool", "user"))
        remedy = "a short reply goes between"
        yield Feature("a user turn after a result", can.user_after_result, remedy, occurs)
    if can.results and sees_images:
        occurs = _any(lambda m: m.role == "tool" and m.parts)
        remedy = "it moves to a user turn right after"
        yield Feature("an image in a result", can.result_images, remedy, occurs)
    occurs = _any(lambda m: m.reasoning)
    yield Feature("past reasoning", bool(can.reasoning_key), "it is left out", occurs)
    yield from _about_roles(can)


def changes(conversation: Conversation, can: Abilities, rendered: str) -> Iterator[Departure]:
    """How an escaped conversation differs from the text that it has become."""
    for feature, works, remedy, occurs in findings(can, sees_images=True):
        if not works and occurs(conversation):
            subject = _ARTICLE.sub("", feature).replace(" ", "_")
            yield Departure("changed", subject, f"the template cannot show {feature}, so {remedy}")
    place = 0
    for message in conversation.messages if can.reasoning_key else ():
        if (place := rendered.find(message.reasoning.strip()[:_SAMPLE], place)) < 0:
            yield Departure("changed", "past_reasoning", "the template drops that of earlier turns")
            break


def _about_roles(can: Abilities) -> Iterator[Feature]:
    occurs = _any(lambda m: m.role in _INSTRUCTIONS)
    yield Feature("a system message", can.system, "it begins the first user message", occurs)
    occurs = _any(lambda m: m.role == "developer")
    yield Feature("the developer role", can.developer, "it counts as system", occurs)
    occurs = _any_pair(
        lambda one, then: one.role not in _INSTRUCTIONS and then.role in _INSTRUCTIONS
    )
    remedy = "it becomes user text in its place"
    yield Feature("a later system message", can.late_system, remedy, occurs)
    occurs = _any_pair(lambda one, then: one.role == then.role in ("user", "assistant"))
    yield Feature("one role twice in a row", can.repeated_roles, "the messages are merged", occurs)
    occurs = _any(lambda m: m.role == "assistant" and not (m.content or m.calls))
    yield Feature("an empty assistant turn", can.empty_assistant, "it is left out", occurs)
    remedy = "a short user turn goes before"
    yield Feature("the assistant first", can.assistant_first, remedy, _begins_with_assistant)
    remedy = "a short user turn follows"
    yield Feature("the assistant last", can.assistant_last, remedy, _ends_with_assistant)
    remedy, has_user = "a short one is added", _any(lambda m: m.role == "user")
    yield Feature("no user message", can.without_user, remedy, lambda c: not has_user(c))


def _any(holds: Callable[[Message], object]) -> Occurs:
    return lambda conversation: any(map(holds, conversation.messages))


def _any_pair(holds: Callable[[Message, Message], bool]) -> Occurs:
    return lambda conversation: any(holds(*pair) for pair in pairwise(conversation.messages))


def _has_bare_tool(conversation: Conversation) -> bool:
    return any(tool.description is None or not tool.parameters for tool in conversation.tools)


def _has_stray_result(conversation: Conversation) -> bool:
    waiting = 0
    for message in conversation.messages:
        waiting = waiting - 1 if message.role == "tool" else len(message.calls)
        if waiting < 0:
            return True
    return False


def _begins_with_assistant(conversation: Conversation) -> bool:
    roles = (message.role for message in conversation.messages)
    return next((role for role in roles if role not in _INSTRUCTIONS), None) == "assistant"


def _ends_with_assistant(conversation: Conversation) -> bool:
    return conversation.ending == "new turn" and conversation.messages[-1].role == "assistant"
