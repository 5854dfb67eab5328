"""The agents, and a person who asks a short question now and then."""

import random
import statistics
import sysconfig
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from pathlib import Path

from benchmarks.fleet import plans
from benchmarks.speed import material
from benchmarks.speed.figures import Figures
from tests.kit.client import Json, Reply, as_message

Ask = Callable[[list[Json], int, bool, bool], Reply]
"""Takes the messages, the tokens to write, whether it has tools, and whether it is to call one."""

_CHARACTERS_PER_TOKEN = 4


@cache
def _source() -> str:
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-d]*.py"))
    return "".join(path.read_text(encoding="utf-8") for path in modules)


def text(tokens: int, seed: int) -> str:
    """Real code, which is the same for every server and different for every seed."""
    length = tokens * _CHARACTERS_PER_TOKEN
    start = random.Random(seed).randrange(len(_source()) - length)
    return f"# {seed}\n{_source()[start : start + length]}"


class Fleet:
    """`speed` is how many of the reported seconds pass in one of the clock's."""

    def __init__(self, ask: Ask, speed: float = 1) -> None:
        self._ask, self._speed = ask, speed
        self._name = f"Run {random.randrange(10**8, 10**9)}."  # No earlier run's cache is of use.
        self._system = {
            "role": "system",
            "content": f"{self._name}\n{text(plans.SYSTEM_TOKENS, 0)}",
        }
        empty = [self._system, {"role": "user", "content": ""}]
        self._shared = ask(empty, 9, True, False).usage["prompt_tokens"]
        self._least: list[int] = []
        self._waits: list[float] = []
        self.usages: list[Json] = []

    def run(self, jobs: Sequence[plans.Job]) -> Figures:
        questions: list[Future[float]] = []
        done, start = threading.Event(), time.perf_counter()

        def interrupt() -> None:
            while not done.wait(plans.QUESTION_SECONDS / self._speed):
                questions.append(people.submit(self._question, len(questions)))

        with ThreadPoolExecutor(256) as people, ThreadPoolExecutor(len(jobs)) as agents:
            people.submit(interrupt)
            try:
                times = list(agents.map(self._work, jobs))
            finally:
                done.set()
            makespan = (time.perf_counter() - start) * self._speed
        waits = sorted(question.result() for question in questions) or [0]
        return {
            "makespan": makespan,
            "least_tokens": sum(self._least),
            "median_job": statistics.median(times),
            "worst_wait": max(self._waits),
            "question_wait": waits[int(0.95 * (len(waits) - 1))],
        }

    def _work(self, job: plans.Job) -> float:
        """Seconds from the job's first request to its last reply."""
        messages, known, call_id = [self._system], self._shared, ""
        start = time.perf_counter() + job.turns[0].pause / self._speed
        for number, turn in enumerate(job.turns):
            time.sleep(turn.pause / self._speed)
            read = text(turn.read, job.seed + number)
            messages.append(
                material.result(call_id, read) if call_id else {"role": "user", "content": read}
            )
            reply = self._ask(messages, turn.written, True, job.leaves or turn is not job.turns[-1])
            messages.append({name: part for name, part in as_message(reply).items() if part != []})
            call_id = reply.calls[0]["id"] if reply.calls else ""
            self._waits.append(self._counted(reply, known))
            known = reply.usage["total_tokens"]
        return (time.perf_counter() - start) * self._speed

    def _question(self, number: int) -> float:
        asked = f"{self._name} {text(plans.QUESTION_TOKENS, number)}"
        return self._counted(self._ask([{"role": "user", "content": asked}], 20, False, False), 0)

    def _counted(self, reply: Reply, known: int) -> float:
        """Gives the wait for its first token."""
        self.usages.append(reply.usage)
        self._least.append(reply.usage["prompt_tokens"] - known)
        return reply.first_output * self._speed
