"""Run a prepared request on an engine, and turn its tokens into events."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import AbstractContextManager, aclosing
from dataclasses import dataclass, field, replace
from typing import Literal

from toolwire.models.constraints.cache import Constraints
from toolwire.models.engines.base import Engine, Step, Task
from toolwire.models.output.decoding import Decoder
from toolwire.models.output.events import Batch, Event, Logprob, Tokens
from toolwire.models.output.thinking_budget import ThinkingBudget
from toolwire.models.request.errors import InvalidCallError
from toolwire.models.request.sampling import for_choice
from toolwire.models.request.trace import Attempt, Finish, Trace, Usage, Written
from toolwire.models.vocabulary import Vocabulary
from toolwire.parsers import Arguments, CallEnd, CallStart, OutputParser, Reasoning, Text
from toolwire.parsers import Event as ParserEvent

_TOKENS_AT_ONCE = 32


@dataclass(frozen=True)
class Job:
    """A request that has passed every check, ready for the engine."""

    task: Task
    trace: Trace
    place: Callable[[], AbstractContextManager[int | None]]
    """Gives the replica that is to run it."""
    new_parser: Callable[[], OutputParser]
    constraints: Constraints = field(default_factory=Constraints)
    several_calls: bool = True
    remember: Callable[[Sequence[int]], None] | None = None
    """Takes a turn that ended on its stop token."""
    content_stops: Sequence[str] = ()
    trims: bool = False
    token_bytes: Mapping[int, bytes] | None = None
    """The text of each token, if not the vocabulary's own."""
    budget: ThinkingBudget | None = None
    is_streamed: bool = True


def generate(jobs: Sequence[Job], engine: Engine, vocabulary: Vocabulary) -> AsyncGenerator[Batch]:
    """Choices are numbered through, job after job, and each ends with a `Finish`.

    Closing the stream aborts what is still running.
    """
    task, trace = jobs[0].task, jobs[0].trace
    if details := trace.details:
        trace.passed("prepare")
        details.sampling, details.has_grammar = task.sampling, bool(task.grammar)
        details.prompt = task.prompt
    own = [(job, index) for job in jobs for index in range(job.task.sampling.choices)]
    streams = [
        _ChoiceReader(*pair, vocabulary).run(engine, number) for number, pair in enumerate(own)
    ]
    return streams[0] if len(streams) == 1 else merge(streams)


async def merge(streams: Sequence[AsyncGenerator[Batch]]) -> AsyncGenerator[Batch]:
    waiting: asyncio.Queue[Batch | Exception | None] = asyncio.Queue(len(streams))

    async def pump(stream: AsyncGenerator[Batch]) -> None:
        try:
            async with aclosing(stream):
                async for batch in stream:
                    await waiting.put(batch)
            await waiting.put(None)
        except Exception as error:
            await waiting.put(error)

    pumps = []
    try:
        for stream in streams:
            pumps.append(asyncio.create_task(pump(stream)))
            await asyncio.sleep(0)  # Each hands the whole prompt to the engine, on this loop.
        for _ in pumps:
            while item := await waiting.get():
                if isinstance(item, Exception):
                    raise item
                yield item
    finally:
        for task in pumps:
            task.cancel()
        await asyncio.wait(pumps)


