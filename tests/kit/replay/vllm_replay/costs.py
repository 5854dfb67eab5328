"""What a step would cost on a GPU, and when that GPU would be free again.

REPLAY_STEP_MS      each step: reading the weights
REPLAY_TOKEN_US     each scheduled token, in prefill or decode: multiplying it by the weights
REPLAY_READ_NS      each context token of each scheduled request: reading its keys and values
REPLAY_PAIR_NS      each scheduled token with each token before it: attention's arithmetic
REPLAY_RELOAD_US    each token that is loaded from host memory, with --kv-offloading-size
REPLAY_SPEED        modelled seconds that pass in one of the clock's
REPLAY_CATCH_UP_MS  how much of the host's delay is forgiven; with 0, every stall counts as late

With REPLAY_TOKEN_US, the totals since the start are kept as JSON in REPLAY_DIR/ledger-RANK.
"""

import json
import os
import time
from collections.abc import Mapping
from pathlib import Path

from vllm.v1.core.sched.output import SchedulerOutput

_LEDGER_BYTES = 256
_TOTALS = "gpu_seconds", "late_seconds", "steps", "prefilled_tokens", "preemptions"


def _setting(name: str, default: float = 0) -> float:
    return float(os.environ.get(f"REPLAY_{name}", default))


class Meter:
    def __init__(self, ledger: Path) -> None:
        self._step, self._token = _setting("STEP_MS") / 1e3, _setting("TOKEN_US") / 1e6
        self._read, self._pair = _setting("READ_NS") / 1e9, _setting("PAIR_NS") / 1e9
        self._reload = _setting("RELOAD_US") / 1e6
        self._speed = _setting("SPEED", 1)
        self._catch_up = _setting("CATCH_UP_MS", 250 if self._token else 0) / 1e3
        self._prefill_ends: dict[str, int] = {}
        self._last_batch: set[str] = set()
        self._free_at = 0.0
        self._totals: dict[str, float] = dict.fromkeys(_TOTALS, 0)
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
        self._ledger = os.open(ledger, flags, 0o644) if self._token else None
        self._write()

    def forward(self, output: SchedulerOutput, computed: Mapping[str, int]) -> None:
        """Queue a step. `computed` holds each request's tokens before it."""
        for request_id in output.finished_req_ids:
            self._prefill_ends.pop(request_id, None)
        for request in output.scheduled_new_reqs:
            self._totals["preemptions"] += request.req_id in self._prefill_ends
            self._prefill_ends[request.req_id] = len(request.prefill_token_ids)
        if not (scheduled := output.num_scheduled_tokens):
            return
        seconds = self._step + self._reload * getattr(output.kv_connector_metadata, "tokens", 0)
        for request_id, count in scheduled.items():
            before = computed[request_id]
            seconds += self._token * count + self._read * (before + count)
            seconds += self._pair * count * (before + count / 2)
            left = self._prefill_ends[request_id] - before
            self._totals["prefilled_tokens"] += max(0, min(count, left))
        self._totals["gpu_seconds"] += seconds
        self._totals["steps"] += 1
        if self._last_batch.isdisjoint(scheduled):  # It had nothing to do, which is no stall.
            self._free_at = max(self._free_at, time.monotonic())
        self._wait_for_host()
        self._free_at += seconds / self._speed
        self._last_batch = set(scheduled)

    def sample(self) -> float:
        """When the step's tokens are there. A GPU samples only once it is given the masks."""
        self._wait_for_host()
        self._write()
        return self._free_at

    def _wait_for_host(self) -> None:
        start = max(self._free_at, time.monotonic() - self._catch_up)
        self._totals["late_seconds"] += (start - self._free_at) * self._speed
        self._free_at = start

    def _write(self) -> None:
        if self._ledger is not None:
            os.pwrite(self._ledger, json.dumps(self._totals).ljust(_LEDGER_BYTES).encode(), 0)
