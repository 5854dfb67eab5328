"""The modelled GPU: Qwen3-32B in FP8 on one H100, from its specifications. None was measured."""

import json
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.kit import standins
from tests.kit.client import Client
from tests.kit.server import Server, running

COSTS = {
    "REPLAY_STEP_MS": "12",  # 33 GB of weights at 2.7 TB/s
    "REPLAY_TOKEN_US": "80",  # 64 GFLOP a token at 800 TFLOP/s
    "REPLAY_READ_NS": "100",  # 262 kB a context token at 2.7 TB/s
    "REPLAY_PAIR_NS": "3.5",  # 2.1 MFLOP a pair of tokens at 600 TFLOP/s
    "REPLAY_CACHE_TOKENS": "150000",  # 40 GB
}


def ledger(server: Client) -> Counter[str]:
    """The totals of all its replicas since the start."""
    totals: Counter[str] = Counter()
    for path in server.scripts.glob("ledger-*"):
        totals.update(json.loads(path.read_text()))
    return totals


@contextmanager
def drafting_servers(*commands: Sequence[str], **env: str) -> Iterator[list[Server]]:
    """Each is a program and its flags, and serves the hermes stand-in on a GPU of its own."""
    env = COSTS | {"REPLAY_DRAFTS": "1", "VLLM_HOST_IP": "127.0.0.1"} | env
    with tempfile.TemporaryDirectory() as model, ExitStack() as stack:
        standins.write(standins.STAND_INS["hermes"], Path(model))
        servers = [
            stack.enter_context(
                running(model, "--max-model-len=65536", *flags, program=name, env=env, wait=False)
            )
            for name, *flags in commands
        ]
        for server in servers:
            server.wait_until_ready()
        yield servers
