"""Read a Responses request."""

from collections.abc import Iterator, Sequence
from typing import ClassVar, Literal

from pydantic import Field

from toolwire.models.request.conversation import Conversation, Json, Message
from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import Request, Scope
from toolwire.parsers.grammar import Answer
from toolwire.server.dialects.responses.conversations import StateFields
from toolwire.server.dialects.responses.fitting import COMPACTION, FittingFields
from toolwire.server.dialects.responses.items import Item, TextOptions
from toolwire.server.dialects.responses.server_tools.mcp_items import read_servers, settled
from toolwire.server.dialects.responses.tools import ResponsesTool, ResponsesToolChoice, Toolbox
from toolwire.server.dialects.shared.chunks import MAX_TOP_LOGPROBS
from toolwire.server.dialects.shared.history import AnyPiece, is_in_tool_turn, join_turns
from toolwire.server.dialects.shared.hosted import check_hosted, left_out
from toolwire.server.dialects.shared.options import (
    AnswerFields,
    SamplingFields,
    TemplateFields,
)
from toolwire.server.dialects.shared.stand_ins import departures_in
from toolwire.server.dialects.shared.summaries import since_summary
from toolwire.server.hosted.mcp import UNLISTED
from toolwire.server.store.responses import Past, ResponseStore

_LOGPROBS = "message.output_text.logprobs"
_INCLUDED = {
    _LOGPROBS,
    "reasoning.encrypted_content",
    "web_search_call.results",
    "web_search_call.action.sources",
}


class ResponsesRequest(SamplingFields, AnswerFields, TemplateFields, FittingFields, StateFields):
    HISTORY: ClassVar[str] = "input"
    FIELD_NAMES: ClassVar[dict[str, str]] = {"messages": "input", "response_format": "text.format"}
    NOT_BUILT: ClassVar[dict[str, object]] = SamplingFields.NOT_BUILT | {"prompt": None}

    input: str | list[Item] = Field(default_factory=list)
    instructions: str | None = None
    tools: list[ResponsesTool] = Field(default_factory=list)
    tool_choice: Literal["auto", "none", "required"] | ResponsesToolChoice = "auto"
    parallel_tool_calls: bool = True
    text: TextOptions = Field(default_factory=TextOptions)
    max_output_tokens: int | None = Field(None, ge=1)
    include: list[str] = Field(default_factory=list)
    top_logprobs: int = Field(0, ge=0, le=MAX_TOP_LOGPROBS)
    metadata: dict[str, str | int | float | bool | None] = Field(default_factory=dict)
    max_tool_calls: int | None = None
    prompt_cache_key: str | None = None
    safety_identifier: str | None = None

    def read(self, key: str, store: ResponseStore) -> tuple[Request, Toolbox, Past]:
        """The past is what a later request inherits, which is all but the instructions."""
        past, earlier = Past(), self.previous_response_id
        if earlier:
            past = store.past(key, earlier, "previous_response_id")
        new = list(join_turns(self._pieces()))
        past = past.then(new, list(self._changes()))
        messages, verdicts = settled(past.messages)
        messages = since_summary(messages)
        instructions = [Message("system", self.instructions)] if self.instructions else []
        toolbox, effort, text = Toolbox(self.tools), self.effort(), self.text
        for item in past.changes:
            item.change(toolbox)
            effort = (item.reasoning and item.reasoning.effort) or effort
            text = item.text if isinstance(item.text, TextOptions) else text
        choice = toolbox.choice(self.tool_choice, self.parallel_tool_calls)
        toolbox.servers = read_servers(self.tools, past.changes, verdicts)
        unlisted = [UNLISTED] if toolbox.servers else []
        check_hosted(toolbox.hosted, [*toolbox.tools, *toolbox.servers], choice)
        hosted = [*toolbox.hosted, *(item.type for item in self._items if item.is_hosted)]
        wants_logprobs = self.top_logprobs or _LOGPROBS in self.include
        request = Request(
            Conversation(
                [*instructions, *_unplaced(past.changes, messages), *messages],
                toolbox.declared,
                self.template_options(),
                effort=effort,
                departures=[*left_out(hosted), *unlisted, *departures_in(messages)],
            ),
            self.sampling(
                max_tokens=self.max_output_tokens,
                logprobs=self.top_logprobs if wants_logprobs else None,
            ),
            choice,
            self._answer(text),
            Scope(key, self.cache_salt),
        )
        return request, toolbox, past

    def without_effect(self) -> Iterator[str]:
        if set(self.include) - _INCLUDED:
            yield "include"
        if self.thinking and self.thinking.display == "omitted":
            yield "thinking.display"

    def echo(self) -> Json:
        """The settings that every response object repeats."""
        same = {"instructions", "previous_response_id", "store", "parallel_tool_calls", "metadata"}
        same |= {"max_output_tokens", "max_tool_calls", "top_logprobs"}
        same |= {"prompt_cache_key", "safety_identifier"}
        choice = self.tool_choice
        return {name: getattr(self, name) for name in sorted(same)} | {
            "tools": [tool.echo() for tool in self.tools if not tool.is_hosted],
            "tool_choice": choice if isinstance(choice, str) else choice.echo(),
            "text": {"format": self.text.format.echo()},
            "reasoning": {"effort": self.reasoning.effort, "summary": None},
            "truncation": self.truncation,
            **self.state_echo(),
            "service_tier": "default",
        }

    @property
    def kinds(self) -> list[str]:
        return [item.type for item in self._items]

    @property
    def _items(self) -> list[Item]:
        return [] if isinstance(self.input, str) else self.input

    def _changes(self) -> Iterator[Item]:
        for index, item in enumerate(self._items):
            if item.changes_settings:
                yield item
            elif item.type == COMPACTION:
                yield from item.settings(f"input[{index}]")

    def _pieces(self) -> Iterator[AnyPiece]:
        if isinstance(self.input, str):
            yield Message("user", self.input)
        follows_result = False
        piece: AnyPiece
        for index, item in enumerate(self._items):
            place = f"input[{index}]"
            if not item.is_shown:
                continue
            if follows_result and item.kind == "message" and item.role == "user":
                piece = item.after_result(place)
            else:
                piece = item.piece(place)
            role = piece.role if type(piece) is Message else "assistant"
            follows_result = is_in_tool_turn(follows_result, role)
            yield piece

    def _answer(self, text: TextOptions) -> Answer | None:
        own, other = text.format.answer(), self.answer()
        if own and other:
            raise RequestError("text.format cannot be combined with another constraint", "text")
        return own or other


def _unplaced(items: Sequence[Item], messages: Sequence[Message]) -> list[Message]:
    """Stored responses before version 3 do not say where tools changed, so that is at the top."""
    if not items:
        return []
    placed = {(c.name, c.group, c.removes) for one in messages for c in one.tool_changes}
    made = (change for item in items for change in item.tool_note("input").tool_changes)
    changes = [c for c in made if (c.name, c.group, c.removes) not in placed]
    return [Message("system", tool_changes=changes)] if changes else []
