"""What one key's huge grammar costs another key, which has a stream open and makes short calls."""

import asyncio
import itertools
import json
import statistics
import time

import aiohttp

from benchmarks import unseen
from benchmarks.speed import material
from benchmarks.speed.figures import Figures, Over, Row
from benchmarks.speed.grammar_load import READ, scripted_call
from benchmarks.speed.servers import STEP_MS, Subject
from tests.kit.client import Json

KEY, OTHER_KEY = "dummy-key", "dummy-other-key"
FLAGS = ("--api-key", KEY, OTHER_KEY)
TOOLS, LABELS = 500, 50_000
PATIENCE_SECONDS = 30

ROWS = {"alone": Row("A call with known tools, alone", "{:,.0f} ms")} | {
    f"{kind}_{name}": Row(label.format(what), "{:,.0f} ms")
    for kind, what in (("tools", f"{TOOLS} new tools"), ("labels", f"{LABELS:,} labels"))
    for name, label in (
        ("call", "The slowest such call while another key brings {}"),
        ("gap", "The longest gap in a stream while it brings {}"),
        ("own", "That key's own wait for {}"),
    )
}


def measure(subject: Subject) -> Figures:
    """The server may be left compiling for minutes, so stop it afterwards."""
    return asyncio.run(_measure(subject))


async def _measure(subject: Subject) -> Figures:
    tools, labels = unseen.tools(TOOLS), unseen.labels(LABELS)
    huge = {
        "tools": scripted_call(subject, tools, unseen.call_to(tools[-1]), per_step=8),
        "labels": _scripted_text(subject, labels[-1])
        | {
            "structured_outputs": {"choice": labels},
            "chat_template_kwargs": {"enable_thinking": False},
        },
    }
    timeout = aiohttp.ClientTimeout(total=None)
    async with aiohttp.ClientSession(subject.server.url, timeout=timeout) as session:
        bystander = Bystander(subject, session)
        figures = {"alone": statistics.median([await bystander.call() for _ in range(7)])}
        for kind, body in huge.items():
            # Only the last is given up: a compile that went on would count against the next.
            patience = PATIENCE_SECONDS if kind == "labels" else 10 * PATIENCE_SECONDS
            found = await bystander.beside(json.dumps(body).encode(), patience)
            figures |= {f"{kind}_{name}": value for name, value in found.items()}
    return figures


class Bystander:
    def __init__(self, subject: Subject, session: aiohttp.ClientSession) -> None:
        self._subject, self._session = subject, session
        self._known = json.dumps(scripted_call(subject, material.tools(), READ, 8)).encode()

    async def call(self) -> float:
        return await self._timed(self._known, KEY)

    async def beside(self, huge: bytes, patience: int) -> Figures:
        """Stream and call until the other key has its answer, or `patience` seconds are over."""
        words = _scripted_text(self._subject, "word " * (2000 * patience // STEP_MS))
        body = json.dumps(words | {"tools": material.tools(), "stream": True}).encode()
        async with await self._post(body, KEY) as stream:
            for _ in range(20):
                await stream.content.readline()
            chunks, calls = [time.perf_counter()], [time.perf_counter()]
            other = asyncio.create_task(self._timed(huge, OTHER_KEY))

            async def read() -> None:
                async for line in stream.content:
                    if line.startswith(b"data"):
                        chunks.append(time.perf_counter())
                        if other.done():
                            return
                raise RuntimeError("the stream ended early")

            async def keep_calling() -> None:
                while not other.done():
                    await self.call()
                    calls.append(time.perf_counter())

            tasks = [other, asyncio.create_task(read()), asyncio.create_task(keep_calling())]
            done, pending = await asyncio.wait(tasks, timeout=patience)
            for task in pending:
                task.cancel()
            for task in done:
                task.result()
        now = time.perf_counter()
        return {
            "own": other.result() if other in done else Over(1000 * patience),
            "gap": longest_wait(chunks, None if tasks[1] in done else now),
            "call": longest_wait(calls, None if tasks[2] in done else now),
        }

    async def _timed(self, body: bytes, key: str) -> float:
        start = time.perf_counter()
        async with await self._post(body, key) as response:
            reply = await response.json()
        if reply["choices"][0]["finish_reason"] not in ("stop", "tool_calls"):
            raise RuntimeError(f"a reply did not finish: {reply!r:.500}")
        return 1000 * (time.perf_counter() - start)

    async def _post(self, body: bytes, key: str) -> aiohttp.ClientResponse:
        headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json"}
        response = await self._session.post("/v1/chat/completions", data=body, headers=headers)
        if response.status != 200:
            raise RuntimeError(f"status {response.status}: {await response.text():.500}")
        return response


def longest_wait(times: list[float], broken_off: float | None) -> float:
    """Milliseconds between two events, or from the last until the watch was broken off."""
    waits = [1000 * (later - earlier) for earlier, later in itertools.pairwise(times)]
    return max(waits + ([Over(1000 * (broken_off - times[-1]))] if broken_off else []))


def _scripted_text(subject: Subject, text: str) -> Json:
    messages = [{"role": "user", "content": subject.server.cue(text)}]
    return {"model": subject.server.model, "messages": messages}
