"""Measure one server whose model is scripted. Costs are its front end's, and those of it all."""

import json
import statistics
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from benchmarks.speed import material
from benchmarks.speed.figures import Figures, Row
from benchmarks.speed.servers import Subject
from tests.kit.client import Json, Reply, as_message

ROWS = {
    "token_cpu": Row("CPU per streamed token, 32 streams", "{:.0f} µs"),
    "turn_first_output": Row("First output of a turn, 100k tokens of history", "{:.0f} ms"),
    "turn_cpu": Row("CPU for that turn", "{:.0f} ms"),
    "cold_first_output": Row("First output, history never seen", "{:.0f} ms"),
    "memory": Row("Front-end memory", "{:,.0f} MB"),
    "all_token_cpu": Row("All processes: CPU per streamed token", "{:.0f} µs"),
    "all_turn_cpu": Row("All processes: CPU for that turn", "{:.0f} ms"),
    "all_memory": Row("All processes: memory", "{:,.0f} MB"),
    "argument_growth": Row("CPU per token, 80 kB argument over 8 kB", "{:.2f}", has_ratio=False),
    "prefilled_again": Row("Generated tokens prefilled again", "{:.0f}%", has_ratio=False),
    "history_growth": Row("CPU per turn, 10 times the history", "{:.1f}×", has_ratio=False),
    "tools_growth": Row("CPU per turn, 10 times the tools", "{:.1f}×", has_ratio=False),
    "streams_growth": Row("CPU per token, 10 times the streams", "{:.1f}×", has_ratio=False),
}


class Cost(NamedTuple):
    front_end: float
    everything: float

    def since(self, before: "Cost", scale: float) -> "Cost":
        return Cost(*(scale * (now - then) for now, then in zip(self, before, strict=True)))


class Turns(NamedTuple):
    cold_ms: float
    first_output_ms: float
    cpu_ms: Cost


class Workloads:
    def __init__(self, subject: Subject) -> None:
        self._subject, self._server, self._family = subject, subject.server, subject.family

    def measure(self) -> Figures:
        self.streams(2, 300)  # Both warm the server up.
        self.turns(1, 200, count=1)
        long, short = self.turns(100), self.turns(10)
        token, few = self.streams(32, 3000), short.cpu_ms.front_end
        large, small = (self.streams(4, size, 8).front_end for size in (80_000, 8_000))
        return {
            "token_cpu": token.front_end,
            "turn_first_output": long.first_output_ms,
            "turn_cpu": long.cpu_ms.front_end,
            "cold_first_output": long.cold_ms,
            "argument_growth": large / small,
            "prefilled_again": self.prefilled_again(),
            "memory": self._subject.front_end.memory_info().rss / 2**20,
            "all_token_cpu": token.everything,
            "all_turn_cpu": long.cpu_ms.everything,
            "all_memory": sum(p.memory_full_info().pss for p in self._subject.processes()) / 2**20,
            "history_growth": long.cpu_ms.front_end / few,
            "tools_growth": self.turns(10, tools=200).cpu_ms.front_end / few,
            "streams_growth": self.streams(80, 1000).front_end / self.streams(8, 1000).front_end,
        }

    def streams(self, clients: int, characters: int, per_step: int = 1) -> Cost:
        """Microseconds of CPU per token, while each client is sent one file."""
        content, tools = material.source_file(characters), material.tools()
        cue = self._cue("write_file", {"path": "a.py", "content": content}, per_step=per_step)
        messages = [{"role": "user", "content": cue}]
        before = self._cpu_seconds()
        with ThreadPoolExecutor(clients) as pool:
            replies = list(pool.map(lambda _: self._ask(messages, tools), range(clients)))
        after = self._cpu_seconds()
        for reply in replies:
            if json.loads(reply.calls[0]["arguments"])["content"].strip() != content:
                raise RuntimeError("a file did not arrive as the model wrote it")
        return after.since(before, 1e6 / sum(r.usage["completion_tokens"] for r in replies))

    def turns(self, files: int, tools: int = 20, count: int = 20) -> Turns:
        """An agent that has read `files` files reads one more in each turn."""
        messages, offered, waits = material.history(files), material.tools(tools), []
        for number in range(count + 1):
            if number == 1:
                before = self._cpu_seconds()
            messages[-1]["content"] += self._cue("read_file", {"path": f"{files + number}.py"})
            reply = self._ask(messages, offered)
            waits.append(1000 * reply.first_output)
            messages.append(as_message(reply))
            messages.append(material.result(reply.calls[0]["id"], material.source_file()))
        spent = self._cpu_seconds().since(before, 1000 / count)
        return Turns(waits[0], statistics.median(waits[1:]), spent)

    def prefilled_again(self, count: int = 6) -> float:
        """Per cent of the generated tokens that the next turn's prompt does not find cached."""
        messages, usages = material.history(0), []
        for number in range(count + 1):
            arguments = {"path": f"{number}.py", "content": material.source_file()}
            messages[-1]["content"] += self._cue("write_file", arguments, tight=True, per_step=64)
            reply = self._ask(messages, material.tools())
            usages.append(reply.usage)
            messages += as_message(reply), material.result(reply.calls[0]["id"], "Written. ")
        return prefilled_again(usages)

    def _cue(self, name: str, arguments: Json, tight: bool = False, per_step: int = 1) -> str:
        output = material.model_output(self._family, name, arguments, tight)
        return self._server.cue(output, per_step=per_step)

    def _ask(self, messages: list[Json], tools: list[Json]) -> Reply:
        server = self._server
        reply = server.chat(model=server.model, messages=messages, tools=tools, stream=True)
        if not reply.calls:
            raise RuntimeError(f"the server gave no call: {reply!r:.500}")
        return reply

    def _cpu_seconds(self) -> Cost:
        return Cost(sum(self._subject.front_end.cpu_times()[:2]), self._subject.cpu_seconds())


def measure(subject: Subject) -> Figures:
    return Workloads(subject).measure()


def prefilled_again(usages: list[Json]) -> float:
    cached = [(u.get("prompt_tokens_details") or {}).get("cached_tokens") or 0 for u in usages[1:]]
    lost = [max(0, usage["total_tokens"] - hit) for usage, hit in zip(usages, cached, strict=False)]
    return 100 * sum(lost) / sum(usage["completion_tokens"] for usage in usages[:-1])
