"""The front end's side of the engine for machines without a GPU."""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from toolwire.models.engines.base import EngineFacts, Step, Task
from toolwire.models.engines.launcher.link import LaunchedEngine, received, while_loading
from toolwire.models.request.errors import EngineUnavailableError, TaskLostError

logger = logging.getLogger(__name__)

_LOOK_SECONDS = 0.5


class TransformersEngine(LaunchedEngine):
    name = "transformers"

    def load(self) -> EngineFacts:
        loaded: tuple[EngineFacts, str] = while_loading(self._link, "load")
        facts, news = loaded
        logger.info(news)
        self.watch(1, lambda: None)  # Each task looks for itself.
        return facts

    async def generate(self, task: Task) -> AsyncGenerator[Step]:
        self.check_running()
        task = replace(task, grammar_after_reasoning=None)  # It cannot be sent.
        sending = partial(self._link.open, "generate", task)
        try:
            connection = await self._threads.run(task.key, sending)
        except OSError:
            raise EngineUnavailableError("it has stopped") from None
        try:
            with connection:
                while True:
                    await self._readable(connection.fileno())
                    step: Step = received(connection)
                    yield step
                    if step.finish:
                        return
        except (EOFError, OSError):
            raise TaskLostError("it has stopped") from None

    async def _readable(self, descriptor: int) -> None:
        loop, readable = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(descriptor, readable.set)
        try:
            while not readable.is_set():
                if trouble := self.trouble():
                    raise TaskLostError(*trouble.args)
                with suppress(TimeoutError):
                    await asyncio.wait_for(readable.wait(), _LOOK_SECONDS)
        finally:
            loop.remove_reader(descriptor)
