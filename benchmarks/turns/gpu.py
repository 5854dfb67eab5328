"""The modelled GPU: Qwen3-32B in FP8 on one H100, from its specifications. None was measured."""

import json
from collections import Counter

from tests.kit.client import Client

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
