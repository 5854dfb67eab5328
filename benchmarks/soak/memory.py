"""The memory of each kind of the server's processes, and how much each may grow."""

import statistics
from argparse import Namespace
from collections import Counter
from contextlib import suppress

import psutil

from benchmarks.memory import own_memory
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
_KINDS = {"launcher.process": "launcher", "VLLM::": "cores", "grammars.compiler": "compilers"}
_KINDS["constraints.isolation"] = "checkers"

Sizes = Counter[str]


def sizes_mb(pid: int) -> Sizes:
    command, sizes = psutil.Process(pid), Sizes()
    for process in command, *command.children(recursive=True):
        with suppress(psutil.NoSuchProcess):  # Checks and compiles come and go.
            words = " ".join(process.cmdline())
            kind = next((_KINDS[mark] for mark in _KINDS if mark in words), "front ends")
            sizes[kind] += own_memory(process) >> 20
    return sizes


def judge(idle: Sizes, samples: list[Sizes], options: Namespace) -> list[tuple[bool, str]]:
    """The caches of grammars may fill at any time in the run, so only their bounds can be held."""
    # A front end has one cache of schemas and one of grammars.
    bounds = {"front ends": options.front_ends * (2 * (cache.CACHE_BYTES >> 20) + WORKING_MB)}
    bounds["checkers"] = options.front_ends * CHECKER_MB
    if not options.remote:
        core = ((matchers.CACHE_BYTES + client_grammars.CACHE_BYTES) >> 20) + WORKING_MB
        bounds |= {"cores": options.replicas * core, "launcher": IMAGE_MB + WORKING_MB}
        bounds["compilers"] = options.replicas * 2 * COMPILER_MB  # One key brings such grammars.
    checks, quarter = [], max(len(samples) // 4, 1)
    for kind, bound in bounds.items():
        sizes = [sample[kind] for sample in samples]
        early, late = map(statistics.median, (sizes[quarter : 2 * quarter], sizes[-quarter:]))
        finding = f"{kind}: {early:,.0f} MiB in the second quarter, {late:,.0f} in the last"
        if options.one_grammar:
            checks.append((late - early <= MAX_GROWTH_MB, finding))
        else:
            finding += (
                f", peak {max(sizes):,}; the bound is {idle[kind]:,} when idle, plus {bound:,}"
            )
            checks.append((late - idle[kind] <= bound, finding))
    return checks
