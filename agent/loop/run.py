"""The run loop: the model proposes, the agent applies policy, and the result becomes context."""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncGenerator, Callable, Generator, Iterable
from contextlib import aclosing
from dataclasses import dataclass, field

from toolwire.agent.loop.backend import Backend, Connection
from toolwire.agent.loop.options import Options
from toolwire.agent.loop.placings import placings
from toolwire.agent.loop.request import Offer, build_request, text_format
from toolwire.agent.loop.turn import Delta, Turn
from toolwire.agent.tools.bridge import iterate
from toolwire.agent.tools.calls import Json, ToolCall, ToolError, ToolResult, as_text, log
from toolwire.agent.tools.images import content_with
from toolwire.agent.tools.registry import Registry
from toolwire.parsers import Parser

RunEvent = Delta | ToolCall | ToolResult
TOKEN_COUNTS = ("prompt_tokens", "completion_tokens", "total_tokens")


@dataclass(frozen=True)
class RunResult:
    text: str
    tool_calls: list[ToolCall]
    tool_results: list[ToolResult]
    pending: list[ToolCall]
    reasoning: str
    replies: list[Json]
    iterations: int
    is_complete: bool
    usage: dict[str, int]
    error: ToolError | None
    conversation_id: str
    _run: "Run" = field(repr=False, compare=False)


