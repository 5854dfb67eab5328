"""Between blocking and async code. The agent is async, and its blocking methods go through here."""

import asyncio
import contextvars
import functools
import inspect
import os
import sys
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from concurrent.futures import Future, wait
from typing import Any, TypeVar

T = TypeVar("T")
LOOP_THREAD = "toolwire-agent"
CLEAN_UP_SECONDS = 5


@functools.cache
def _background_loop(pid: int) -> asyncio.AbstractEventLoop:
    """One loop per process, so that async tools can keep their connections between runs."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=LOOP_THREAD, daemon=True).start()
    return loop


def wait_for(work: Callable[[], Awaitable[T]]) -> T:
    """Block until async work is done. Ctrl-C cancels it and lets it clean up."""
    if threading.current_thread().name == LOOP_THREAD:
        raise RuntimeError("async code must await the async form of this method")
    loop, begun = _background_loop(os.getpid()), list[Any]()

    async def watched() -> T:
        begun.append(asyncio.current_task())
        return await work()

    async def stop() -> None:
        for task in begun:
            task.cancel()
            await asyncio.wait([task])

    try:  # Ctrl-C may come when the work has begun, and before its future is returned.
        return asyncio.run_coroutine_threadsafe(watched(), loop).result()
    finally:
        if not (begun and begun[0].done()):
            wait([asyncio.run_coroutine_threadsafe(stop(), loop)], CLEAN_UP_SECONDS)


def iterate(items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
    try:
        while (item := wait_for(lambda: anext(items, None))) is not None:
            yield item
    finally:
        if not sys.is_finalizing():  # By then the loop's thread has stopped.
            wait_for(items.aclose)


async def invoke(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Await an async function, or run a blocking one on a thread of its own.

    Unlike `asyncio.to_thread`, a thread that outlives its time-out does not keep the process alive.
    """
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    outcome: Future[tuple[Any, BaseException | None]] = Future()
    outcome.set_running_or_notify_cancel()

    def work() -> None:
        try:
            outcome.set_result((function(*args, **kwargs), None))
        except BaseException as error:  # Carried as a value: a future cannot hold StopIteration.
            outcome.set_result((None, error))

    threading.Thread(target=contextvars.copy_context().run, args=[work], daemon=True).start()
    value, error = await asyncio.wrap_future(outcome)
    if error is not None:
        raise error
    return await value if inspect.isawaitable(value) else value
