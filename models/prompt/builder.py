"""From a conversation to a prompt's text: escape, adapt, render."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

from toolwire.models.prompt import reasoning
from toolwire.models.prompt.abilities import Abilities
from toolwire.models.prompt.adapt import adapt, before_new_turn
from toolwire.models.prompt.escaping import GUARD, Escaper, reveal
from toolwire.models.prompt.findings import changes
from toolwire.models.prompt.images.placeholders import Placeholder
from toolwire.models.prompt.loop_notes import SAMPLE_TOOL, Hidden, LoopNotes
from toolwire.models.prompt.template import Template, TemplateError
from toolwire.models.prompt.thinking import SWITCHES, ThinkingSwitch
from toolwire.models.prompt.tool_notes import ToolNotes
from toolwire.models.request.conversation import (
    MAX_DEPTH,
    Conversation,
    Message,
    OfferedTool,
    nests_deeper,
)
from toolwire.models.request.departures import Departure
from toolwire.models.request.errors import RequestError
from toolwire.models.request.trace import Trace
from toolwire.models.vocabulary import Vocabulary
from toolwire.parsers import Format
from toolwire.parsers.grammar import ReasoningState

# With these a request could rewrite the prompt's structure, or supply a template.
RESERVED_OPTIONS = frozenset(
    ["add_generation_prompt", "chat_template", "continue_final_message", "messages", "tools"]
)
_TURN_MARKUP = 200
_END_OF_PREFILL = f"end{GUARD}end"


@dataclass(frozen=True, slots=True)
class Rendered:
    text: str
    """With the markers in the client's text still guarded."""
    reasoning: ReasoningState
    opening: str | None
    """The reasoning markup with which it begins the model's turn. None if it begins no turn."""


