"""Grammars on a server whose `--reasoning-parser` holds them back until reasoning has ended.

On `/v1/completions` the parser looks for its closing marker: in the prompt's last turn, and then in
the output. So a grammar for what follows reasoning does hold. For a model that does not reason, an
empty block of reasoning at the prompt's end makes it hold from the first token.
"""

import json
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from toolwire.models.engines.base import Step, Task
from toolwire.models.ids import Ids, packed
from toolwire.models.keyed_threads import KeyedThreads, current_key
from toolwire.models.vocabulary import Vocabulary

Run = Callable[[Task], AsyncGenerator[Step]]
Way = Literal["at_once", "after_reasoning", "after_empty_reasoning", "never"]

_BUILDING = KeyedThreads(1, "grammar")
_MOST_BLANKS = 4


@dataclass(frozen=True)
class ReasoningGate:
    vocabulary: Vocabulary
    opener: int
    closer: int
    waits_unasked: bool
    """Whether it also waits for the closer after a prompt that has not opened reasoning."""

    def way(self, task: Task) -> Way:
        """When the task's grammar can take hold."""
        last = self._last_landmark(task)
        if last == self.closer or not (self.waits_unasked or last == self.opener):
            return "at_once"
        if task.reasoning != "none" and task.grammar_after_reasoning:
            return "after_reasoning"
        return "never" if task.reasoning == "open" else "after_empty_reasoning"

    async def generate(self, run: Run, task: Task, max_length: int) -> AsyncGenerator[Step]:
        way = self.way(task)
        if way == "after_reasoning":
            grammar = await _BUILDING.run(current_key.get(), lambda: self.grammar_for(task))
            async with aclosing(self._reasoning(run, replace(task, grammar=grammar))) as steps:
                async for step in steps:
                    way = "at_once"
                    yield step
            if way == "at_once":
                return
        if way != "at_once":
            task = self._past_reasoning(task, max_length) if way != "never" else _freed(task)
        async with aclosing(run(task)) as steps:
            async for step in steps:
                step.is_free |= not task.grammar
                yield step

    def grammar_for(self, task: Task) -> str | None:
        """What is sent for a task that may reason. This blocks."""
        assert task.grammar_after_reasoning
        after = task.grammar_after_reasoning()
        if task.reasoning == "open" or after == task.grammar or self.closer not in task.prompt:
            return after
        # Some parsers take an earlier turn's closer for this one's, and hold the output at once.
        formats = [json.loads(tag)["format"] for tag in (after, task.grammar) if tag]
        return json.dumps({"type": "structural_tag", "format": {"type": "or", "elements": formats}})

    async def _reasoning(self, run: Run, task: Task) -> AsyncGenerator[Step]:
        """Gives nothing if the model does not reason after all."""
        held: list[Step] = []
        has_begun, has_ended = task.reasoning == "open", False
        async with aclosing(run(task)) as steps:
            async for step in steps:
                held.append(step)
                if not has_begun:
                    ids = [i for one in held for i in one.ids]
                    first = next((i for i in ids if self.vocabulary.token_bytes[i].strip()), None)
                    if first is None and len(ids) <= _MOST_BLANKS and not step.finish:
                        continue
                    if not (has_begun := first == self.opener):
                        return
                for one in held:
                    if not has_ended and self.closer in one.ids:
                        has_ended, count = True, one.ids.index(self.closer) + 1
                        logprobs = one.logprobs or ()
                        yield Step(one.ids[:count], logprobs=logprobs[:count] or None, is_free=True)
                        one.ids, one.logprobs = one.ids[count:], logprobs[count:] or None
                    one.is_free |= not has_ended
                    if one.ids or one.finish:
                        yield one
                held.clear()

    def _past_reasoning(self, task: Task, max_length: int) -> Task:
        is_open = self._last_landmark(task) == self.opener
        prompt, sampling = task.prompt + self._empty_reasoning[is_open:], task.sampling
        if (most := min(sampling.max_tokens or max_length, max_length - len(prompt))) < 1:
            return _freed(task)
        sampling = replace(sampling, max_tokens=most, min_tokens=min(sampling.min_tokens, most))
        return replace(task, prompt=prompt, sampling=sampling)

    def _last_landmark(self, task: Task) -> int | None:
        return next((i for i in reversed(task.prompt) if i in self._landmarks), None)

    @cached_property
    def _empty_reasoning(self) -> Ids:
        """As templates write it when thinking is turned off."""
        gap = self.vocabulary.tokenizer.encode("\n\n", add_special_tokens=False)
        return packed([self.opener, *gap, self.closer, *gap])

    @cached_property
    def _landmarks(self) -> set[int]:
        """Any special token may be one at which the parser sees a new turn."""
        return {self.opener, self.closer, *self.vocabulary.ids_of(self.vocabulary.special)}


def _freed(task: Task) -> Task:
    return replace(task, grammar=None)
