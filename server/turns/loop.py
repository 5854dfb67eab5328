"""Generate, run the calls to the server's own tools, and generate again, as one reply."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field, replace
from typing import Protocol

from toolwire.models.chat import Run
from toolwire.models.output.events import Batch, Event, Tokens
from toolwire.models.request.call_ids import new_call_id
from toolwire.models.request.conversation import Message, PastCall
from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import Request, ToolChoice
from toolwire.models.request.tool_changes import Walk
from toolwire.models.request.trace import Ending, Finish, Notice, total_usage
from toolwire.parsers import Arguments, CallEnd, CallStart, Reasoning, Text, fold
from toolwire.server.dialects.reading import Reading
from toolwire.server.hosted.tools import HostedCall, HostedResult, Outcome, ServerTool
from toolwire.server.turns.turn import Runner, Turn

_NO_MORE = Outcome(["Error: not run. No more such calls are allowed; go on with what you have."])


@dataclass(slots=True)
class Offer:
    request: Request
    """With the source's tools among its conversation's."""
    tools: Sequence[ServerTool]
    notices: Sequence[Notice] = ()
    """These open the reply."""
    due: Sequence[HostedCall] = ()
    """Calls that run before the model does. Their results replace those in the history."""
    guard: Callable[[Run], Awaitable[Run]] | None = None
    """Wraps the reply once the request has proved sound, and may still refuse it."""


class ToolSource(Protocol):
    async def offer(self, request: Request) -> Offer:
        """Raises RequestError for what is wrong."""


class ToolLoop:
    def __init__(self, turn: Turn, run: Runner, reading: Reading) -> None:
        self._turn, self._run, self._settings = turn, run, turn.service.settings
        self._tools: dict[str, ServerTool] = {}
        self._calls_left, compaction = reading.max_tool_calls, reading.fitting.compaction
        self._is_only_summary = bool(compaction and compaction.is_asked)
        self._finishes: list[Finish] = []

    async def start(self, request: Request, sources: Sequence[ToolSource]) -> Run:
        offers = []
        for source in sources:
            offers.append(offer := await source.offer(request))
            request = offer.request
            self._tools |= {tool.name: tool for tool in offer.tools}
        request = replace(request, server_tools=frozenset(self._tools))
        if details := self._turn.trace.details:
            details.requests = [request]
        first = await self._run(request)  # A wrong request is refused before any call is made.
        batches = self._rounds(request, first, offers)
        if any(offer.due for offer in offers) and not self._is_only_summary:
            batches = self._unfailing(batches)
        run = Run(first.starts, batches)
        for offer in offers:
            run = await offer.guard(run) if offer.guard else run
        return run

    async def _unfailing(self, batches: AsyncGenerator[Batch]) -> AsyncGenerator[Batch]:
        """An approval is spent, so a reply that failed would take the call's result with it."""
        try:
            async with aclosing(batches):
                async for batch in batches:
                    yield batch
        except RequestError as error:
            self._turn.exchange.error = error
            yield 0, [Finish("length", total_usage(self._finishes, 1), error=error)]

    async def _rounds(
        self, request: Request, first: Run, offers: Sequence[Offer]
    ) -> AsyncGenerator[Batch]:
        calls = [call for offer in offers for call in offer.due]
        notices = [] if self._is_only_summary else [n for offer in offers for n in offer.notices]
        if opening := [*notices, *calls]:
            yield 0, [*opening]
        run, added, round = None if calls else first, list[Message](), None
        while True:
            async with aclosing(self._results(calls)) as results:
                async for result in results:
                    added.append(result.outcome.message(result.call.id))
                    yield 0, [result]
            if round and (ending := self._ending(round, request)):
                break
            try:
                if not run:
                    request = self._next(request, added, round)
                    run = await self._run(request)
            except RequestError as error:
                if error.code != "context_length_exceeded":
                    raise
                ending = "context"  # The calls have been made, and the client must learn of them.
                break
            round = _Round(self._tools, self._calls_left)
            async with aclosing(run.batches):
                async for _, events in run.batches:
                    yield 0, list(round.passed_on(events))
            self._finishes.append(round.finish)
            if round.refused:
                self._turn.trace.depart("left_out", "tool_call", "it passed max_tool_calls")
            self._calls_left, run, added = round.calls_left, None, round.messages()
            calls = [call for call in round.hosted if not call.tool.needs_approval]
        usage = total_usage(self._finishes, 1)
        yield 0, [Finish(ending, usage, round.finish.stop_string if round else None)]

    def _ending(self, round: "_Round", request: Request) -> Ending | None:
        finish, room = round.finish, request.sampling.max_tokens
        if finish.reason != "tool_calls" or round.needs_client:
            return finish.reason
        if room is not None and finish.usage.completion_tokens >= room:
            return "length"
        return "paused" if len(self._finishes) >= self._settings.max_tool_rounds else None

    def _next(self, request: Request, added: list[Message], round: "_Round | None") -> Request:
        conversation, choice, sampling = request.conversation, request.tool_choice, request.sampling
        earlier = conversation.messages
        if not round:
            earlier, added = _with_results(earlier, added), []
        elif conversation.ending == "continue":  # The model went on from the client's own words.
            *earlier, begun = earlier
            added[0] = replace(added[0], content=begun.content + added[0].content)
        conversation = replace(
            conversation, messages=[*earlier, *added], ending="new turn", departures=()
        )
        if choice.mode == "required":  # It has been met, and would never let the model answer.
            choice = ToolChoice("auto", None if choice.is_forced else choice.names, choice.several)
        if round and round.refused:  # The tools stay in the prompt, which so stays cached.
            names = choice.names or list(Walk(conversation).callable)
            names = [name for name in names if name not in self._tools]
            choice = replace(choice, names=names) if names else replace(choice, mode="none")
        if round and sampling.max_tokens is not None:
            left = sampling.max_tokens - round.finish.usage.completion_tokens
            sampling = replace(sampling, max_tokens=left, min_tokens=0)
        return replace(request, conversation=conversation, tool_choice=choice, sampling=sampling)

    async def _results(self, calls: Sequence[HostedCall]) -> AsyncGenerator[HostedResult]:
        running = [asyncio.create_task(self._result(call)) for call in calls]
        try:
            for task in running:
                yield await task
        finally:
            for task in running:
                task.cancel()

    async def _result(self, call: HostedCall) -> HostedResult:
        start, seconds = time.perf_counter(), self._settings.tool_timeout
        try:
            async with asyncio.timeout(seconds):
                read = PastCall.read(call.tool.name, call.arguments)
                outcome = await call.tool.run(read.arguments)
        except TimeoutError:
            outcome = Outcome([f"Error: no result came within {seconds:g} seconds."], "timeout")
        return HostedResult(call, outcome, time.perf_counter() - start)


