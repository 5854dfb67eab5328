"""Start toolwire and vLLM's front ends in turn, and put the same work to each."""

import statistics
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from benchmarks.speed.workloads import Figures, Workloads
from tests.kit import standins
from tests.kit.server import running

VLLM_PARSERS = {"qwen-xml": "qwen3_xml", "hermes": "hermes"}
SERVERS = ("toolwire", "vLLM Python", "vLLM Rust", "toolwire remote")
STEP_MS = 10


def compare(family: str, repeats: int) -> dict[str, Figures]:
    with tempfile.TemporaryDirectory() as folder:
        standins.write(standins.STAND_INS[family], Path(folder))
        return {name: _medians(name, folder, family, repeats) for name in SERVERS}


def _medians(name: str, model: str, family: str, repeats: int) -> Figures:
    env = {"REPLAY_STEP_MS": str(STEP_MS), "VLLM_USE_RUST_FRONTEND": str(int(name == "vLLM Rust"))}
    flags, runs, behind = ["--enable-prompt-tokens-details"], [], None
    with ExitStack() as stack:
        if name == "toolwire remote":
            vllm = running(model, *flags, "--enable-scale-out", program="vllm", env=env)
            behind = stack.enter_context(vllm)
            flags += "--engine-url", behind.url
        elif name != "toolwire":
            flags += "--enable-auto-tool-choice", "--reasoning-parser", "qwen3"
            flags += "--tool-call-parser", VLLM_PARSERS[family]
        program = name.split()[0].lower()
        server = stack.enter_context(running(model, *flags, program=program, env=env))
        server.scripts = (behind or server).scripts
        workloads = Workloads(server, family, behind)
        for number in range(1, repeats + 1):
            print(f"{family}, {name}: run {number} of {repeats}", file=sys.stderr)
            runs.append(workloads.measure())
    return {figure: statistics.median(run[figure] for run in runs) for figure in runs[0]}
