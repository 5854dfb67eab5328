"""The memory of the server's processes, and how much each may grow.

A restart would hide a leak, so each life of an engine's process is judged by itself.
"""

import statistics
from argparse import Namespace
from collections import Counter, defaultdict
from contextlib import suppress
from typing import NamedTuple

import psutil

from benchmarks.memory import own_memory
from benchmarks.soak.engines import Engines, Local
from benchmarks.soak.models import CODER
from toolwire.models.constraints import cache
from toolwire.models.engines.grammars import client_grammars, matchers

MAX_GROWTH_MB = 25
"""From the second quarter of the run to the last. In the first, the caches fill."""
COMPILER_MB = 420
"""A process in which xgrammar compiles, and what it gathers before its compiler is renewed."""
WORKING_MB = 100
"""What a process may hold beside its caches of grammars, for the requests that are open."""
CHECKER_MB = 150
"""A front end's process for checks that are not small, with the forks in which they run."""
IMAGE_MB = 1200
"""The launcher's, while it decodes and scales the huge image."""
_KINDS = {"launcher.process": "launcher", "VLLM::EngineCore": "core", "VLLM::": "coordinator"}
_KINDS |= {"grammars.compiler": "compilers", "constraints.isolation": "checkers"}


class Life(NamedTuple):
    kind: str
    model: str = ""
    pid: int = 0
    """Its own, or for compilers their parent's. The front ends and their checkers last."""

    @property
    def name(self) -> str:
        return f"the {self.model}'s {self.kind}" if self.model else self.kind


Sizes = Counter[Life]


def sizes_mb(engines: Engines) -> Sizes:
    command, sizes, models = psutil.Process(engines.server.process.pid), Sizes(), {}
    for model, launcher in engines.launchers() if isinstance(engines, Local) else ():
        with suppress(psutil.NoSuchProcess):
            models |= dict.fromkeys([launcher, *launcher.children(recursive=True)], model.name)
    for process in command, *command.children(recursive=True):
        with suppress(psutil.NoSuchProcess):  # Checks and compiles come and go.
            words = _command_of(process.pid)
            kind = next((_KINDS[mark] for mark in _KINDS if mark in words), "front ends")
            if process not in models:
                if kind in ("front ends", "checkers"):  # Others have begun since that listing.
                    sizes[Life(kind)] += own_memory(process) >> 20
            elif kind != "front ends" and words != _command_of(process.ppid()):
                # A process that has just been started has no title of its own yet.
                pid = process.ppid() if kind == "compilers" else process.pid
                sizes[Life(kind, models[process], pid)] += own_memory(process) >> 20
    return sizes


def totals(sizes: Sizes) -> dict[str, int]:
    summed = Counter[str]()
    for life, size in sizes.items():
        summed[life.kind] += size
    return dict(summed)


def judge(idle: Sizes, samples: list[Sizes], options: Namespace) -> list[tuple[bool, str]]:
    """The caches of grammars may fill at any time in the run, so only their bounds can be held."""
    lives, checks = defaultdict(list), {}
    for life in dict.fromkeys(life for sample in samples for life in sample):
        sizes = [sample[life] for sample in samples if life in sample or not life.pid]
        lives[life._replace(pid=0)].append(sizes)
    for kind, of_kind in lives.items():
        at_first = min((idle[life] for life in idle if life[:2] == kind[:2]), default=0)
        bound, verdicts = _bound(kind, options), []
        for sizes in of_kind:
            quarter = max(len(sizes) // 4, 1)
            early = statistics.median(sizes[quarter : 2 * quarter] or sizes)
            late = statistics.median(sizes[-quarter:])
            finding = f"{early:,.0f} MiB in the second quarter, {late:,.0f} in the last"
            if options.one_grammar and len(sizes) == len(samples):
                verdicts.append((late - early - MAX_GROWTH_MB, finding))
            else:
                finding += (
                    f", peak {max(sizes):,}; the bound is {at_first:,} when idle, plus {bound:,}"
                )
                verdicts.append((late - at_first - bound, finding))
        excess, finding = max(verdicts)
        which = f", the largest of {len(of_kind)}" if len(of_kind) > 1 else ""
        checks[kind.name] = excess <= 0, f"{kind.name}{which}: {finding}"
    return [checks[name] for name in sorted(checks)]


def _bound(life: Life, options: Namespace) -> int:
    return {
        # A front end has one cache of schemas and one of grammars.
        "front ends": options.front_ends * (2 * (cache.CACHE_BYTES >> 20) + WORKING_MB),
        "checkers": options.front_ends * CHECKER_MB,
        "launcher": IMAGE_MB * (life.model == CODER.name) + WORKING_MB,
        "core": ((matchers.CACHE_BYTES + client_grammars.CACHE_BYTES) >> 20) + WORKING_MB,
        "coordinator": WORKING_MB,
        "compilers": 2 * COMPILER_MB,  # One key brings such grammars.
    }[life.kind]


def _command_of(pid: int) -> str:
    return " ".join(psutil.Process(pid).cmdline())
