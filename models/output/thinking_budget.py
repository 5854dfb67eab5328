"""Hold reasoning to a number of tokens, on any engine.

At the budget the task is aborted, and a new one goes on from its tokens and the marker that closes
reasoning.
"""

import codecs
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace
from functools import partial

from toolwire.models.encoding.raw_prompts import PlainText
from toolwire.models.engines.base import Step, Task
from toolwire.models.output.cuts import after_reasoning, report_penalties
from toolwire.models.prompt import reasoning
from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import PlainPrompt, Request
from toolwire.models.request.trace import Trace
from toolwire.parsers import Format, Parser
from toolwire.parsers.formats.patterns import opener, write_pattern
from toolwire.parsers.formats.spec import Enclosure
from toolwire.parsers.reading.parser import AFTER_REASONING

_MOST_CLOSINGS = 4
"""A model that keeps opening reasoning again is stopped."""
_LONGEST_CHARACTER, _LONGEST_CLOSING, _TAIL = 4, 1000, 100


@dataclass(frozen=True)
class ThinkingBudget:
    tokens: int
    new_parser: Callable[[], Parser]
    closing: Callable[[Enclosure], Sequence[int]]
    grammar: str | None
    """For what follows the reasoning."""

    @classmethod
    def of(
        cls, request: Request, task: Task, format: Format, plain_text: PlainText, trace: Trace
    ) -> "ThinkingBudget | None":
        tokens = request.sampling.thinking_budget
        if tokens is None or tokens >= (task.sampling.max_tokens or 0) or not format.reasoning:
            return None
        if request.answer and (request.plain or request.answer_kind == "structural_tag"):
            message = "a thinking budget cannot be combined with this grammar; use max_tokens"
            raise RequestError(message, "thinking_token_budget", "unsupported_parameter")
        report_penalties(task, trace, "if the thinking budget is spent")
        is_open = task.reasoning == "open"
        if request.plain:
            end = reasoning.opening(format, plain_text.decode(task.prompt[-64:].tolist(), "prompt"))
            is_open = reasoning.is_open(format, end)
        after = AFTER_REASONING if request.is_exact else ""

        def closing(block: Enclosure) -> Sequence[int]:
            text = PlainPrompt(f"\n{write_pattern(block.close)}{after}", add_special_tokens=False)
            return list(plain_text.encode(text, _LONGEST_CLOSING))

        tools = [tool.definition() for tool in request.conversation.tools]
        new_parser = partial(Parser, format, tools, is_open, calls=request.may_call)
        grammar = task.grammar_after_reasoning() if task.grammar_after_reasoning else None
        return cls(tokens, new_parser, closing, grammar)

    async def generate(
        self,
        run: Callable[[Task], AsyncGenerator[Step]],
        task: Task,
        token_bytes: Mapping[int, bytes],
    ) -> AsyncGenerator[Step]:
        meter, first = _ReasoningMeter(self.tokens, self.new_parser(), token_bytes), task
        most, wants_logprobs = task.sampling.max_tokens or 0, task.sampling.logprobs is not None
        cached: int | None = None
        for _ in range(_MOST_CLOSINGS):
            if not meter.is_spent:
                async with aclosing(run(task)) as steps:
                    async for step in steps:
                        cached = step.cached_tokens if cached is None else cached
                        kept = meter.take(step.ids[: len(step.ids) - (step.finish == "stop")])
                        if not meter.is_spent or len(meter.ids) == most:
                            yield replace(step, cached_tokens=cached)
                            if step.finish:
                                return
                            continue
                        break
                yield Step(
                    step.ids[:kept], None, cached or 0, step.logprobs and step.logprobs[:kept]
                )
            assert meter.block
            forced = self.closing(meter.block)[: most - len(meter.ids)]
            meter.close(forced)
            is_over = len(meter.ids) == most
            logprobs = [{token: 0.0} for token in forced] if wants_logprobs else None
            yield Step(forced, "length" if is_over else None, cached or 0, logprobs)
            if is_over:
                return
            task = after_reasoning(first, meter.ids, self.grammar, len(meter.ids))
        yield Step([], "length", cached or 0)


class _ReasoningMeter:
    """Reads token by token, so that the cut does not depend on how the engine groups them."""

    def __init__(self, budget: int, parser: Parser, token_bytes: Mapping[int, bytes]) -> None:
        self._left, self._parser, self._token_bytes = budget, parser, token_bytes
        self._utf8, self._tail = codecs.getincrementaldecoder("utf-8")("replace"), ""
        self._is_within_character = False
        self.ids: list[int] = []
        self.block = parser.open_reasoning
        self.is_spent = bool(self.block) and not budget

    def take(self, ids: Sequence[int]) -> int:
        """How many of them are within the budget."""
        for count, token in enumerate(ids):
            text = self._utf8.decode(self._token_bytes[token])
            if self.block and self._left < _LONGEST_CHARACTER and self._utf8.getstate()[0]:
                self.is_spent = not self._is_within_character
                if self.is_spent:  # The character that this token begins might not fit.
                    return count
            self._read(token, text)
            if self.block:
                self._left -= 1
                self.is_spent = self._left <= 0 and not self._has_just_closed(self.block)
                if self.is_spent:
                    return count + 1
        return len(ids)

    def close(self, forced: Sequence[int]) -> None:
        self._utf8.reset()
        self._left, self.is_spent = 0, False
        for token in forced:
            self._read(token, self._utf8.decode(self._token_bytes[token]))

    def _read(self, token: int, text: str) -> None:
        self.ids.append(token)
        self._parser.feed(text)
        self.block, self._tail = self._parser.open_reasoning, (self._tail + text)[-_TAIL:]
        self._is_within_character = bool(self._utf8.getstate()[0])

    def _has_just_closed(self, block: Enclosure) -> bool:
        """The parser may look past a marker before it takes it for one."""
        return self._tail.endswith(opener(block.close))