class Run:
    """One prompt's way to an answer. It advances only while `for` or `async for` reads it."""

    def __init__(
        self,
        backend: Backend,
        tools: Registry,
        options: Options,
        messages: list[Json],
        conversation_id: str,
        keep: Callable[[list[Json]], None],
    ) -> None:
        self._backend, self._tools, self._options = backend, tools, options
        self._history, self._new = messages[:-1], messages[-1:]
        self._conversation_id, self._keep = conversation_id, keep
        self._offered = tools
        self._turns: list[Turn] = []
        self._calls: list[ToolCall] = []
        self._results: list[ToolResult] = []
        self._pending: deque[ToolCall] = deque()
        self._approved: dict[str, ToolCall] | None = None
        self._executed = 0
        self._error: ToolError | None = None
        self._ended = self._cancelled = False
        self._step: asyncio.Future[RunEvent | None] | None = None

    async def _steps(self) -> AsyncGenerator[RunEvent, None]:
        async with self._backend.connect() as connection:
            while True:
                while self._pending:
                    yield self._record(await self._execute(self._pending[0]))
                if len(self._turns) == self._options.max_steps:
                    raise ToolError("max_steps", f"No answer within {len(self._turns)} step(s).")
                async with aclosing(self._ask(connection)) as events:
                    async for event in events:
                        yield event
                if not self._pending or not self._options.auto_execute:
                    return

    async def _ask(self, connection: Connection) -> AsyncGenerator[RunEvent, None]:
        offer, language = self._offer(), text_format(self._options.format, connection.model)
        forms = placings(self._history + self._new)
        requests = [build_request(form, offer, self._options, language) for form in forms]
        turn = Turn(Parser(language, offer.definitions) if language else None)
        async with aclosing(connection.chunks(*requests)) as chunks:
            async for chunk in chunks:
                for delta in turn.feed(chunk):
                    yield delta
        if turn.finish_reason is None:
            raise ToolError("backend_error", "The server's reply ended before it was finished.")
        for delta in turn.finish():
            yield delta
        log.debug("reply %s", as_text(turn.reply()))
        calls = turn.calls({call.id for call in self._calls})
        self._offered = self._tools if offer.definitions else Registry()
        self._turns.append(turn)
        self._new.append(turn.message(calls))
        self._calls += calls
        self._pending, self._approved = deque(calls), None
        for call in calls:
            yield call
        if turn.finish_reason in ("length", "content_filter"):
            raise ToolError(turn.finish_reason, "The server cut the model's reply short.")
        is_met = any(offer.forced in (None, call.name) for call in calls)
        if (offer.forced or offer.required) and not is_met:  # Not every server enforces a choice.
            raise ToolError("no_call", f"The model did not call {offer.forced or 'a tool'}.")

    def _offer(self) -> Offer:
        options, first = self._options, not self._turns
        withdrawn = not (first or options.keep_tools) or self._executed == options.max_calls
        if options.tool_choice == "none" or withdrawn:
            return Offer([])
        if not first:  # A choice that held in every round would never allow an answer.
            return Offer(self._tools.definitions())
        required = options.tool_choice == "required"
        return Offer(self._tools.definitions(), required, options.force_tool)

    async def _execute(self, call: ToolCall) -> ToolResult:
        options = self._options
        if self._approved is not None:
            if call.id not in self._approved:
                return _refused(call, "denied", "The user did not approve this call.")
            call = self._approved[call.id]
        if self._executed == options.max_calls:
            return _refused(call, "max_calls", "No more calls are allowed. Answer without them.")
        self._executed += 1
        return await self._offered.aexecute(
            call,
            validate=options.validate,
            require_object=options.require_object,
            approved=self._approved is not None,
        )

    def _record(self, result: ToolResult) -> ToolResult:
        result = result.cut(self._options.max_result_chars)
        call = self._pending.popleft()
        self._results.append(result)
        content = content_with(result.content, result.images)
        self._new.append({"role": "tool", "tool_call_id": call.id, "content": content})
        return result

    def _end(self, error: ToolError | None) -> None:
        self._ended, self._error = True, error
        while self._pending:  # Servers refuse a history in which a call has no result.
            self._record(_refused(self._pending[0], "cancelled", "The run ended first."))
        if self._options.append and self._turns:
            self._keep(self._new)

    def __iter__(self) -> Generator[RunEvent, None, None]:
        return iterate(self.__aiter__())

    async def __aiter__(self) -> AsyncGenerator[RunEvent, None]:
        paused = self._pending and self._approved is None and not self._cancelled
        if self._ended or paused:
            return
        error: ToolError | None = ToolError("cancelled", "The run was cancelled.")
        try:
            async with aclosing(self._steps()) as steps:
                while (event := await self._next(steps)) is not None:
                    yield event
            error = None
        except ToolError as failure:
            error = failure
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
        finally:
            if error or not self._pending:
                self._end(error)

    def _next(self, steps: AsyncGenerator[RunEvent, None]) -> asyncio.Future[RunEvent | None]:
        """Each step is a task of its own, so that `cancel` stops it and not the caller."""
        self._step = asyncio.ensure_future(anext(steps, None))
        if self._cancelled:
            self._step.cancel()
        return self._step

    def cancel(self) -> None:
        """Stop the request or tool in progress, from any thread or task."""
        self._cancelled = True
        if self._step and not self._step.done():
            self._step.get_loop().call_soon_threadsafe(self._step.cancel)

    def approve(self, calls: Iterable[ToolCall] | None = None) -> None:
        """Let these pending calls run, or all of them, when the run is next iterated."""
        approved = {call.id: call for call in (self._pending if calls is None else calls)}
        if not self._pending or not approved.keys() <= {call.id for call in self._pending}:
            raise ValueError("the run is not waiting for these calls")
        self._approved = approved

    @property
    def result(self) -> RunResult:
        replies = [turn.reply() for turn in self._turns]
        usage: Counter[str] = Counter(dict.fromkeys(TOKEN_COUNTS, 0))
        for reply in replies:
            usage.update({key: reply.get("usage", {}).get(key) or 0 for key in TOKEN_COUNTS})
        return RunResult(
            text=self._turns[-1].text if self._turns else "",
            tool_calls=list(self._calls),
            tool_results=list(self._results),
            pending=list(self._pending),
            reasoning="\n\n".join(turn.reasoning for turn in self._turns if turn.reasoning),
            replies=replies,
            iterations=len(self._turns),
            is_complete=self._ended and self._error is None,
            usage=dict(usage),
            error=self._error,
            conversation_id=self._conversation_id,
            _run=self,
        )


def _refused(call: ToolCall, code: str, message: str) -> ToolResult:
    return ToolResult(call.id, call.name, error=ToolError(code, message))
