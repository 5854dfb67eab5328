"""Grammars on a server whose `--reasoning-parser` holds them back until reasoning has ended.

On `/v1/completions` the parser looks for its closing marker: in the prompt's last turn, and then in
the output, where some also take a call's opener for one. So a grammar for what follows does hold.

If the model does not reason, an empty block of reasoning at the prompt's end makes the grammar hold
from the first token. That is the last resort: a model that has never seen one then shuns its tools.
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
Way = Literal["at_once", "after_reasoning", "at_a_call", "after_empty_reasoning", "never"]

_BUILDING = KeyedThreads(1, "grammar")
_MOST_BLANKS = 4
_AFTER_THE_CLOSER = {"type": "grammar", "grammar": r'root ::= "\n"? "\n"?'}


@dataclass(frozen=True)
class ReasoningGate:
    vocabulary: Vocabulary
    opener: int
    closer: int
    waits_unasked: bool
    """Whether it also waits for the closer after a prompt that has not opened reasoning."""
    call_opener: int | None = None
    """If that ends the wait too."""

    def way(self, task: Task) -> Way:
        """When the task's grammar can take hold."""
        last = self._last_landmark(task)
        if last == self.closer or not (self.waits_unasked or last == self.opener):
            return "at_once"
        if task.reasoning != "none" and task.grammar_after_reasoning:
            return "after_reasoning"
        if task.reasoning == "open":
            return "never"
        return "at_a_call" if self._can_wait(task) else "after_empty_reasoning"

    async def generate(self, run: Run, task: Task, max_length: int) -> AsyncGenerator[Step]:
        task = self._resumed(task, max_length) if task.written else task
        way, has_output = "at_once" if task.written else self.way(task), False
        if way in ("after_reasoning", "at_a_call"):
            grammar = task.grammar
            if way == "after_reasoning":
                grammar = await _BUILDING.run(current_key.get(), lambda: self._later_grammar(task))
            async with aclosing(self._held_later(run, replace(task, grammar=grammar))) as steps:
                async for step in steps:
                    has_output = True
                    yield step
        if has_output:
            return
        if way != "at_once":
            task = self._past_reasoning(task, max_length) if way != "never" else _freed(task)
        async with aclosing(run(task)) as steps:
            async for step in steps:
                step.is_free |= not task.grammar
                yield step

    def _resumed(self, task: Task, max_length: int) -> Task:
        """Within reasoning, the grammar is still to begin. Beyond it, it must hold at once."""
        written, begun = task.written_ids, replace(task, prompt=task.prompt[: -task.written])
        if self.closer in written:
            return task
        has_opened = self.opener in written or self._last_landmark(begun) == self.opener
        if has_opened and self.call_opener not in written:
            return replace(task, written=0, reasoning="open")
        if self.way(begun) == "at_once":
            return task
        begun = self._past_reasoning(begun, max_length - task.written)
        return replace(begun, prompt=begun.prompt + packed(written))

    def _can_wait(self, task: Task) -> bool:
        return task.admits_prose and (task.is_checked or self.call_opener is not None)

    def _later_grammar(self, task: Task) -> str | None:
        assert task.grammar and task.grammar_after_reasoning
        after = task.grammar_after_reasoning()
        if task.admits_prose or not after:  # Free text is the same in and out of reasoning.
            return after
        format = {"type": "sequence", "elements": [_AFTER_THE_CLOSER, json.loads(after)["format"]]}
        if task.reasoning == "possible" and self.closer in task.prompt:
            # Some parsers take an earlier turn's closer for this one's, and hold all the output.
            format = {"type": "or", "elements": [format, json.loads(task.grammar)["format"]]}
        return json.dumps({"type": "structural_tag", "format": format})

    async def _held_later(self, run: Run, task: Task) -> AsyncGenerator[Step]:
        """Gives nothing if the model does not reason after all, and the grammar cannot wait."""
        held: list[Step] = []
        is_settled, is_free = task.reasoning == "open" or self._can_wait(task), True
        ends = self.closer, self.call_opener
        async with aclosing(run(task)) as steps:
            async for step in steps:
                held.append(step)
                if not is_settled:
                    ids = [i for one in held for i in one.ids]
                    first = next((i for i in ids if self.vocabulary.token_bytes[i].strip()), None)
                    if first is None and len(ids) <= _MOST_BLANKS and not step.finish:
                        continue
                    if not (is_settled := first in (self.opener, *filter(None, ends))):
                        return
                for one in held:
                    count = is_free and next((n for n, i in enumerate(one.ids, 1) if i in ends), 0)
                    if count:
                        is_free, logprobs = False, one.logprobs or ()
                        yield Step(one.ids[:count], logprobs=logprobs[:count] or None, is_free=True)
                        one.ids, one.logprobs = one.ids[count:], logprobs[count:] or None
                    one.is_free = is_free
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
