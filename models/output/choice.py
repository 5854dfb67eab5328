"""One choice: read the engine's steps as events, and write again what fails its check."""

import itertools
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import replace
from functools import partial
from typing import Literal

from toolwire.models.engines.base import Step, Task
from toolwire.models.keyed_threads import KeyedThreads, current_key
from toolwire.models.output.cuts import after_reasoning, tokens_before
from toolwire.models.output.decoding import Decoder
from toolwire.models.output.events import Batch, Event, tokens_of
from toolwire.models.output.failover import Failover
from toolwire.models.output.job import Job
from toolwire.models.output.judge import Judge
from toolwire.models.request.errors import EngineError, RequestError
from toolwire.models.request.sampling import for_choice, for_rewrite
from toolwire.models.request.trace import Finish, Rewrite, Usage, Written
from toolwire.models.vocabulary import Vocabulary
from toolwire.parsers import Arguments, CallEnd, CallStart, Reasoning, Text

MAX_REWRITES = 3
_TOKENS_AT_ONCE = 32
_threads = KeyedThreads(per_key=1, name="rewrite")


class Choice:
    def __init__(self, job: Job, index: int, vocabulary: Vocabulary) -> None:
        self._job, self._index, self._token_bytes = job, index, vocabulary.token_bytes
        sampling = job.task.sampling
        self._wants_tokens = sampling.wants_tokens
        # Where only the end is sent and nothing cuts it short, many tokens are read at once.
        can_wait = not (job.is_streamed or sampling.stop) and job.several_calls
        self._patience = _TOKENS_AT_ONCE if can_wait else 0
        self._usage = Usage(len(job.task.prompt))
        self._written = Written([])
        self._unsent: list[Event] = []
        self._has_begun = self._has_text = False
        self._owes_prompt = not index
        self._is_final = False
        """Whether the client has seen what a rewrite would replace."""
        job.trace.generated.append(self._written.ids)
        if job.trace.details:
            job.trace.details.choices.append(self._written)

    async def run(self, number: int) -> AsyncGenerator[Batch]:
        job, budget, failure = self._job, self._job.budget, None
        async with Failover(job) as engine:
            sampling, run = for_choice(job.task.sampling, self._index), engine.generate
            task = replace(job.task, sampling=sampling, replica=engine.place.replica)
            steps = budget.generate(run, task, self._token_bytes) if budget else run(task)
            while True:
                decoder, judge = self._begin(task)
                try:
                    async with aclosing(steps):
                        async for step in steps:
                            await self._read(step)
                            if step.finish or decoder.stop_string:
                                break
                            if judge.has_surplus or judge.failure:
                                break
                            if (events := self._ready(step)) is not None:
                                yield number, events
                except EngineError:
                    if not failure:
                        raise
                    raise failure.error from None  # That is why there is no reply.
                self._usage.completion_tokens += decoder.tokens
                if judge.has_surplus or decoder.stop_string or step.finish == "stop":
                    await judge.finish()
                if not (failure := judge.failure):
                    break
                if not (failure.may_retry and (again := await self._rewrite())):
                    raise failure.error
                task, steps = again, run(again)
            engine.place.has_called = judge.has_called
        yield number, [*self._unsent, self._finish(step)]

    def _begin(self, task: Task) -> tuple[Decoder, Judge]:
        job, self._tokens_accounted = self._job, 0
        self._parser = job.new_parser(task.reasoning == "open")
        shown = job.token_bytes or self._token_bytes
        self._decoder = Decoder(shown, self._parser, task.sampling, job.content_stops, job.trims)
        self._judge = Judge(job.constraints, job.several_calls, job.trace, self._written.attempts)
        self._lacks_space, self._waits = self._has_text, not job.is_streamed
        return self._decoder, self._judge

    async def _read(self, step: Step) -> None:
        decoder, judge, before = self._decoder, self._judge, self._decoder.tokens
        parsed = decoder.feed(step.ids[:-1] if step.finish == "stop" else step.ids)
        if step.finish == "stop" and not decoder.stop_string:
            decoder.tokens += 1  # The stop token counts, but is no text.
        self._written.ids += step.ids
        self._spend(step, decoder.tokens - before)
        if step.finish or decoder.stop_string:
            parsed += decoder.finish(cut=step.finish == "length")
        judge.note_free(step.is_free or not self._job.task.grammar)
        events: list[Event] = []
        if self._wants_tokens:
            sampling, count = self._job.task.sampling, decoder.tokens - before
            events.append(tokens_of(step, count, self._token_bytes, sampling))
        for event in parsed:
            if type(event) is Arguments:
                judge.call.arguments.append(event.text)
            elif type(event) is Reasoning:
                self._usage.reasoning_tokens += decoder.tokens - self._tokens_accounted
            elif type(event) is Text:
                self._see_text(event)
            elif type(event) is CallStart:
                judge.begin(event)
                self._waits |= event.name in self._job.server_tools and not self._is_final
            elif type(event) is CallEnd:
                await judge.end(event)
            if judge.has_surplus or judge.failure:
                break
            self._tokens_accounted = decoder.tokens
            if not judge.is_hiding or type(event) in (Text, Reasoning):
                events.append(event)
        self._unsent += events
        if self._job.trace.details:
            self._note(step, events)

    def _spend(self, step: Step, tokens: int) -> None:
        """A job's choices share their prompt, so it counts with the first."""
        spent, usage = self._job.trace.spent, self._usage
        spent.completion_tokens += tokens
        if step.drafts:
            self._job.trace.drafted_tokens += step.drafts[0]
            self._job.trace.accepted_drafts += step.drafts[1]
        if self._owes_prompt:
            self._owes_prompt = False
            spent.prompt_tokens += usage.prompt_tokens
        if step.cached_tokens > usage.cached_tokens and not self._written.rewrites:
            spent.cached_tokens += 0 if self._index else step.cached_tokens - usage.cached_tokens
            usage.cached_tokens = step.cached_tokens  # A remote server tells it last.

    def _see_text(self, event: Text) -> None:
        if self._judge.judges_text:
            self._judge.texts.append(event.text)
        elif self._lacks_space:  # It goes on from the text before a call that was written again.
            event.text, self._lacks_space = f"\n{event.text}", False
        else:
            self._has_text = True

    def _ready(self, step: Step) -> list[Event] | None:
        """What may be sent now. What may be written again waits for the end.

        That is a whole reply, and a stream from a call on that its client would not yet see.
        """
        events = self._unsent
        if not events:
            return None
        last = events[-1]
        if self._waits:
            if type(last) in (Arguments, Text):  # Reasoning's tokens are counted.
                step.patience = self._patience
            is_first, self._has_begun = not self._has_begun, True
            return [] if is_first else None
        self._unsent = []
        self._is_final |= self._wants_tokens or self._judge.has_value
        # Without its last bracket, no client takes an answer that fails its check for whole.
        if self._judge.judges_text and type(last) is Text and last.text.endswith(("}", "]")):
            events[-1:] = [Text(last.text[:-1])] * bool(last.text[:-1])
            self._unsent = [Text(last.text[-1])]
        return events or None

    async def _rewrite(self) -> Task | None:
        """A task that writes the calls or the answer again, if the client has seen none of them."""
        job, judge, written, unsent = self._job, self._judge, self._written, self._unsent
        assert judge.failure
        if self._is_final or len(written.rewrites) == MAX_REWRITES or not job.corrected:
            return None
        value = (CallStart, Text) if judge.judges_text else (CallStart,)
        text, shown = "".join(judge.texts), job.token_bytes or self._token_bytes
        cut = tokens_before(
            written.ids, shown, text or judge.first_call, () if text else job.call_openers
        )
        if cut is None:
            return None
        kept = [*itertools.takewhile(lambda event: type(event) not in value, unsent)]
        if self._wants_tokens:  # Tokens and text must stay in step, so all is written again.
            cut, kept, self._has_text = 0, [], False
        fault = judge.failure.error.message
        try:
            corrected = await _threads.run(current_key.get(), partial(job.corrected, fault))
        except RequestError:  # The note does not fit in the context.
            return None
        sampling = for_rewrite(
            for_choice(corrected.sampling, self._index), len(written.rewrites) + 1
        )
        again = replace(corrected, sampling=sampling)
        grammar = again.grammar
        if cut and again.grammar_after_reasoning:
            grammar = await _threads.run(current_key.get(), again.grammar_after_reasoning)
        again = after_reasoning(again, written.ids[:cut], grammar, self._usage.completion_tokens)
        if (again.sampling.max_tokens or 0) < 1:
            return None
        written.rewrites.append(Rewrite(written.ids[cut:], len(written.attempts), fault))
        del written.ids[cut:], written.events[len(written.events) - len(unsent) + len(kept) :]
        self._unsent = kept
        job.trace.depart("changed", "output", f"it was written again, because {fault}")
        return again

    def _note(self, step: Step, events: list[Event]) -> None:
        self._job.trace.passed("wait")
        self._written.events += events
        self._written.cached_tokens = self._usage.cached_tokens
        if step.finish or self._decoder.stop_string:
            self._written.faults = getattr(self._parser, "faults", ())  # A user's parser has none.

    def _finish(self, step: Step) -> Finish:
        stop_string, judge = self._decoder.stop_string, self._judge
        ending = None if stop_string or judge.has_surplus else step.finish
        if ending == "stop" and self._job.remember and not self._written.rewrites:
            self._job.remember(self._written.ids[:-1])
        reason: Literal["stop", "tool_calls"] = "tool_calls" if judge.has_called else "stop"
        finish = Finish("length" if ending == "length" else reason, self._usage, stop_string)
        self._job.trace.finishes.append(finish)
        self._written.finish = finish
        return finish
