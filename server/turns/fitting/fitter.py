"""Fit each round of a turn, and report what that took."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from toolwire.models.chat import Run
from toolwire.models.output.events import Batch, Event
from toolwire.models.request.conversation import Message
from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import Request
from toolwire.models.request.trace import Finish, Trace, Usage
from toolwire.server.hosted.fitting import (
    FAILED,
    Cleared,
    ClearThinking,
    Compacted,
    Compaction,
    Fitting,
)
from toolwire.server.turns.fitting.clearing import clear
from toolwire.server.turns.fitting.compaction import Summariser, is_due
from toolwire.server.turns.fitting.history import leading_instructions
from toolwire.server.turns.fitting.scale import OVERFLOW, Scale
from toolwire.server.turns.fitting.truncation import truncate
from toolwire.server.turns.turn import Turn


class _Plan(NamedTuple):
    request: Request
    notices: list[Event]
    summariser: Summariser | None = None


class Fitter:
    """It lives for a turn, whose history grows with each round."""

    def __init__(self, turn: Turn, fitting: Fitting) -> None:
        self._turn, self._fitting = turn, fitting
        self._summarised: Sequence[Message] = ()
        self._replaced = 0
        """How many of the history's messages those stand for."""
        self._has_begun = False

    async def run(self, request: Request) -> Run:
        wanted = self._fitting.compaction
        plan = await self._turn.off_loop(partial(self._plan, request, wanted))
        if not (wanted and plan.summariser):
            return await self._generate(plan)
        try:
            first = await plan.summariser.next_run()
        except RequestError as error:
            if wanted.is_asked or error.code not in (OVERFLOW, FAILED):
                raise
            self._turn.trace.depart("ignored", "compaction", "there is no room for a summary")
            return await self._generate(await self._turn.off_loop(partial(self._plan, request)))
        own = request.sampling.max_tokens
        starts = [s._replace(sampling=replace(s.sampling, max_tokens=own)) for s in first.starts]
        return Run(starts, self._compacted(request, wanted, plan, first))

    def _plan(self, request: Request, wanted: Compaction | None = None) -> _Plan:
        turn, messages = self._turn, request.conversation.messages
        scale = Scale(turn.model, request, turn.trace)
        messages = [*self._summarised, *messages[self._replaced :]]
        messages, notices = edited(messages, self._fitting, scale, turn.trace)
        is_begun = request.conversation.ending == "continue" and not (wanted and wanted.is_asked)
        if wanted and len(messages) - is_begun <= len(leading_instructions(messages)):
            if wanted.is_asked:
                raise RequestError("there is no conversation to compact", "messages")
        elif wanted and is_due(messages, wanted, scale):
            request = scale.request(messages)
            return _Plan(request, notices, Summariser(turn, request, wanted, scale))
        if self._fitting.truncates:
            messages, cut = truncate(messages, scale)
            if cut:
                reason = (
                    f"the first {cut.rounds} rounds, of about {cut.tokens} tokens, were dropped"
                )
                turn.trace.depart("left_out", "truncation", reason)
                notices.append(cut)
        return _Plan(scale.request(messages), notices)

    async def _generate(self, plan: _Plan) -> Run:
        run = await self._turn.run(plan.request)
        return Run(run.starts, self._after(plan.notices, run.batches))

    async def _after(
        self, notices: list[Event], batches: AsyncGenerator[Batch]
    ) -> AsyncGenerator[Batch]:
        """The notices wait for the first output, so that an early error has its status."""
        self._has_begun = True
        async with aclosing(batches):
            async for choice, events in batches:
                yield choice, [*notices, *events] if notices else events
                notices = []

    async def _compacted(
        self, request: Request, wanted: Compaction, plan: _Plan, first: Run
    ) -> AsyncGenerator[Batch]:
        summariser, trace = plan.summariser, self._turn.trace
        assert summariser
        try:
            summary = await summariser.summary(first)
        except RequestError as error:
            if wanted.is_asked and error.code != FAILED:
                raise
            trace.depart("ignored", "compaction", error.message)
            done = Compacted(None, summariser.usages, wanted.is_asked, error.message)
        else:
            reason = f"a summary took the place of {summariser.length} messages"
            trace.depart("changed", "compaction", reason)
            left = len(plan.request.conversation.messages) - summariser.length
            self._replaced = len(request.conversation.messages) - left
            self._summarised = summary.messages()
            done = Compacted(summary, summariser.usages, wanted.is_asked or wanted.pauses)
        notices = [*plan.notices, done]
        if done.is_final:
            yield 0, [*notices, Finish("stop", Usage())]
            return
        try:
            after = await self._turn.off_loop(partial(self._plan, request))
            run = await self._generate(after._replace(notices=[*notices, *after.notices]))
        except RequestError as error:
            if error.code != OVERFLOW or not self._has_begun:
                error.message += done.fault and f"; {done.fault}"
                raise
            yield 0, [*notices, Finish("context", Usage())]  # The client must learn of past calls.
            return
        async with aclosing(run.batches):
            async for batch in run.batches:
                yield batch


def edited(
    messages: Sequence[Message], fitting: Fitting, scale: Scale, trace: Trace
) -> tuple[Sequence[Message], list[Event]]:
    notices: list[Event] = []
    for edit in fitting.edits:
        messages, cleared = clear(messages, edit, scale)
        if cleared:
            notices.append(cleared)
            _report(cleared, trace)
    return messages, notices


def _report(cleared: Cleared, trace: Trace) -> None:
    amount = f"which had {cleared.tokens} tokens, was cleared"
    if isinstance(cleared.edit, ClearThinking):
        trace.depart("left_out", "clear_thinking", f"that of {cleared.count} turns, {amount}")
        return
    trace.depart("left_out", "clear_tool_uses", f"the content of {cleared.count} uses, {amount}")
    if cleared.dropped:
        reason = f"the oldest {cleared.dropped} went whole, since the context had no room for them"
        trace.depart("left_out", "cleared_calls", reason)
