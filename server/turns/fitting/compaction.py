"""Have the model summarise a history, as one more turn of the prompt that is already cached."""

import itertools
import json
import math
from collections.abc import Sequence
from contextlib import aclosing
from dataclasses import replace

from toolwire.models.chat import Run
from toolwire.models.prompt.notes import with_notes
from toolwire.models.request.conversation import Image, Message
from toolwire.models.request.errors import RequestError, prompt_too_long
from toolwire.models.request.files import file_name
from toolwire.models.request.request import Request, Sampling, ToolChoice
from toolwire.models.request.tool_changes import carried
from toolwire.models.request.trace import Finish, Usage
from toolwire.parsers import Text
from toolwire.server.hosted.fitting import FAILED, Compaction, Summary, is_summary
from toolwire.server.turns.fitting.history import History, is_instruction
from toolwire.server.turns.fitting.scale import Scale, least
from toolwire.server.turns.turn import Turn

_USUAL_TRIGGER = 150_000
_LEAST_ROOM, _MOST_ROOM = 4096, 16_384
"""For a summary and its reasoning, where the context is long enough."""
_SMALLEST_PART = 256
_PROMPT = (
    "Write a summary of the conversation above, from its first message on. List all the facts: "
    "what the user said and asked for, each result so far with its exact names and numbers, and "
    "what is still to do. Use at most {words} words."
)
"""It forbids nothing: told to stop and to call no tool, a small model refuses the whole."""


def is_due(messages: Sequence[Message], wanted: Compaction, scale: Scale) -> bool:
    if wanted.is_asked:
        return True
    if scale.count(messages) <= _trigger(wanted, scale):
        return False
    # What the last summary left may itself pass a low trigger. That must not start another.
    new = list(itertools.takewhile(lambda message: not is_summary(message), reversed(messages)))
    turns = [message for message in new if not is_instruction(message)]
    is_first = len(new) == len(messages)
    return scale.weigh(turns) > (0 if is_first else _verbatim_room(wanted, scale))


def _trigger(wanted: Compaction, scale: Scale) -> int:
    if wanted.trigger is None:
        return min(_USUAL_TRIGGER, scale.ceiling)
    return min(wanted.trigger, scale.limit)


def _verbatim_room(wanted: Compaction, scale: Scale) -> int:
    return max(min(_trigger(wanted, scale), scale.ceiling) - scale.head, _SMALLEST_PART) // 4


