"""Put the same work to toolwire and to vLLM's front ends, a group of rows at a time."""

import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.speed import fairness, grammar_load, images, masks, workloads
from benchmarks.speed.figures import Figures, Row
from benchmarks.speed.servers import Subject, launched
from tests.kit import standins

Measure = Callable[[Subject], Figures]


class Group(NamedTuple):
    rows: dict[str, Row]
    servers: tuple[str, ...]
    peer: str  # Our figures are divided by its own.
    measure: Callable[[Sequence[str], str, int], dict[str, Figures]]  # Servers, family, repeats.


def _in_rounds(
    measure: Measure, first: Measure | None, names: Sequence[str], family: str, repeats: int
) -> dict[str, Figures]:
    """All start at once, and then take turns, so that a slow minute does not fall on one alone."""
    with ExitStack() as stack:
        model = _stand_in(family, stack)
        subjects = {name: stack.enter_context(launched(name, model, family)) for name in names}
        for subject in subjects.values():
            subject.server.wait_until_ready()
        figures = {name: first(subject) if first else {} for name, subject in subjects.items()}
        runs: dict[str, list[Figures]] = {name: [] for name in names}
        for number in range(1, repeats + 1):
            for name, subject in subjects.items():
                print(f"{family}, {name}: run {number} of {repeats}", file=sys.stderr)
                runs[name].append(measure(subject))
    for name, each in runs.items():
        figures[name] |= {row: statistics.median(run[row] for run in each) for row in each[0]}
    return figures


def _one_by_one(
    measure: Measure, names: Sequence[str], family: str, repeats: int
) -> dict[str, Figures]:
    return {name: _in_rounds(measure, None, [name], family, repeats)[name] for name in names}


def _alone(
    measure: Measure, flags: Sequence[str], names: Sequence[str], family: str, repeats: int
) -> dict[str, Figures]:
    """For work that needs a new server, and leaves it changed. It is done once."""
    figures = {}
    with ExitStack() as stack:
        model = _stand_in(family, stack)
        for name in names:
            print(f"{family}, {name}", file=sys.stderr)
            with launched(name, model, family, *flags) as subject:
                subject.server.wait_until_ready()
                figures[name] = measure(subject)
    return figures


def _stand_in(family: str, stack: ExitStack) -> str:
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    standins.write(standins.STAND_INS[family], Path(folder))
    return folder


_WITH_GRAMMARS = ("toolwire", "python-grammars", "rust-grammars")
GROUPS = {
    "front-end": Group(
        workloads.ROWS,
        ("toolwire", "python", "rust", "remote"),
        "rust",
        # Side by side, servers would share their libraries' pages, and look smaller.
        partial(_one_by_one, workloads.measure),
    ),
    "grammars": Group(
        grammar_load.ROWS,
        (*_WITH_GRAMMARS, "rust"),
        "rust-grammars",
        partial(_in_rounds, grammar_load.measure, grammar_load.first_call),
    ),
    "fairness": Group(
        fairness.ROWS,
        _WITH_GRAMMARS,
        "rust-grammars",
        partial(_alone, fairness.measure, fairness.FLAGS),
    ),
    "memory": Group(
        grammar_load.MEMORY_ROWS,
        _WITH_GRAMMARS,
        "rust-grammars",
        partial(_alone, grammar_load.memory_growth, ()),
    ),
    "masks": Group(masks.ROWS, (), masks.PEER, masks.measure),
    "images": Group(images.ROWS, ("toolwire", "python"), "python", images.measure),
}
