"""Measure a request's prompt with other messages: exactly as a whole, and roughly by the part."""

import bisect
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from toolwire.models.chat import Model
from toolwire.models.request.conversation import (
    Conversation,
    Image,
    Message,
    OfferedTool,
    PastCall,
)
from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import Request, ToolChoice
from toolwire.models.request.trace import Trace
from toolwire.server.turns.fitting.history import leading_instructions

OVERFLOW = "context_length_exceeded"
_USUAL_OUTPUT = 16_384
_MESSAGE_MARKUP = 6
_ASKED = Message("user", "?")
_SAMPLE = OfferedTool("sample", "A sample.", {"type": "object", "properties": {}})
_CALL = PastCall(_SAMPLE.name, {"name": "value"}, "sampleId1")
_USE = Message("assistant", calls=[_CALL]), Message("tool", "?", call_id=_CALL.id)


class Scale:
    """Its methods block."""

    def __init__(self, model: Model, request: Request, trace: Trace) -> None:
        self._model, self._request, self._trace = model, request, trace
        self._image_tokens: int | None = None
        self.context = model.facts.max_length
        self.ceiling = self.context - self.context // 4
        """A prompt of this size is never too long, whatever room the request wants."""
        self.limit = max(
            self.ceiling, self.context - (request.sampling.max_tokens or _USUAL_OUTPUT)
        )
        """The longest prompt that leaves room for this request's output."""

    def request(self, messages: Sequence[Message]) -> Request:
        conversation = replace(self._request.conversation, messages=messages)
        return replace(self._request, conversation=conversation)

    def count(self, messages: Sequence[Message]) -> int:
        return self.count_request(self.request(messages))

    def count_request(self, request: Request) -> int:
        """Exact up to ten times the context's length, and an estimate beyond."""
        self._trace.check_wanted()
        try:
            return len(self._model.prompt_ids(request, Trace()))
        except RequestError as error:
            if error.code != OVERFLOW:
                raise
            return max(10 * self.context, self.weigh(request.conversation.messages))

    def weigh(self, messages: Iterable[Message]) -> int:
        """What they add to a prompt, roughly. No later message changes that of an earlier one."""
        return sum(map(self.weight, messages))

    def weight(self, message: Message) -> int:
        weight = self._bare(message := self.opened(message))
        weight += len(message.calls) * self._call_markup if message.calls else 0
        for change in message.tool_changes:
            weight += self._tokens(json.dumps(change.tool.definition())) if change.tool else 0
        return weight + sum(map(self._image, message.images))

    def opened(self, message: Message) -> Message:
        """With its files' contents."""
        if not message.parts:
            return message
        return self._model.with_files_read(message, self._request.scope, Trace())

    @cached_property
    def head(self) -> int:
        """The tokens of the instructions and the tools."""
        given = self._request.conversation
        messages = [*leading_instructions(given.messages), _ASKED]
        return self._probe(replace(given, messages=messages, ending="new turn"))

    @cached_property
    def _call_markup(self) -> int:
        asked, used = (Conversation([_ASKED, *more], [_SAMPLE]) for more in ((), _USE))
        return max(self._probe(used) - self._probe(asked) - sum(map(self._bare, _USE)), 0) + 2

    def _image(self, image: Image) -> int:
        """The first stands for all, so that those which are dropped need no processing."""
        if self._image_tokens is None:
            shown = Message.of("user", ["?", replace(image, is_optional=True)])
            with_it, without = (self._probe(Conversation([one])) for one in (shown, _ASKED))
            self._image_tokens = with_it - without
        return self._image_tokens

    def _probe(self, conversation: Conversation) -> int:
        request = replace(self._request, conversation=conversation, tool_choice=ToolChoice())
        return self.count_request(request)

    def _bare(self, message: Message) -> int:
        weight = _MESSAGE_MARKUP + self._tokens(message.content) + self._tokens(message.reasoning)
        for call in message.calls:
            weight += self._tokens(json.dumps([call.name, call.arguments], ensure_ascii=False))
        return weight

    def _tokens(self, text: str) -> int:
        return self._model.token_counts.of(text, self._request.scope.key)


def least(holds: Callable[[int], bool], guess: int, stop: int) -> int:
    """The first number from which on it holds, or `stop`. It is asked only near `guess`."""
    low = high = min(guess, stop - 1)
    stride = 1
    if holds(high):
        while (low := high - stride) >= 0 and holds(low):
            high, stride = low, 2 * stride
    else:
        while (high := low + stride) < stop and not holds(high):
            low, stride = high, 2 * stride
    return bisect.bisect_left(range(stop), True, max(low + 1, 0), min(high, stop), key=holds)
