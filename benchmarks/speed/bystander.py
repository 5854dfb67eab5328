"""What each hostile client costs another key, which has a stream open and makes short requests."""

import asyncio
import itertools
import statistics
import sys
import tempfile
import time
from argparse import Namespace
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import aiohttp
import numpy

from benchmarks import unseen
from benchmarks.hostile import target
from benchmarks.hostile.clients import CHAT, RESPONSES, Caller, HangingHost, Hostile, huge_png
from benchmarks.speed import material
from benchmarks.speed.fairness import FLAGS, KEY, OTHER_KEY
from benchmarks.speed.figures import markdown
from benchmarks.speed.grammar_load import READ
from benchmarks.speed.servers import STEP_MS
from tests.kit import pictures
from tests.kit.client import Client

SECONDS, ALONE_SECONDS = 6, 1.5
HEADER = [
    "While another key sends",
    "At once",
    "Answered",
    "The bystander's request",
    "Its wait alone, ms",
    "Median, ms",
    "Longest, ms",
    "Its stream's speed",
    "Longest gap, ms",
    "Longest step (its CPU), ms",
]


class Bystander(Caller):
    async def call(self) -> None:
        await self.called(material.tools(), *READ, per_step=8)

    async def image(self) -> None:
        await self.greeted(unseen.image(pictures.plain()))

    async def response(self) -> None:
        await self.stored("")

    async def watch(self, ask: Callable[["Bystander"], Awaitable[None]], seconds: float) -> "Seen":
        """A response that was stored before must still be there afterwards."""
        kept, waits, times = await self.stored(""), [], []
        cue = self._server.cue(" word" * int(4000 * seconds / STEP_MS))
        body = {"messages": [{"role": "user", "content": cue}], "tools": material.tools()}
        url, body["stream"] = self._server.url + CHAT, True
        async with self._session.post(url, json=body, headers=self._headers) as stream:
            stream.raise_for_status()

            async def read() -> None:
                async for line in stream.content:
                    times.extend([time.monotonic()] * line.count(b"word"))
                raise RuntimeError("the bystander's stream has ended early")

            reading, start = asyncio.create_task(read()), time.monotonic()
            while (asked := time.monotonic()) < start + seconds:
                await ask(self)
                waits.append(time.monotonic() - asked)
                await asyncio.sleep(0.05)
            if not reading.cancel():
                reading.result()
        seen = Seen(waits, [start, *times, time.monotonic()])
        await self.send(f"{RESPONSES}/{kept}")
        return seen


class Seen(NamedTuple):
    waits: list[float]
    times: list[float]
    """The start, each token of the stream, and the end."""

    @property
    def speed(self) -> float:
        return (len(self.times) - 2) / (self.times[-1] - self.times[0])


class Case(NamedTuple):
    label: str
    act: Callable[[Hostile], Awaitable[None]]
    at_once: int
    ask: Callable[[Bystander], Awaitable[None]] = Bystander.call
    setup: str = "local"


_TOOLS = "500 new tools"
CASES = {
    "nothing": Case("Nothing", Hostile.greeted, 0),
    "nested-repeats": Case("Patterns of 30 nested repeats", Hostile.nested_repeats, 4),
    "long-repeats": Case("`^[a-z]{99000}$`, `{99001}` and so on", Hostile.long_repeats, 4),
    "foreign-id": Case("A token id beyond the vocabulary", Hostile.foreign_id, 1),
    "recursive-union": Case("Calls under a recursive `anyOf`, `n: 16`", Hostile.recursive_union, 1),
    "small-tools": Case("Calls to new tools of four keys", Hostile.small_tool, 16),
    "wide-tools": Case("Calls to new tools of 300 keys", Hostile.wide_tool, 4),
    "many-tools": Case(_TOOLS, Hostile.many_tools, 4),
    "huge-histories": Case("New histories of 4,000 messages", Hostile.huge_history, 16),
    "long-conversation": Case(
        "A long stored conversation", Hostile.long_conversation, 1, Bystander.response
    ),
    "hanging-images": Case("32 image URLs on a host that hangs", Hostile.hanging_images, 16),
    # The work that these two have begun goes on for some seconds after their client has left.
    "slow-pattern": Case("Calls under a slow pattern, `n: 16`", Hostile.slow_pattern, 1),
    "huge-images": Case("PNGs of 8,900 pixels square", Hostile.huge_image, 8, Bystander.image),
    "full-store": Case(
        "Responses that fill the store of two front ends",
        Hostile.large_response,
        4,
        Bystander.response,
        "front ends",
    ),
    "remote-tools": Case(f"{_TOOLS}, with `--engine-url`", Hostile.many_tools, 4, setup="remote"),
}


