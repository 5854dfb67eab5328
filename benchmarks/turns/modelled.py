"""Steps and time on the modelled GPU. Each function is a part of the benchmark."""

import json
import random
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

from benchmarks.speed import material
from benchmarks.speed.figures import markdown
from benchmarks.turns import recorded
from benchmarks.turns.gpu import drafting_servers, ledger
from tests.kit.client import Json
from tests.kit.server import Server

CONVERSATIONS, TURNS = 3, 20
_NO_TRACES = "Not measured: it needs --traces."
_VLLM = "vllm", "--enable-auto-tool-choice", "--tool-call-parser=hermes"
_LOADS, _LOAD_TOKENS = (1, 8, 16, 32, 64, 128), 400


def turns(args: Namespace) -> str:
    """Recorded turns, one at a time, with each server's defaults. Both figures are counts."""
    if not args.traces:
        return _NO_TRACES
    rows, everything = [], [Counter[str](), Counter[str]()]
    with drafting_servers(_VLLM, ["toolwire"], REPLAY_SPEED="10") as servers:
        for trace in args.traces:
            with ThreadPoolExecutor() as threads:
                played = list(threads.map(list, [_costs(server, trace) for server in servers]))
            # A recorded call that breaks its own schema is one that our grammar refuses.
            served = [pair for pair in zip(*played, strict=True) if all(pair)]
            totals = [sum((pair[side] for pair in served), Counter()) for side in (0, 1)]
            totals[0]["left_out"] = len(played[0]) - len(served)
            rows.append(_turns_row(trace.name.partition(".")[0], *totals))
            everything = [old + new for old, new in zip(everything, totals, strict=True)]
    header = ["Trace", "Turns (left out)", "vLLM's steps", "toolwire's", "Ratio"]
    header += ["vLLM's modelled seconds", "toolwire's", "Ratio"]
    return markdown(header, [*rows, _turns_row("All", *everything)])


def _costs(server: Server, trace: Path) -> Iterator[Counter[str] | None]:
    for conversation in recorded.conversations(trace, CONVERSATIONS):
        for body in islice(recorded.requests(conversation, server.cue), TURNS):
            before, reply = ledger(server), server.chat(**body, max_tokens=8000)
            is_served = reply.status == 200 and not reply.error
            yield ledger(server) - before + Counter(turns=1) if is_served else None


def _turns_row(name: str, theirs: Counter[str], ours: Counter[str]) -> list[str]:
    cells = [name, f"{theirs['turns']} ({theirs['left_out']})"]
    for total, form in ("steps", ","), ("gpu_seconds", ".1f"):
        cells += f"{theirs[total]:{form}}", f"{ours[total]:{form}}"
        cells.append(f"{ours[total] / theirs[total]:.2f}" if theirs[total] else "")
    return cells


def loads(args: Namespace) -> str:
    """Modelled time with drafts over that without, for short prompts, where they gain least."""
    chance = random.Random(0)
    scripts = {
        "Random tokens": lambda: {"tokens": chance.sample(range(999, 40_000), _LOAD_TOKENS)},
        "New source code": lambda: {"text": material.source_file(3000)},
        "The same 300 characters again and again": lambda: {"text": material.source_file(300) * 9},
    }
    rows = []
    with drafting_servers(["toolwire", "--drafts=off"], ["toolwire"], REPLAY_SPEED="3") as servers:
        for name, script in scripts.items():
            rows.append([name])
            for count in _LOADS:
                batch = [script() for _ in range(count)]
                without, with_drafts = (_batch_seconds(server, batch) for server in servers)
                rows[-1].append(f"{with_drafts / without:.2f}")
    return markdown(["Requests at once", *map(str, _LOADS)], rows)


def _batch_seconds(server: Server, scripts: list[Json]) -> float:
    before = ledger(server)
    body = {"prompt": [server.cue(**script) for script in scripts], "max_tokens": _LOAD_TOKENS}
    answer = json.load(server.send("POST", "/v1/completions", body))
    assert len(answer.get("choices", ())) == len(scripts), answer
    return (ledger(server) - before)["gpu_seconds"]


def stalls(args: Namespace) -> str:
    """What the default grammars cost, in real time: the GPU stalls whenever the host is late."""
    if not args.traces:
        return _NO_TRACES
    commands = ["toolwire", "--tool-strict-level=auto"], ["toolwire"]
    agents = [each for trace in args.traces for each in recorded.conversations(trace, 2)]
    rows = []
    with drafting_servers(*commands, REPLAY_CATCH_UP_MS="0") as servers:
        for at_once in 1, len(agents):
            free, held = (_run(server, agents, at_once) for server in servers)
            for name, run in ("`auto`", free), ("Default", held):
                rows.append([str(at_once), name, f"{run['steps']:,}", str(run["preemptions"])])
                rows[-1] += (f"{run[total]:.2f}" for total in ("gpu_seconds", "late_seconds"))
                rows[-1] += (f"{run[total] / free[total]:.3f}" for total in ("taken", "elapsed"))
    header = ["Agents at once", "Level", "Steps", "Taken back", "Modelled seconds", "Stalled"]
    return markdown([*header, "Their sum, of `auto`'s", "Elapsed, of `auto`'s"], rows)


def _run(server: Server, agents: list[Json], at_once: int) -> Counter[str]:
    def work(agent: Json) -> None:
        for body in islice(recorded.requests(agent, server.cue), 8):
            reply = server.chat(**body, max_tokens=8000, cache_salt=f"run-{at_once}")
            if reply.status != 200 or reply.error:
                raise ValueError(f"a recorded turn failed: {reply.error}")

    before, start = ledger(server), time.monotonic()
    with ThreadPoolExecutor(at_once) as threads:
        list(threads.map(work, agents))
    spent = ledger(server) - before
    taken = spent["gpu_seconds"] + spent["late_seconds"]
    return spent + Counter(taken=taken, elapsed=time.monotonic() - start)
