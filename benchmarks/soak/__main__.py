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

from benchmarks.arguments import positive
from benchmarks.hostile import target
from benchmarks.hostile.clients import HangingHost, huge_png
from benchmarks.soak import hostile, memory
from benchmarks.soak.clients import CLIENT_TIMEOUT, Clients, connector
from benchmarks.soak.grammars import GrammarClients
from tests.kit.client import Client
from tests.kit.server import Server

KEY = "dummy-soak-key"
SMALL_CACHES = "--encoding-cache-mb 1 --turn-cache-mb 1"
SMALL_ENGINE_CACHES = "--num-gpu-blocks-override 40000 --mm-processor-cache-gb 0.03"
IN_THE_ENGINE = (
    "vllm:num_requests_running",
    "vllm:num_requests_waiting",
    "vllm:kv_cache_usage_perc",
)


class Sample(NamedTuple):
    open_requests: float
    sizes_mb: memory.Sizes


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.soak", description=__doc__)
    parser.add_argument("--duration", type=positive, default=600, metavar="SECONDS")
    parser.add_argument("--streams", type=positive, default=256)
    parser.add_argument("--step-ms", type=positive, default=25, help="the model's time per token")
    parser.add_argument("--front-ends", type=positive, default=2)
    parser.add_argument("--replicas", type=positive, default=2)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--one-grammar", action="store_true", help="no hostile clients, so that small leaks show"
    )
    parser.add_argument("--remote", action="store_true", help="use --engine-url and `vllm serve`")
    options = parser.parse_args()
    if options.duration < 10:
        parser.error("--duration must be at least 10")
    flags = f"--api-key {KEY} {' '.join(hostile.KEYS.values())} --client-timeout {CLIENT_TIMEOUT}"
    flags += f" --api-server-count {options.front_ends} --max-body-mb 1 {SMALL_CACHES}"
    cores = f"--data-parallel-size {options.replicas} --distributed-executor-backend uni"
    cores += f" {SMALL_ENGINE_CACHES}"
    env = {"REPLAY_STEP_MS": str(options.step_ms), "VLLM_HOST_IP": "127.0.0.1"}
    huge_png()
    with tempfile.TemporaryDirectory() as folder:
        model = target.write_model(Path(folder))
        serving = target.serving(model, flags.split(), cores.split(), env, options.remote)
        with serving as (server, engine):
            idle = _sample(server)
            clients, samples = asyncio.run(_soak(server, engine, options))
            checks = _judge(server, engine, clients, samples, options.streams)
    checks += memory.judge(idle.sizes_mb, [sample.sizes_mb for sample in samples], options)
    for passed, finding in checks:
        print("ok    " if passed else "FAILED", finding)
    return 0 if all(passed for passed, _ in checks) else 1


async def _soak(
    server: Server, engine: Server, options: argparse.Namespace
) -> tuple[Clients, list[Sample]]:
    host, scripted = HangingHost(), Client(server.port, engine.scripts)
    async with (
        host.listening(),
        aiohttp.ClientSession(
            server.url,
            headers={"Authorization": f"Bearer {KEY}"},
            connector=connector(),
            timeout=aiohttp.ClientTimeout(total=None, sock_read=120),
        ) as session,
    ):
        clients, samples = Clients(scripted, Path(server.model), session, options.seed), []
        # One in ten streams is a slow reader, which the server is done with early.
        crowd = [clients.repeat(clients.stream) for _ in range(round(1.1 * options.streams))]
        crowd += [clients.repeat(clients.whole_reply) for _ in range(8)]
        crowd += [clients.repeat(clients.bad_request, 0.2), clients.repeat(clients.fall_behind, 10)]
        if not options.one_grammar:
            new = GrammarClients(scripted, session, KEY, options.seed)
            crowd += [clients.repeat(new.new_tools) for _ in range(4)]
            crowd += hostile.crowd(clients, scripted, session, host)
            if not options.remote:  # Its xgrammar would compile these for minutes.
                crowd += [
                    clients.repeat(act, 3) for act in (new.huge_choice, new.slow_grammar, new.leave)
                ]
        acting = asyncio.gather(*crowd, clients.repeat(clients.stop_reading))
        start = time.monotonic()
        while (elapsed := time.monotonic() - start) < options.duration and not acting.done():
            await asyncio.sleep(1)
            samples.append(sample := await asyncio.to_thread(_sample, server))
            if len(samples) % 30 == 0:
                state = f"{sample.open_requests:.0f} open, MiB {dict(sample.sizes_mb)}"
                print(f"{elapsed:.0f} s: {clients.done.total():,} requests, {state}", flush=True)
        clients.is_stopping = True
        await acting
        await asyncio.sleep(1)
        if host.open:
            clients.faults["a fetch of an image outlived its request"] = host.open
    return clients, samples


def _sample(server: Server) -> Sample:
    return Sample(server.metric("toolwire_open_requests"), memory.sizes_mb(server.process.pid))


def _judge(
    server: Server, engine: Server, clients: Clients, samples: list[Sample], streams: int
) -> list[tuple[bool, str]]:
    done, faults = clients.done, clients.faults
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in done.most_common())
    checks = [(not faults, f"{faults.total()} wrong or lost replies; right: {kinds}")]
    checks += [(False, f"{count} times {fault}") for fault, count in faults.most_common(10)]

    held = [sample.open_requests for sample in samples[len(samples) // 10 :]]
    median = statistics.median(held)
    checks.append((median >= streams, f"open requests: median {median:.0f}, least {min(held):.0f}"))

    left = _left_over(server, engine)
    checks.append((not any(left.values()), f"left at the end: {left}"))
    counted, sent = server.metric("toolwire_requests_total"), done.total() + faults.total()
    # One that leaves may do so before the server has seen it.
    is_counted = sent - done[hostile.LEAVERS] <= counted <= sent
    checks.append((is_counted, f"the server counted {counted:,.0f} of {sent:,} requests"))
    errors = server.metric("toolwire_requests_total", outcome="server_error")
    tracebacks = server.log().count("Traceback")
    checks.append((not errors + tracebacks, f"{errors:.0f} server errors, {tracebacks} tracebacks"))
    return checks


def _left_over(server: Server, engine: Server) -> dict[str, float]:
    names = {"toolwire_open_requests": server} | dict.fromkeys(IN_THE_ENGINE, engine)
    deadline = time.monotonic() + 15
    while True:
        left = {name: where.metric(name) for name, where in names.items()}
        if not any(left.values()) or time.monotonic() > deadline:
            return left
        time.sleep(0.5)


if __name__ == "__main__":
    sys.exit(main())
