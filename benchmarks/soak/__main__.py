"""python -m benchmarks.soak: exits with 1 if a reply is wrong, or if anything leaks."""

import argparse
import asyncio
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import aiohttp
import psutil

from benchmarks.arguments import positive
from benchmarks.memory import own_memory
from benchmarks.soak.clients import CLIENT_TIMEOUT, Clients, connector
from benchmarks.soak.grammars import LEAVERS, GrammarClients
from tests.kit import standins
from tests.kit.server import Server, running
from toolwire.models.constraints import cache
from toolwire.models.engines.grammars import client_grammars, matchers

KEY = "dummy-soak-key"
MAX_GROWTH_MB = 25
"""From the second quarter of the run to the last. In the first, the caches fill."""
COMPILER_MB = 420
"""The process in which xgrammar compiles, and what it gathers before its compiler is renewed."""
WORKING_MB = 100
"""What a process may hold beside its caches of grammars, for the requests that are open."""
SMALL_CACHES = "--encoding-cache-mb 1 --turn-cache-mb 1 --num-gpu-blocks-override 40000"
IN_THE_ENGINE = ("vllm:num_requests_running", "vllm:num_requests_waiting")


class Sample(NamedTuple):
    open_requests: float
    server_mb: float
    engine_mb: float


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--duration", type=positive, default=600, metavar="SECONDS")
    parser.add_argument("--streams", type=positive, default=256)
    parser.add_argument("--step-ms", type=positive, default=25, help="the model's time per token")
    parser.add_argument("--front-ends", type=positive, default=2)
    parser.add_argument("--replicas", type=positive, default=2)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--one-grammar", action="store_true", help="bring no new ones, so that small leaks show"
    )
    options = parser.parse_args()
    if options.duration < 10:
        parser.error("--duration must be at least 10")
    flags = f"--api-key {KEY} --client-timeout {CLIENT_TIMEOUT} --max-body-mb 1 {SMALL_CACHES}"
    flags += f" --api-server-count {options.front_ends} --data-parallel-size {options.replicas}"
    flags += " --distributed-executor-backend uni"
    env = {"REPLAY_STEP_MS": str(options.step_ms), "VLLM_HOST_IP": "127.0.0.1"}
    with tempfile.TemporaryDirectory() as model:
        standins.write(standins.STAND_INS["hermes"], Path(model))
        with running(model, *flags.split(), env=env) as server:
            idle = _sample(server)
            clients, samples = asyncio.run(_soak(server, options))
            checks = _judge(server, clients, samples, options.streams)
    checks += _judge_memory(idle, samples, options)
    for passed, finding in checks:
        print("ok    " if passed else "FAILED", finding)
    return 0 if all(passed for passed, _ in checks) else 1


async def _soak(server: Server, options: argparse.Namespace) -> tuple[Clients, list[Sample]]:
    async with aiohttp.ClientSession(
        server.url,
        headers={"Authorization": f"Bearer {KEY}"},
        connector=connector(),
        timeout=aiohttp.ClientTimeout(total=None, sock_read=120),
    ) as session:
        clients, samples = Clients(server, session, options.seed), []
        # One in ten streams is a slow reader, which the server is done with early.
        crowd = [clients.repeat(clients.stream) for _ in range(round(1.1 * options.streams))]
        crowd += [clients.repeat(clients.whole_reply) for _ in range(8)]
        crowd += [clients.repeat(clients.bad_request, 0.2), clients.repeat(clients.fall_behind, 10)]
        if not options.one_grammar:
            new = GrammarClients(server, session, options.seed)
            crowd += [clients.repeat(new.new_tools) for _ in range(4)]
            huge = new.many_tools, new.huge_choice, new.slow_grammar, new.leave
            crowd += [clients.repeat(act, 3) for act in huge]
        acting = asyncio.gather(*crowd, clients.repeat(clients.stop_reading))
        start = time.monotonic()
        while (elapsed := time.monotonic() - start) < options.duration and not acting.done():
            await asyncio.sleep(1)
            samples.append(sample := await asyncio.to_thread(_sample, server))
            if len(samples) % 30 == 0:
                print(f"{elapsed:.0f} s: {clients.done.total():,} requests, {sample}", flush=True)
        clients.is_stopping = True
        await acting
    return clients, samples


def _sample(server: Server) -> Sample:
    process = psutil.Process(server.process.pid)
    front_ends = [process, *(each for each in process.children() if "serve" in each.cmdline())]
    others = set(process.children(recursive=True)).difference(front_ends)
    sizes = (sum(map(own_memory, part)) >> 20 for part in (front_ends, others))
    return Sample(server.metric("toolwire_open_requests"), *sizes)


def _judge(
    server: Server, clients: Clients, samples: list[Sample], streams: int
) -> list[tuple[bool, str]]:
    done, faults = clients.done, clients.faults
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in done.most_common())
    checks = [(not faults, f"{faults.total()} wrong or lost replies; right: {kinds}")]
    checks += [(False, f"{count} times {fault}") for fault, count in faults.most_common(10)]

    held = [sample.open_requests for sample in samples[len(samples) // 10 :]]
    median = statistics.median(held)
    checks.append((median >= streams, f"open requests: median {median:.0f}, least {min(held):.0f}"))

    left = _left_over(server)
    checks.append((not any(left.values()), f"left at the end: {left}"))
    counted, sent = server.metric("toolwire_requests_total"), done.total() + faults.total()
    # One that leaves may do so before the server has seen it.
    is_counted = sent - done[LEAVERS] <= counted <= sent
    checks.append((is_counted, f"the server counted {counted:,.0f} of {sent:,} requests"))
    errors = server.metric("toolwire_requests_total", outcome="server_error")
    tracebacks = server.log().count("Traceback")
    checks.append((not errors + tracebacks, f"{errors:.0f} server errors, {tracebacks} tracebacks"))
    return checks


def _judge_memory(
    idle: Sample, samples: list[Sample], options: argparse.Namespace
) -> list[tuple[bool, str]]:
    """The caches of grammars may fill at any time in the run, so only their bounds can be held."""
    # A front end has one cache of schemas and one of grammars.
    front_end = 2 * (cache.CACHE_BYTES >> 20) + WORKING_MB
    core = ((matchers.CACHE_BYTES + client_grammars.CACHE_BYTES) >> 20) + COMPILER_MB + WORKING_MB
    bounds = {"server": options.front_ends * front_end, "engine": options.replicas * core}
    checks, quarter = [], max(len(samples) // 4, 1)
    for part, bound in bounds.items():
        start, *sizes = (getattr(sample, f"{part}_mb") for sample in (idle, *samples))
        early, late = map(statistics.median, (sizes[quarter : 2 * quarter], sizes[-quarter:]))
        finding = f"{part} memory: {early:,.0f} MiB in the second quarter, {late:,.0f} in the last"
        if options.one_grammar:
            checks.append((late - early <= MAX_GROWTH_MB, finding))
        else:
            finding += f", peak {max(sizes):,}; the bound is {start:,} when idle, plus {bound:,}"
            checks.append((late - start <= bound, finding))
    return checks


def _left_over(server: Server) -> dict[str, float]:
    names = ("toolwire_open_requests", *IN_THE_ENGINE, "vllm:kv_cache_usage_perc")
    deadline = time.monotonic() + 15
    while True:
        left = {name: server.metric(name) for name in names}
        if not any(left.values()) or time.monotonic() > deadline:
            return left
        time.sleep(0.5)


if __name__ == "__main__":
    sys.exit(main())
