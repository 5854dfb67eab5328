"""The agent: a server, a registry and a conversation, from which runs start."""

import os
import uuid
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from toolwire.agent.loop.backend import LOCAL_URL, Backend
from toolwire.agent.loop.memory import Memory
from toolwire.agent.loop.options import Options
from toolwire.agent.loop.run import Run, RunResult
from toolwire.agent.tools.bridge import wait_for
from toolwire.agent.tools.calls import Json, ToolCall, ToolError, as_text
from toolwire.agent.tools.images import ToolImage, content_with
from toolwire.agent.tools.registry import Registry, Selection
from toolwire.agent.tools.tool import Tool


class Agent:
    """Options given here are the defaults of its runs."""

    def __init__(
        self,
        tools: Registry | Iterable[Tool | Callable[..., Any]] = (),
        *,
        base_url: str | None = None,
        model: str | None = None,
        api_key: str | None = None,
        timeout: float = 3600,
        history: list[Json] | None = None,
        memory: str | os.PathLike[str] | None = None,
        conversation_id: str | None = None,
        **options: Any,
    ) -> None:
        self.tools = tools if isinstance(tools, Registry) else Registry(tools)
        self.conversation_id = conversation_id or uuid.uuid4().hex[:12]
        self.history = [] if history is None else history
        self._options = Options(**options)
        self._memory = Memory(memory) if memory else None
        if self._memory:
            self.history += self._memory.load(self.conversation_id)
        self._backend = Backend(
            base_url or os.environ.get("TOOLWIRE_BASE_URL") or LOCAL_URL,
            # Never left to the SDK, which would send OPENAI_API_KEY to any URL.
            api_key or os.environ.get("TOOLWIRE_API_KEY") or "none",
            model,
            timeout,
        )

    def stream(
        self,
        prompt: str,
        *,
        tools: Selection | None = None,
        history: list[Json] | None = None,
        images: Iterable[Any] = (),
        **options: Any,
    ) -> Run:
        """A run that yields its events. `history` takes the place of the agent's own."""
        chosen, selected = replace(self._options, **options), self.tools.select(tools)
        if chosen.force_tool and chosen.force_tool not in selected:
            selected.add(selected.get(chosen.force_tool))  # An alias; any other name raises.
        if chosen.tool_choice == "required" and not selected.list():
            raise ValueError("tool_choice='required' needs a tool")
        listed = [images] if isinstance(images, str | bytes | os.PathLike | ToolImage) else images
        messages = [
            *(self.history if history is None else history),
            {"role": "user", "content": content_with(as_text(prompt), [*map(ToolImage, listed)])},
        ]
        keep = self._remember if history is None else history.extend
        return Run(self._backend, selected, chosen, messages, self.conversation_id, keep)

    def run(self, prompt: str, **options: Any) -> RunResult:
        return wait_for(lambda: self.arun(prompt, **options))

    async def arun(self, prompt: str, **options: Any) -> RunResult:
        return await _outcome(self.stream(prompt, **options))

    def resume(self, paused: RunResult, approved: Iterable[ToolCall] | None = None) -> RunResult:
        return wait_for(lambda: self.aresume(paused, approved))

    async def aresume(
        self, paused: RunResult, approved: Iterable[ToolCall] | None = None
    ) -> RunResult:
        """Run the approved calls (by default all that are pending), refuse the rest, and go on."""
        paused._run.approve(paused.pending if approved is None else approved)
        return await _outcome(paused._run)

    def context_length(self) -> int | None:
        """How many tokens the model's context holds, if the server says so."""

        async def ask() -> int | None:
            async with self._backend.connect() as connection:
                return await connection.context_length()

        try:
            return wait_for(ask)
        except ToolError:
            return None

    def _remember(self, messages: list[Json]) -> None:
        self.history += messages
        if self._memory:
            self._memory.append(self.conversation_id, messages)


async def _outcome(run: Run) -> RunResult:
    async for _ in run:
        pass
    return run.result
