import asyncio
import threading
from contextlib import aclosing

import pytest

from tests.kit.in_process import serving
from tests.kit.redis import running_redis
from tests.kit.scripted import ScriptedEngine
from tests.kit.searxng import running_searxng


class Gated(ScriptedEngine):
    """While the gate is closed, it waits after its fifth token."""

    gate = threading.Event()

    async def generate(self, task):
        async with aclosing(super().generate(task)) as steps:
            count = 0
            async for step in steps:
                yield step
                count += 1
                while count == 5 and not self.gate.is_set():
                    await asyncio.sleep(0.01)


@pytest.fixture(autouse=True)
def gate():
    Gated.gate.set()
    yield Gated.gate
    Gated.gate.set()


@pytest.fixture(scope="package")
def own_redis():
    with running_redis() as server:
        yield server


@pytest.fixture(scope="package")
def start(stand_in, own_redis):
    """Starts a server on the Redis that all of these share."""

    def start(*flags):
        flags = "--store", own_redis.url, *flags
        return serving(stand_in("hermes"), *flags, max_length=4096, scripted=Gated)

    return start


@pytest.fixture(scope="package")
def two(start):
    with running_searxng() as web:
        flags = "--web-search-url", web.url, "--record-requests", 50, "--max-messages", 100
        with start(*flags) as one, start(*flags) as other:
            yield one, other
