"""Start toolwire and vLLM's two front ends in turn, and put the same work to each."""

import statistics
import sys
import tempfile
from pathlib import Path

from benchmarks.speed.workloads import Figures, Workloads
from tests.kit import standins
from tests.kit.server import running

VLLM_PARSERS = {"qwen-xml": "qwen3_xml", "hermes": "hermes"}
SERVERS = ("toolwire", "vLLM Python", "vLLM Rust")
STEP_MS = 10


def compare(family: str, repeats: int) -> dict[str, Figures]:
    with tempfile.TemporaryDirectory() as folder:
        standins.write(standins.STAND_INS[family], Path(folder))
        return {name: _medians(name, folder, family, repeats) for name in SERVERS}


def _medians(name: str, model: str, family: str, repeats: int) -> Figures:
    program, flags = "toolwire", []
    if name != "toolwire":
        program, flags = "vllm", ["--enable-prompt-tokens-details", "--enable-auto-tool-choice"]
        flags += "--tool-call-parser", VLLM_PARSERS[family], "--reasoning-parser", "qwen3"
    env = {"REPLAY_STEP_MS": str(STEP_MS), "VLLM_USE_RUST_FRONTEND": str(int(name == "vLLM Rust"))}
    runs = []
    with running(model, *flags, program=program, env=env) as server:
        workloads = Workloads(server, family)
        for number in range(1, repeats + 1):
            print(f"{family}, {name}: run {number} of {repeats}", file=sys.stderr)
            runs.append(workloads.measure())
    return {figure: statistics.median(run[figure] for run in runs) for figure in runs[0]}
