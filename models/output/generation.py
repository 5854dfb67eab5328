"""Run jobs on an engine, and give the events of all their choices as one stream."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from toolwire.models.output.choice import Choice
from toolwire.models.output.events import Batch
from toolwire.models.output.job import Job
from toolwire.models.vocabulary import Vocabulary


def generate(jobs: Sequence[Job], vocabulary: Vocabulary) -> AsyncGenerator[Batch]:
    """Choices are numbered through, job after job, and each ends with a `Finish`.

    Closing the stream aborts what is still running.
    """
    task, trace = jobs[0].task, jobs[0].trace
    if details := trace.details:
        trace.passed("prepare")
        details.sampling, details.has_grammar = task.sampling, bool(task.grammar)
        details.prompt = task.prompt
    own = [(job, index) for job in jobs for index in range(job.task.sampling.choices)]
    streams = [Choice(*pair, vocabulary).run(number) for number, pair in enumerate(own)]
    return streams[0] if len(streams) == 1 else _merge(streams)


async def _merge(streams: Sequence[AsyncGenerator[Batch]]) -> AsyncGenerator[Batch]:
    waiting: asyncio.Queue[Batch | Exception | None] = asyncio.Queue(len(streams))

    async def pump(stream: AsyncGenerator[Batch]) -> None:
        try:
            async with aclosing(stream):
                async for batch in stream:
                    await waiting.put(batch)
            await waiting.put(None)
        except Exception as error:
            await waiting.put(error)
        except (asyncio.CancelledError, GeneratorExit):
            raise
        except BaseException as panic:  # As Rust's libraries raise. Its reader would wait for ever.
            await waiting.put(RuntimeError(repr(panic)))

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