def measure(args: Namespace) -> str:
    cases, rows = [CASES[name] for name in args.client or CASES], []
    with tempfile.TemporaryDirectory() as folder, ProcessPoolExecutor(1) as hostile:
        hostile.submit(huge_png).result()
        model = target.write_model(Path(folder))
        for setup, group in itertools.groupby(cases, partial(_setup, args)):
            with _serving(model, setup) as server:
                for case in group:
                    rows.append(asyncio.run(_row(server, case, hostile)))
                    print(*rows[-1], sep=" | ", file=sys.stderr)
    return markdown(HEADER, rows)


def _setup(args: Namespace, case: Case) -> str:
    return "remote" if args.server == ["remote"] else case.setup


@contextmanager
def _serving(model: Path, setup: str) -> Iterator[Client]:
    env = {"REPLAY_STEP_MS": str(STEP_MS), "REPLAY_STEP_LOG": "1"}
    flags = *FLAGS, "--api-server-count", "2" if setup == "front ends" else "1"
    with target.serving(model, flags, (), env, setup == "remote") as (server, engine):
        yield Client(server.port, engine.scripts)
        if "Traceback" in (log := server.log()):
            raise RuntimeError(f"the server has logged {log[log.index('Traceback') :]:.3000}")


async def _row(client: Client, case: Case, hostile: ProcessPoolExecutor) -> list[str]:
    async with aiohttp.ClientSession() as session:
        bystander = Bystander(client, session, KEY)
        await case.ask(bystander)
        alone = await bystander.watch(case.ask, ALONE_SECONDS)
        attack = asyncio.wrap_future(hostile.submit(_attack, client, case))
        seen = await bystander.watch(case.ask, SECONDS)
        answered = await attack
    gap = max(later - earlier for earlier, later in itertools.pairwise(seen.times[1:]))
    waits = statistics.median(alone.waits), statistics.median(seen.waits), max(seen.waits)
    steps = numpy.loadtxt(client.scripts / "steps")
    _, step, cpu = 1000 * steps[(seen.times[1] < steps[:, 0]) & (steps[:, 0] < seen.times[-1])].max(
        0
    )
    return [
        case.label,
        str(case.at_once),
        str(answered),
        case.ask.__name__.capitalize(),
        *(f"{1000 * wait:,.0f}" for wait in waits),
        f"{seen.speed / alone.speed:.0%}",
        f"{1000 * gap:,.0f}",
        f"{step:,.0f} ({cpu:,.0f})",
    ]


def _attack(server: Client, case: Case) -> int:
    """In a process of its own, so that writing large bodies does not delay the bystander."""
    answered = 0

    async def repeat(hostile: Hostile) -> None:
        nonlocal answered
        while True:
            await case.act(hostile)
            answered += 1

    async def run() -> None:
        async with aiohttp.ClientSession() as session, HangingHost().listening() as host:
            hostile = Hostile(server, session, OTHER_KEY, host)
            with suppress(TimeoutError):
                async with asyncio.timeout(SECONDS):
                    await asyncio.gather(*(repeat(hostile) for _ in range(case.at_once)))

    asyncio.run(run())
    return answered