class _ChoiceReader:
    def __init__(self, job: Job, index: int, vocabulary: Vocabulary) -> None:
        self._job, self._index, self._token_bytes = job, index, vocabulary.token_bytes
        sampling, shown = job.task.sampling, job.token_bytes or self._token_bytes
        self._parser = job.new_parser()
        self._decoder = Decoder(shown, self._parser, sampling, job.content_stops, job.trims)
        self._wants_tokens = sampling.wants_tokens
        # Where only the end is sent and nothing cuts it short, many tokens are read at once.
        can_wait = not (job.is_streamed or sampling.stop) and job.several_calls
        self._patience = _TOKENS_AT_ONCE if can_wait else 0
        self._usage = Usage(len(job.task.prompt))
        self._generated: list[int] = []
        self._tokens_accounted = 0
        self._arguments: list[str] = []
        self._call = Attempt("", self._arguments)
        self._delivered_call = self._surplus_call = False
        self._failure: InvalidCallError | None = None
        self._written: Written | None = None
        job.trace.generated.append(self._generated)
        if job.trace.details:
            self._written = Written(self._generated)
            job.trace.details.choices.append(self._written)

    async def run(self, engine: Engine, number: int) -> AsyncGenerator[Batch]:
        task, budget, decoder = self._job.task, self._job.budget, self._decoder
        with self._job.place() as replica:
            task = replace(task, sampling=for_choice(task.sampling, self._index), replica=replica)
            steps = (
                budget.generate(engine, task, self._token_bytes)
                if budget
                else engine.generate(task)
            )
            async with aclosing(steps):
                async for step in steps:
                    events = await self._read(step)
                    if step.finish or decoder.stop_string or self._surplus_call or self._failure:
                        break
                    if events:
                        if type(events[-1]) in (Arguments, Text):  # Reasoning's tokens are counted.
                            step.patience = self._patience
                        yield number, events
        if self._failure:
            if events:
                yield number, events
            raise self._failure
        yield number, [*events, self._finish(step)]

    async def _read(self, step: Step) -> list[Event]:
        decoder, before = self._decoder, self._decoder.tokens
        parsed = decoder.feed(step.ids[:-1] if step.finish == "stop" else step.ids)
        if step.finish == "stop" and not decoder.stop_string:
            decoder.tokens += 1  # The stop token counts, but is no text.
        self._generated += step.ids
        if step.finish or decoder.stop_string:
            parsed += decoder.finish(cut=step.finish == "length")
        events: list[Event] = []
        if self._wants_tokens:
            events.append(self._tokens(step, decoder.tokens - before))
        for event in parsed:
            if type(event) is Arguments:
                self._arguments.append(event.text)
            elif type(event) is Reasoning:
                self._usage.reasoning_tokens += decoder.tokens - self._tokens_accounted
            elif type(event) is not Text and not await self._admits(event):
                if self._failure and events and type(events[-1]) is Arguments:
                    events.pop()  # Without its last brace, no client takes the call for whole.
                break
            self._tokens_accounted = decoder.tokens
            events.append(event)
        if self._written:
            self._note(self._written, step, events)
        return events

    def _note(self, written: Written, step: Step, events: list[Event]) -> None:
        self._job.trace.passed("wait")
        written.events += events
        written.cached_tokens = step.cached_tokens
        if step.finish or self._decoder.stop_string:
            written.faults = getattr(self._parser, "faults", ())  # A user's own parser has none.

    async def _admits(self, event: ParserEvent) -> bool:
        if isinstance(event, CallStart):
            self._surplus_call = self._delivered_call and not self._job.several_calls
            self._arguments = []
            self._call = Attempt(event.name, self._arguments)
            if self._surplus_call:
                self._call.verdict = "dropped"
            if self._written:
                self._written.attempts.append(self._call)
        elif isinstance(event, CallEnd) and event.status == "whole":
            self._call.raw = event.raw
            await self._check_call(self._call)
            self._delivered_call = True
        elif isinstance(event, CallEnd):
            self._call.raw = event.raw
            self._call.verdict = "cut" if event.status == "cut" else "invalid"
            self._job.trace.calls.append(self._call.verdict)
        return not (self._surplus_call or self._failure)

    async def _check_call(self, call: Attempt) -> None:
        name, constraints, is_checked = call.name, self._job.constraints, True
        fault: str | None = "no such tool is declared"
        if schema := constraints.schemas.get(name):
            is_checked, fault = await asyncio.to_thread(schema.check, "".join(call.arguments))
        call.verdict = "invalid" if fault else "valid" if is_checked else "unchecked"
        call.fault = fault
        self._job.trace.calls.append("invalid" if fault else "valid")
        if fault and name in constraints.strict:
            message = f"the model's call to the strict tool {name!r} breaks its schema: {fault}"
            self._failure = InvalidCallError(message, "tools", "invalid_tool_call")

    def _tokens(self, step: Step, count: int) -> Tokens:
        ids, token_bytes = step.ids[:count], self._token_bytes
        if step.logprobs is None:
            return Tokens(ids, None)
        alternatives = self._job.task.sampling.logprobs
        logprobs, by_id = [], self._job.task.sampling.logprobs_by_id
        for token_id, known in zip(ids, step.logprobs, strict=False):
            likeliest = sorted(known, key=known.__getitem__, reverse=True)[:alternatives]
            own, *top = (
                Logprob(token_bytes[i], known[i], i if by_id else None)
                for i in [token_id, *likeliest]
            )
            logprobs.append((own, top))
        return Tokens(ids, logprobs)

    def _finish(self, step: Step) -> Finish:
        decoder, usage = self._decoder, self._usage
        usage.cached_tokens, usage.completion_tokens = step.cached_tokens, decoder.tokens
        ending = None if decoder.stop_string or self._surplus_call else step.finish
        if ending == "stop" and self._job.remember:
            self._job.remember(self._generated[:-1])
        reason: Literal["stop", "tool_calls"] = "tool_calls" if self._delivered_call else "stop"
        finish = Finish("length" if ending == "length" else reason, usage, decoder.stop_string)
        self._job.trace.finishes.append(finish)
        if self._written:
            self._written.finish = finish
        return finish
