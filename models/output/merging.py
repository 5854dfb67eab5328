"""Read several streams as one."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing

from toolwire.models.output.events import Batch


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
