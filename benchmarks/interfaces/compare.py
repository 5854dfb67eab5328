"""Start the servers, let them take turns at each workload, and write the table."""

import statistics
import sys
import tempfile
from argparse import Namespace
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from benchmarks.interfaces.timing import Cost, UnservedError
from benchmarks.interfaces.workloads import IMAGES, TEXT, Workload
from benchmarks.speed.figures import markdown
from benchmarks.speed.servers import SERVERS, STEP_MS, VLLM_PARSERS, Subject
from tests.kit import standins
from tests.kit.pictures import SMOLVLM, UNSPLIT
from tests.kit.server import running

_PEERS = ("python", "rust")
_RATIOS = (("toolwire", "python"), ("toolwire", "rust"), ("remote", "python"))


def measure(args: Namespace) -> str:
    """One family is enough, since the interfaces share all that depends on it."""
    family, rows = (args.family or list(VLLM_PARSERS))[0], {}
    with ExitStack() as stack:
        subjects = text_servers(family, stack)
        rows |= {each.label: medians(each, subjects, args.repeats) for each in TEXT}
    with ExitStack() as stack:
        subjects = image_servers(stack)
        rows |= {each.label: medians(each, subjects, args.repeats) for each in IMAGES}
    return table(rows)


def text_servers(family: str, stack: ExitStack) -> dict[str, Subject]:
    """The remote mode stands in front of the Python server that is also measured alone."""
    model = stack.enter_context(tempfile.TemporaryDirectory())
    standins.write(standins.STAND_INS[family], Path(model))
    parsers = ["--enable-auto-tool-choice", "--reasoning-parser", "qwen3"]
    parsers += ["--tool-call-parser", VLLM_PARSERS[family]]
    flags = {"toolwire": [], "python": [*parsers, "--enable-scale-out"], "rust": parsers}
    subjects = _started(model, family, flags, stack)
    behind = subjects["python"].server
    remote = stack.enter_context(running(model, "--engine-url", behind.url))
    remote.scripts = behind.scripts
    return subjects | {"remote": Subject(remote, family, behind)}


def image_servers(stack: ExitStack) -> dict[str, Subject]:
    """The Rust front end has no processor for SmolVLM."""
    return _started(SMOLVLM, "", dict.fromkeys(["toolwire", "python"], UNSPLIT), stack)


def _started(
    model: str, family: str, flags: Mapping[str, Sequence[str]], stack: ExitStack
) -> dict[str, Subject]:
    subjects = {}
    for name, own in flags.items():
        setup = SERVERS[name]
        env = {"REPLAY_STEP_MS": str(STEP_MS), "VLLM_USE_RUST_FRONTEND": str(int(setup.is_rust))}
        env["VLLM_ENABLE_RESPONSES_API_STORE"] = str(int(name == "python"))
        start = running(model, *own, *setup.flags, program=setup.program, env=env, wait=False)
        subjects[name] = Subject(stack.enter_context(start), family)
    for subject in subjects.values():
        subject.server.wait_until_ready()
    return subjects


def medians(workload: Workload, subjects: Mapping[str, Subject], repeats: int) -> dict[str, Cost]:
    """A peer that lacks the interface is left out. The others alternate, to share a slow minute."""
    print(workload.label, file=sys.stderr)
    subjects = subjects if workload.has_peers else {"toolwire": subjects["toolwire"]}
    running_loads = {name: workload.costs(subject) for name, subject in subjects.items()}
    for name in subjects:
        try:
            next(running_loads[name])
        except UnservedError as error:
            if name not in _PEERS:
                raise
            print(f"  not served by {SERVERS[name].label}: {error}", file=sys.stderr)
            del running_loads[name]
    rounds = [list(map(next, running_loads.values())) for _ in range(workload.samples * repeats)]
    return {
        name: Cost(*map(statistics.median, zip(*costs, strict=True)))
        for name, costs in zip(running_loads, zip(*rounds, strict=True), strict=True)
    }


def table(rows: Mapping[str, Mapping[str, Cost]]) -> str:
    servers = ["toolwire", *_PEERS, "remote"]
    header = ["Wait / CPU of all processes, ms", *(SERVERS[name].label for name in servers)]
    header += ["Of Python", "Of Rust", "Remote, of Python"]
    lines = []
    for label, costs in rows.items():
        cells = [" / ".join(f"{ms:,.0f}" for ms in costs.get(name, ())) for name in servers]
        for ours, peer in _RATIOS:
            pairs = zip(costs.get(ours, ()), costs.get(peer, ()), strict=False)
            cells.append(" / ".join(f"{one / other:.2f}" for one, other in pairs))
        lines.append([label, *cells])
    return markdown(header, lines)