def _with_results(messages: Sequence[Message], results: Sequence[Message]) -> list[Message]:
    """Each takes the place of the last message that answers its call."""
    new = {result.call_id: result for result in results}
    return [new.pop(message.call_id, message) for message in reversed(messages)][::-1]


@dataclass(slots=True)
class _Round:
    """One generation. Calls to the server's tools are held back until they are whole."""

    tools: dict[str, ServerTool]
    calls_left: int | None
    hosted: list[HostedCall] = field(default_factory=list)
    refused: list[HostedCall] = field(default_factory=list)
    """They passed the request's limit. The model is told so, and the client sees nothing."""
    needs_client: bool = False
    finish: Finish = field(init=False)
    _events: list[Text | Reasoning] = field(default_factory=list)
    _calls: list[PastCall] = field(default_factory=list)
    _open: HostedCall | None = None
    _unsent: HostedCall | None = None
    """It waits for the next event, which tells whether it was the last."""

    def passed_on(self, events: Sequence[Event]) -> Iterator[Event]:
        for event in events:
            if isinstance(event, Text | Reasoning):
                self._events.append(event)
            if self._unsent and type(event) is not Tokens:
                self._unsent.is_last = type(event) is Finish
                yield self._unsent
                self._unsent = None
            if type(event) is CallStart and (tool := self.tools.get(event.name)):
                self._open = HostedCall(tool, "", "")
            elif type(event) is Arguments and self._open:
                self._open.arguments += event.text
            elif type(event) is CallEnd and self._open:
                call, self._open = self._open, None
                if event.status == "whole":
                    self._take(call, event.model_id)
            elif type(event) is Finish:
                self.finish = event
                yield event  # It closes the round's last block. A later one takes its place.
            else:
                self.needs_client |= type(event) is CallEnd and event.status == "whole"
                yield event

    def messages(self) -> list[Message]:
        """The model's turn, and the results of the calls that were refused."""
        reply = fold(self._events)
        said = Message("assistant", reply.content or "", reply.reasoning or "", self._calls)
        return [said, *(_NO_MORE.message(call.id) for call in self.refused)]

    def _take(self, call: HostedCall, model_id: str | None) -> None:
        call.id = new_call_id(model_id)
        self._calls.append(PastCall.read(call.tool.name, call.arguments, call.id))
        if self.calls_left is not None and self.calls_left < 1:
            self.refused.append(call)
            return
        if self.calls_left is not None:
            self.calls_left -= 1
        self.hosted.append(call)
        self.needs_client |= call.tool.needs_approval
        self._unsent = call