class Summariser:
    """A history that leaves no room for its summary goes in parts, with a running summary."""

    def __init__(self, turn: Turn, request: Request, wanted: Compaction, scale: Scale) -> None:
        """This blocks."""
        self._turn, self._wanted, self._scale = turn, wanted, scale
        given = request.conversation
        self.length = len(given.messages) - (given.ending == "continue" and not wanted.is_asked)
        """How many messages the summary replaces. One that the model is to continue stays."""
        self._history = History(given.messages[: self.length])
        self._conversation = replace(
            given, messages=given.messages[: self.length], ending="new turn"
        )
        # An answer's schema is part of the cached prompt, though it does not bind the summary.
        self._noted = History(with_notes(self._conversation, request).messages)
        self._pending = list(self._noted.rounds)[::-1]
        self._text, self._room = "", min(scale.context // 8, _LEAST_ROOM)
        choice = ToolChoice("auto", [])  # "none" may take the tools out of the prompt.
        self._request = Request(
            given, self._sampling(request.sampling), choice, scope=request.scope
        )
        self.usages: list[Usage] = []

    async def next_run(self) -> Run:
        request = await self._turn.off_loop(self._next_request)
        return await self._turn.run(request, is_summary=True)

    async def summary(self, first: Run) -> Summary:
        """Raises RequestError, with the code FAILED if the model wrote no whole summary."""
        self._text = await self._written(first)
        while self._pending:
            self._text = await self._written(await self.next_run())
        return await self._turn.off_loop(self._with_what_stays)

    async def _written(self, run: Run) -> str:
        pieces = []
        async with aclosing(run.batches):
            async for _, events in run.batches:
                pieces += [event.text for event in events if type(event) is Text]
                finish = next((event for event in events if type(event) is Finish), None)
                if finish:
                    self.usages.append(finish.usage)
                    if finish.reason == "length":
                        tokens = finish.usage.completion_tokens
                        raise _failed(f"the summary was cut off after {tokens} tokens")
        if not (text := "".join(pieces).strip()):
            raise _failed("the model wrote an empty summary")
        return text

    def _sampling(self, given: Sampling) -> Sampling:
        """Of the request's options, only those that say nothing about its own answer."""
        most = min(self._scale.context // 4, _MOST_ROOM)
        if self._wanted.is_asked:
            most = min(most, given.max_tokens or most)
        return Sampling(
            most,
            given.temperature,
            given.top_p,
            given.top_k,
            given.min_p,
            given.repetition_penalty,
            seed=given.seed,
            priority=given.priority,
            thinking_budget=min(self._room, most) // 3,
        )

    def _next_request(self) -> Request:
        """With as many of the pending rounds as fit."""
        scale, pending, limit = self._scale, self._pending, self._scale.context - self._room
        earlier = Summary(self._text).messages() if self._text else []

        def request(count: int) -> Request:
            taken = (message for one in pending[: -count - 1 : -1] for message in one)
            return self._asking([*self._noted.instructions, *earlier, *taken])

        while True:
            room = limit - scale.count_request(request(0))
            if room < _SMALLEST_PART // 2:
                raise prompt_too_long(scale.context + _SMALLEST_PART - room, scale.context - 1)
            sums = itertools.accumulate(map(scale.weigh, reversed(pending)))
            guess = sum(1 for _ in itertools.takewhile(room.__ge__, sums))
            count = least(
                lambda at: scale.count_request(request(at + 1)) > limit, guess, len(pending)
            )
            if count:
                made, pending[-count:] = request(count), []
                return made
            large = list(map(scale.opened, pending.pop()))
            pending += _in_parts(large, math.ceil(1.2 * scale.weigh(large) / room))[::-1]

    def _asking(self, messages: Sequence[Message]) -> Request:
        own, given = _PROMPT.format(words=self._room // 4), self._wanted.instructions
        text = given if given and self._wanted.is_asked else "\n".join(filter(None, [own, given]))
        if any(message.reasoning for message in messages) and messages[-1].role == "tool":
            # As a note, it does not end the tool loop, whose reasoning templates would then drop.
            text = f"<system-reminder>\n{text}\n</system-reminder>"
        conversation = replace(self._conversation, messages=[*messages, Message("user", text)])
        return replace(self._request, conversation=conversation)

    def _with_what_stays(self) -> Summary:
        history, scale, wanted = self._history, self._scale, self._wanted
        room = min(_verbatim_room(wanted, scale), scale.weigh(history.body) // 4)
        given = [*history.instructions, *history.body]
        history = History([m if scale.weight(m) <= room else _without_files(m) for m in given])
        last = history.rounds[-1]
        results = sum(message.role == "tool" for message in last)
        is_waiting = results < sum(len(message.calls) for message in last)
        is_answered = any(message.role == "assistant" and not message.calls for message in last)
        # A client that gets only the summary decides for itself which results it sends again.
        is_wanted = not (is_answered or (results and (wanted.is_asked or wanted.pauses)))
        keeps_last = is_waiting or (is_wanted and scale.weigh(last) <= room)
        gone, kept = history.split(cut := len(history.rounds) - keeps_last)
        standing = history.standing(cut, scale.weight, scale.context // 8, room)
        return Summary(
            self._text,
            history.instructions,
            [m for m in standing if not (is_instruction(m) or is_summary(m))],
            [*filter(is_instruction, standing), *kept],
            carried(gone),
            wanted.is_asked,
        )


def _without_files(message: Message) -> Message:
    """What a user asks about a long file can still stay word for word."""
    parts = [part for part in message.parts if isinstance(part, str) or file_name(part) is None]
    is_mixed = message.role == "user" and 0 < len(parts) < len(message.parts)
    if not is_mixed:
        return message
    return replace(Message.of("user", parts), tool_changes=message.tool_changes)


def _in_parts(messages: Sequence[Message], count: int) -> list[Sequence[Message]]:
    """A round that fits no prompt, as stretches of its text, and its images one by one."""
    lines = []
    for message in messages:
        lines += [f"{message.role}: {message.content}"] if message.content else []
        for call in message.calls:
            lines.append(f"call: {call.name} {json.dumps(call.arguments, ensure_ascii=False)}")
    text = "\n".join(lines).removeprefix("user: ")
    images = [image for message in messages for image in message.images]
    if not text and len(images) < 2:
        raise _failed("an image leaves no room for the summary")
    size = max(math.ceil(len(text) / max(count, 2)), 1)
    texts = (text[start : start + size] for start in range(0, len(text), size))
    parts: list[str | Image] = [*texts, *images]
    return [[Message.of("user", [part])] for part in parts]


def _failed(cause: str) -> RequestError:
    return RequestError(f"the conversation was not compacted: {cause}", None, FAILED)
