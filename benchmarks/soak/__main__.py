"""python -m benchmarks.soak: exits with 1 if a reply is wrong or lost, or if anything leaks."""

import argparse
import asyncio
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Awaitable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import aiohttp

from benchmarks.arguments import positive
from benchmarks.hostile.clients import HangingHost, huge_png
from benchmarks.soak import features, hostile, memory
from benchmarks.soak.clients import CLIENT_TIMEOUT, Clients, connector
from benchmarks.soak.engines import Engines, Local, Remote
from benchmarks.soak.grammars import GrammarClients
from benchmarks.soak.kills import Kills
from benchmarks.soak.models import CODER, HELPER, MODELS, Scripts
from tests.kit.mcp_server import running_mcp
from tests.kit.searxng import running_searxng

KEY = "dummy-soak-key"
KEYS = {"agents": KEY, "features": features.KEY} | hostile.KEYS
SMALL_CACHES = "--encoding-cache-mb 1 --turn-cache-mb 1"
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
    parser.add_argument("--kill-every", type=int, default=60, metavar="SECONDS", help="0: never")
    parser.add_argument(
        "--patience",
        type=positive,
        default=120,
        metavar="SECONDS",
        help="how long a turn waits for a restart, and a client for a byte",
    )
    parser.add_argument("--log", type=Path, metavar="FILE", help="keep the server's log there")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--one-grammar", action="store_true", help="no hostile clients, so that small leaks show"
    )
    parser.add_argument("--remote", action="store_true", help="use --engine-url and `vllm serve`")
    options = parser.parse_args()
    if options.duration < 10:
        parser.error("--duration must be at least 10")
    if options.kill_every and options.kill_every < 10:
        parser.error("--kill-every must be 0 or at least 10")
    if options.kill_every and options.replicas < 2:
        parser.error("kills need --replicas 2 or more; or give --kill-every 0")
    huge_png()
    with ExitStack() as stack:
        checks = Soak(stack, options).run()
    for passed, finding in checks:
        print("ok    " if passed else "FAILED", finding)
    return 0 if all(passed for passed, _ in checks) else 1


