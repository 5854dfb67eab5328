"""Fleets on the modelled GPU, one server at a time. Times are modelled seconds."""

import json
import sys
import zlib
from argparse import Namespace
from functools import partial

from benchmarks.fleet.clients import Fleet, text
from benchmarks.fleet.plans import plan
from benchmarks.fleet.scenarios import SCENARIOS, SETUPS, table
from benchmarks.speed import material
from benchmarks.speed.figures import Figures
from benchmarks.turns.gpu import COSTS, drafting_servers, ledger
from tests.kit.client import Client, Json, Reply
from toolwire.models.options import ModelOptions

_RELOAD_US = "6"  # 262 kB a token at 44 GB/s


def compare(args: Namespace) -> str:
    size = args.cache_tokens or int(COSTS["REPLAY_CACHE_TOKENS"])
    kept = json.loads(args.keep.read_text()) if args.keep and args.keep.exists() else {}
    results = kept.setdefault(f"seed {args.seed}, {size} tokens, speed {args.speed}", {})
    env = {"REPLAY_SPEED": str(args.speed), "REPLAY_CACHE_TOKENS": str(size)}
    env |= {"REPLAY_RELOAD_US": _RELOAD_US, "VLLM_USE_RUST_FRONTEND": "0"}
    for name in args.fleet_server or SETUPS:
        _, command, is_everywhere = SETUPS[name]
        wanted = args.scenario or [*SCENARIOS][: None if is_everywhere else 1]
        if not (lacking := [each for each in wanted if each not in results.get(name, ())]):
            continue
        if command[0] == "toolwire":
            command += (f"--max-hold={ModelOptions.max_hold / args.speed}",)
        own = {"VLLM_USE_RUST_FRONTEND": "1"} if command[0] == "vllm" else {}  # Its faster one.
        with drafting_servers(command, **env | own) as (server,):
            for scenario in lacking:
                figures = measure(server, scenario, size, args.seed, args.speed)
                results.setdefault(name, {})[scenario] = figures
                print(name, scenario, json.dumps(figures), file=sys.stderr)
                if args.keep:
                    args.keep.write_text(json.dumps(kept, indent=1))
    pairs = ((scenario, name) for scenario in SCENARIOS for name in SETUPS)
    return table({(s, name): results[name][s] for s, name in pairs if s in results.get(name, ())})


def measure(server: Client, scenario: str, size: int, seed: int, speed: float) -> Figures:
    pressure, mix = SCENARIOS[scenario]
    fleet = Fleet(partial(_ask, server), speed)
    before = ledger(server)
    figures = fleet.run(plan(pressure * size, seed, mix))
    return figures | {name: total - before[name] for name, total in ledger(server).items()}


def _ask(server: Client, messages: list[Json], tokens: int, has_tools: bool, calls: bool) -> Reply:
    script = f"<think>\nDone.\n</think>\n\n{'word ' * tokens}"
    if calls:
        # New code, and so little that a drafter could copy from the prompt.
        content = text(tokens, zlib.crc32(messages[-1]["content"].encode()))
        arguments = {"path": f"{len(messages) // 2}.py", "content": content}
        script = material.model_output("hermes", "write_file", arguments)
    messages[-1]["content"] += server.cue(script)
    body: Json = {"tools": material.tools()} if has_tools else {"max_tokens": 200}
    reply = server.chat(messages=messages, stream=True, **body)
    if reply.finish != ("tool_calls" if calls else "stop"):
        raise RuntimeError(f"a request failed: {reply.status} {reply.finish} {reply.error}")
    return reply
