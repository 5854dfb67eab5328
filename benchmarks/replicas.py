"""Prefix-cache hits over data-parallel replicas: toolwire against vLLM's own balancing.

python -m benchmarks.replicas

Both servers run the same agent conversations on the replay platform, one server after the other.
"""

import argparse
import json
import random
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tests.kit import standins
from tests.kit.client import Client, as_message, tool
from tests.kit.server import running

WORDS = ["cache", "server", "reply", "token", "model", "file", "line", "test", "call", "name"]
TOOLS = [tool(name, path="string", pattern="string") for name in ("grep", "find", "edit")]
CALL = json.dumps({"name": "grep", "arguments": {"path": ".", "pattern": "cat"}})
BLOCK = 64
SYSTEM_WORDS, RESULT_WORDS = 2000, (300, 1200)
FLAGS = ["--enable-auto-tool-choice", "--tool-call-parser=hermes", "--enable-prompt-tokens-details"]
FLAGS += ["--reasoning-parser=qwen3", "--distributed-executor-backend=uni", f"--block-size={BLOCK}"]
OWN_FLAGS = {"toolwire": [], "vllm": ["--api-server-count=1"]}


@dataclass
class Result:
    prompt_tokens: int
    computed_tokens: int
    requests_by_replica: list[int]


def words(count: int, chance: random.Random) -> str:
    return " ".join(chance.choices(WORDS, k=count))


def converse(server: Client, seed: int, turns: int) -> list[dict[str, Any]]:
    """Run one agent's loop, and return the usage of each turn."""
    chance = random.Random(seed)
    cue = server.cue(f"<think>\nSearch.\n</think>\n\n<tool_call>\n{CALL}\n</tool_call>")
    messages: list[dict[str, Any]] = [
        {"role": "system", "content": words(SYSTEM_WORDS, random.Random("system"))},
        {"role": "user", "content": f"{words(30, chance)} {cue}"},
    ]
    usages = []
    for _ in range(turns):
        reply = server.chat(messages=messages, tools=TOOLS)
        if reply.finish != "tool_calls":
            raise RuntimeError(f"a turn made no call: {reply}")
        usages.append(reply.usage)
        result = f"{words(chance.randint(*RESULT_WORDS), chance)} {cue}"
        messages.append(as_message(reply))
        messages.append({"role": "tool", "tool_call_id": reply.calls[0]["id"], "content": result})
        time.sleep(chance.uniform(0, 0.3))  # The tool runs.
    return usages


def measure(program: str, model: Path, options: argparse.Namespace) -> Result:
    flags = [*FLAGS, *OWN_FLAGS[program], f"--data-parallel-size={options.replicas}"]
    if options.cache_tokens:
        flags += [
            f"--num-gpu-blocks-override={options.cache_tokens // BLOCK}",
            "--max-model-len=-1",
        ]
    env = {"REPLAY_STEP_MS": "10", "VLLM_HOST_IP": "127.0.0.1"}
    with (
        running(model, *flags, program=program, env=env) as server,
        ThreadPoolExecutor(options.agents) as agents,
    ):
        runs = agents.map(
            lambda seed: converse(server, seed, options.turns), range(options.conversations)
        )
        usages = [usage for run in runs for usage in run]
        requests = [
            int(server.metric("vllm:request_success_total", engine=str(rank)))
            for rank in range(options.replicas)
        ]
    total = sum(usage["prompt_tokens"] for usage in usages)
    cached = sum(usage["prompt_tokens_details"]["cached_tokens"] for usage in usages)
    return Result(total, total - cached, requests)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicas", type=int, default=2)
    parser.add_argument("--conversations", type=int, default=32)
    parser.add_argument("--agents", type=int, default=16, help="conversations at a time")
    parser.add_argument("--turns", type=int, default=12)
    parser.add_argument("--cache-tokens", type=int, help="per replica; default: room for all")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        standins.write(standins.STAND_INS["hermes"], Path(folder))
        results = {program: measure(program, Path(folder), options) for program in OWN_FLAGS}
    for program, result in results.items():
        print(
            f"{program}: {1 - result.computed_tokens / result.prompt_tokens:.1%} hits, "
            f"{result.computed_tokens:,} of {result.prompt_tokens:,} prompt tokens computed, "
            f"requests by replica {result.requests_by_replica}"
        )
    ratio = results["toolwire"].computed_tokens / results["vllm"].computed_tokens
    print(f"toolwire computes {ratio:.2f} times the prompt tokens that vllm does")


if __name__ == "__main__":
    main()