class Soak:
    def __init__(self, stack: ExitStack, options: argparse.Namespace) -> None:
        self._options, self._samples, self._sent = options, list[Sample](), 0
        self._shop, self._searxng = map(stack.enter_context, (running_mcp(), running_searxng()))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        (keys := folder / "keys.yaml").write_text(json.dumps({n: {"key": KEYS[n]} for n in KEYS}))
        flags = f"--api-keys-file {keys} --client-timeout {CLIENT_TIMEOUT} --max-body-mb 1"
        flags += f" --api-server-count {options.front_ends} {SMALL_CACHES}"
        flags += f" --restart-wait {options.patience}"
        flags += f" --allowed-mcp-hosts {self._shop.host} --web-search-url {self._searxng.url}"
        self._engines: Engines = (Remote if options.remote else Local)(stack, folder, options)
        self._engines.start(*flags.split())
        self._server = self._engines.server
        self._scripts = Scripts(self._server.port, folder)
        self._kills = Kills(self._engines, options)

    def run(self) -> list[tuple[bool, str]]:
        idle = self._sample()
        try:
            checks = self._judge(asyncio.run(self._soak())) + self._kills.judge()
        finally:
            if self._options.log:
                self._options.log.write_text(self._server.log())
        sizes = [sample.sizes_mb for sample in self._samples]
        return checks + memory.judge(idle.sizes_mb, sizes, self._options)

    async def _soak(self) -> Clients:
        async with (
            HangingHost().listening() as host,
            aiohttp.ClientSession(
                self._server.url,
                headers={"Authorization": f"Bearer {KEY}"},
                connector=connector(),
                timeout=aiohttp.ClientTimeout(total=None, sock_read=self._options.patience),
                middlewares=[self._count],
            ) as session,
        ):
            model = self._engines.folder / CODER.name
            clients = Clients(self._scripts, model, session, self._options.seed)
            acting = asyncio.gather(*self._crowd(clients, session, host))
            killing, start = asyncio.create_task(self._kills.run()), time.monotonic()
            while not acting.done():
                await asyncio.sleep(1)
                self._samples.append(sample := await asyncio.to_thread(self._sample))
                elapsed = time.monotonic() - start
                if len(self._samples) % 30 == 0:
                    state = f"{sample.open_requests:.0f} open, MiB {memory.totals(sample.sizes_mb)}"
                    print(f"{elapsed:.0f} s: {self._sent:,} requests, {state}", flush=True)
                if elapsed >= self._options.duration and killing.done():
                    break
            clients.is_stopping = True
            await asyncio.gather(acting, killing)
            await asyncio.sleep(1)
            if host.open:
                clients.faults["a fetch of an image outlived its request"] = host.open
        return clients

    def _crowd(
        self, clients: Clients, session: aiohttp.ClientSession, host: HangingHost
    ) -> Iterator[Awaitable[None]]:
        """Each keeps to one model, or all would soon wait for the one that is down."""
        options, shares = self._options, [CODER, CODER, CODER, HELPER]
        # One in ten streams is a slow reader, which the server is done with early.
        for act, count in (clients.stream, round(1.1 * options.streams)), (clients.whole_reply, 8):
            yield from (clients.repeat(act, shares[at % len(shares)]) for at in range(count))
        yield clients.repeat(clients.bad_request, pause=0.2)
        yield clients.repeat(clients.fall_behind, pause=10)
        yield clients.repeat(clients.stop_reading, self._kills.is_up)
        for seed, model in enumerate(MODELS, options.seed):
            mocks = self._shop, self._searxng.queries
            client = features.Features(model, self._scripts, session, *mocks, seed)
            yield from map(clients.repeat, 2 * client.acts())
        if not options.one_grammar:
            new = GrammarClients(self._scripts, session, KEY, options.seed)
            yield from (clients.repeat(new.new_tools) for _ in range(4))
            yield from hostile.crowd(clients, self._scripts, session, host)
            if not options.remote:  # Its xgrammar would compile these for minutes.
                for act in new.huge_choice, new.slow_grammar, new.leave:
                    yield clients.repeat(act, pause=3)

    async def _count(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        self._sent += 1
        try:
            return await send(request)
        except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
            raise aiohttp.ClientError(repr(error)) from error  # Or aiohttp sends a GET again.

    def _sample(self) -> Sample:
        return Sample(self._server.metric("toolwire_open_requests"), memory.sizes_mb(self._engines))

    def _judge(self, clients: Clients) -> list[tuple[bool, str]]:
        server, done, faults, sent = self._server, clients.done, clients.faults, self._sent
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in done.most_common())
        checks = [(not faults, f"{faults.total()} wrong or lost replies; right: {kinds}")]
        checks += [(False, f"{count} times {fault}") for fault, count in faults.most_common(10)]

        held = [sample.open_requests for sample in self._samples[len(self._samples) // 10 :]]
        median = statistics.median(held)
        finding = f"open requests: median {median:.0f}, least {min(held):.0f}"
        checks.append((median >= self._options.streams, finding))

        left = self._left_over()
        checks.append((not any(left.values()), f"left at the end: {left}"))
        counted = server.metric("toolwire_requests_total")
        # One that leaves may do so before the server has seen it.
        is_counted = sent - done[hostile.LEAVERS] <= counted <= sent
        checks.append((is_counted, f"the server counted {counted:,.0f} of {sent:,} requests"))
        errors = server.metric("toolwire_requests_total", outcome="server_error")
        tracebacks = server.log().count("Traceback")
        finding = f"{errors:.0f} server errors, {tracebacks} tracebacks"
        return [*checks, (not errors + tracebacks, finding)]

    def _left_over(self) -> dict[str, float]:
        names = {"toolwire_open_requests": [self._server]}
        names |= dict.fromkeys(IN_THE_ENGINE, self._engines.holders())
        deadline = time.monotonic() + 15
        while True:
            left = {name: sum(each.metric(name) for each in names[name]) for name in names}
            if not any(left.values()) or time.monotonic() > deadline:
                return left
            time.sleep(0.5)


if __name__ == "__main__":
    sys.exit(main())