class PromptBuilder:
    def __init__(
        self,
        vocabulary: Vocabulary,
        template: Template | None,
        format: Format,
        options: Mapping[str, Any],
        abilities: Mapping[bool, Abilities],
        is_said_to_reason: bool = False,
    ) -> None:
        """`abilities` are the template's without and with tools, since some differ."""
        self._template, self.format, self._options = template, format, options
        self.abilities, source = abilities, template.source if template else ""
        self._new_escaper = partial(Escaper, vocabulary, source)
        self.escaper = self._new_escaper()
        self.placeholder: Placeholder | None = None
        """Known only if the model sees images."""
        known = "".join(vocabulary.control) + source
        pairs = reasoning.markers(format)
        self.reasoning_markers = [pair for pair in pairs if pair[1] in known]
        if is_said_to_reason:  # A template may put its markers together from pieces.
            self.reasoning_markers = self.reasoning_markers or pairs
        self._is_known_to_reason = is_said_to_reason or self._names_reasoning(source)
        self._thinking = ThinkingSwitch(self.text)
        self._source = source
        self._loop_notes = cache(
            lambda has_tools, switches: LoopNotes(
                partial(self._sample, switches, tools=[SAMPLE_TOOL] * has_tools)
            )
        )

    def reserve(self, markers: Collection[str]) -> None:
        """Keep these from all client text, since they stand for images."""
        self.escaper = self._new_escaper(markers)

    def text(self, conversation: Conversation) -> str:
        return reveal(self._render(conversation))

    def render(self, asked: Conversation, trace: Trace) -> Rendered:
        trace.departures += asked.departures
        conversation = self._thinking.apply(asked)
        text = self._render(conversation, trace)
        if conversation.ending == "continue":
            state, opening = self._after_prefill(conversation, text), ""
        else:
            opening = reasoning.opening(self.format, text)
            state = self._at_turn_start(conversation, opening)
        trace.departures += self._unheeded(asked, state)
        return Rendered(text, state, opening if conversation.ending == "new turn" else None)

    def _at_turn_start(self, conversation: Conversation, opening: str) -> ReasoningState:
        """A model that is denied prose escapes into any reasoning that its grammar offers."""
        if opening or reasoning.is_open(self.format, ""):
            return "open" if reasoning.is_open(self.format, opening) else "none"
        first = conversation.messages[0]
        # Some models reason only when their instructions show them how.
        if first.role in ("system", "developer") and self._names_reasoning(first.content):
            return "possible"
        is_on = (
            self._thinking.is_on(conversation.template_options) if self.reasoning_markers else False
        )
        return "possible" if is_on or (is_on is None and self._is_known_to_reason) else "none"

    def _after_prefill(self, conversation: Conversation, text: str) -> ReasoningState:
        """Only the assistant's own turn counts, and not a marker in the message before it."""
        *earlier, begun = conversation.messages
        start = max(len(text) - len(begun.content) - len(begun.reasoning) - _TURN_MARKUP, 0)
        if earlier:
            before = self._render(replace(conversation, messages=earlier, ending="as is"))
            start += len(os.path.commonprefix([before[start:], text[start:]]))  # noqa: RUF071
        turn = text[start:]
        if not begun.content:
            return self._at_turn_start(conversation, reasoning.opening(self.format, turn))
        return "open" if reasoning.is_open(self.format, turn) else "none"

    def _unheeded(self, asked: Conversation, state: ReasoningState) -> Iterator[Departure]:
        for name in asked.template_options:
            if name not in SWITCHES and name not in self._source:
                subject = f"chat_template_kwargs.{name}"
                yield Departure("ignored", subject, "the template has no such variable")
        switches = (asked.template_options.get(name) for name in SWITCHES)
        own = next((switch for switch in switches if isinstance(switch, bool)), None)
        wanted = own if own is not None or not asked.effort else asked.effort != "none"
        if asked.ending != "new turn":
            return
        if wanted and state == "none":
            yield Departure("ignored", "reasoning", "this model does not reason")
        elif wanted is False and state != "none":
            yield Departure("ignored", "reasoning", "the template cannot switch it off")

    def _sample(
        self,
        switches: Iterable[tuple[str, bool]],
        messages: Sequence[Message],
        tools: Sequence[OfferedTool],
    ) -> str:
        assert self._template
        adapted = adapt(messages, tools, self.format, self.abilities[bool(tools)])
        options = {**self._options, **dict(switches), "add_generation_prompt": True}
        try:
            return self._template.render(*adapted, options)
        except TemplateError:
            return ""

    def _names_reasoning(self, text: str) -> bool:
        return any(m.strip() in text for pair in self.reasoning_markers for m in pair if m)

    def _render(self, conversation: Conversation, trace: Trace | None = None) -> str:
        if self._template is None:
            raise RequestError("this model has no chat template; serve it with --chat-template")
        _check(conversation)
        has_images = any(message.parts for message in conversation.messages)
        if has_images and not self.placeholder:
            raise RequestError("the model's chat template has no place for images", "messages")
        safe = self.escaper.conversation(conversation)
        options = {**self._options, **safe.template_options}
        options["add_generation_prompt"] = safe.ending == "new turn"
        switches = tuple((name, bool(options[name])) for name in SWITCHES if name in options)
        loop_notes, opens_turn = (
            self._loop_notes(bool(safe.tools), switches),
            safe.ending == "new turn",
        )
        messages = ToolNotes(
            self.format,
            partial(self._sample, ()),
            self.escaper.split,
            bool(safe.tools),
            lambda: (
                self.abilities[bool(safe.tools)].user_after_result and loop_notes.keeps_prompt()
            ),
        ).added_to(safe.messages, safe.showing.changes if safe.showing else {})
        if safe.ending == "continue":
            messages[-1] = replace(messages[-1], content=messages[-1].content + _END_OF_PREFILL)
        reasons: list[str] = []
        for can in _fallbacks(self.abilities[bool(safe.tools)], self.abilities[False]):
            hidden = Hidden(messages) if reasons else loop_notes.hide(messages, opens_turn)
            turns = before_new_turn(hidden.messages, can) if opens_turn else hidden.messages
            try:
                adapted, tools = adapt(turns, safe.tools, self.format, can, has_images)
                text = hidden.restored(self._template.render(adapted, tools, options))
                if has_images and self.placeholder:
                    text = self.placeholder.marked(text, adapted)
            except TemplateError as error:
                reasons.append(reveal(str(error)))
                continue
            if safe.tools and not _lists_tools(text, safe):
                reasons.append("it leaves out the tools")
            elif safe.ending == "continue" and _END_OF_PREFILL not in text:
                reasons.append("it leaves out the message that is to be continued")
            else:
                if trace:
                    for reason in reasons:
                        cause = f"the template refused the conversation as it came: {reason}"
                        trace.depart("changed", "template_fallback", cause)
                    trace.departures += changes(safe, can, text)
                return text.partition(_END_OF_PREFILL)[0] if safe.ending == "continue" else text
        raise RequestError(f"the model's chat template refuses this: {reasons[0]}", "messages")


def _check(conversation: Conversation) -> None:
    options = conversation.template_options
    if reserved := RESERVED_OPTIONS.intersection(options):
        raise RequestError(f"{min(reserved)} cannot be set here", "chat_template_kwargs")
    if nests_deeper(options, MAX_DEPTH):
        raise RequestError(f"nests deeper than {MAX_DEPTH} levels", "chat_template_kwargs")
    if not conversation.messages:
        raise RequestError("at least one message is needed", "messages")
    if conversation.ending == "continue" and conversation.messages[-1].calls:
        raise RequestError("a message with tool calls cannot be continued", "messages")


def _lists_tools(text: str, conversation: Conversation) -> bool:
    """Whether the last tool is named more often than its past calls account for."""
    name, place = conversation.tools[-1].name, -1
    calls = sum(call.name == name for message in conversation.messages for call in message.calls)
    return all((place := text.find(name, place + 1)) >= 0 for _ in range(calls + 1))


def _fallbacks(can: Abilities, without_tools: Abilities) -> Iterator[Abilities]:
    """Probes cannot foresee every schema and history that a template trips over."""
    yield can
    yield without_tools  # It may be another template altogether, which shows no calls.
    plain = Abilities(needs_parts=can.needs_parts)
    if can.needs_reasoning:
        plain = replace(plain, needs_reasoning=True, reasoning_key=can.reasoning_key)
    yield replace(plain, system=can.system)
    yield plain
