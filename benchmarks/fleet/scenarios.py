"""The fleets and servers that can be chosen, and the table of what they gave."""

from argparse import ArgumentParser
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from benchmarks.arguments import positive
from benchmarks.speed.figures import Figures, markdown


class Scenario(NamedTuple):
    pressure: float
    """The sum of the agents' mean contexts, over the cache's size."""
    mix: str = "agents"


class Setup(NamedTuple):
    label: str
    command: tuple[str, ...]
    is_everywhere: bool = False
    """Otherwise it runs only the first scenario, unless others are asked for."""


SCENARIOS = {
    "3": Scenario(3),
    "1.5": Scenario(1.5),
    "0.5": Scenario(0.5),
    "slow-tools": Scenario(3, "slow-tools"),
    "one-call": Scenario(3, "one-call"),
}
_VLLM = "vllm", "--enable-auto-tool-choice", "--tool-call-parser=hermes", "--reasoning-parser=qwen3"
_TUNING = "--cache-aware-admission-window=256", "--cache-aware-admission-threshold=0"
_TOOLWIRE, _OFFLOAD = ("toolwire", "--drafts=off"), "--kv-offloading-size=256"
SETUPS = {
    "vllm": Setup("`vllm serve`", _VLLM, True),
    "tuned": Setup("vLLM, hand-tuned", (*_VLLM, *_TUNING, "--max-num-active-seqs=6"), True),
    "toolwire": Setup("toolwire, no drafts", _TOOLWIRE, True),
    "drafts": Setup("toolwire", ("toolwire",)),
    "vllm-offload": Setup("vLLM, offloading", (*_VLLM, _OFFLOAD)),
    "offload": Setup("toolwire, offloading, no drafts", (*_TOOLWIRE, _OFFLOAD)),
    "front-ends": Setup("toolwire, 2 front ends, no drafts", (*_TOOLWIRE, "--api-server-count=2")),
}
_COLUMNS = {
    "makespan": ("Makespan", ".0f"),
    "of_vllm": ("Of vLLM's", ".2f"),
    "of_tuned": ("Of hand-tuned", ".2f"),
    "prefilled": ("Prefilled, over the least", ".2f"),
    "median_job": ("Median job", ".0f"),
    "worst_wait": ("Worst wait", ".0f"),
    "question_wait": ("Short requests' wait, p95", ".1f"),
    "late_seconds": ("Lost to a busy host", ".0f"),
}


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("the part fleet").add_argument
    add("--scenario", choices=SCENARIOS, nargs="+", help="a pressure or a mix (default: each)")
    add("--fleet-server", choices=SETUPS, nargs="+", help="default: each")
    add("--seed", type=int, default=1, help="of the agents' plans (%(default)s)")
    add("--speed", type=positive, default=5, help="modelled seconds in a second (%(default)s)")
    add("--cache-tokens", type=positive, help="default: 150,000, or what --base-url reports")
    add("--keep", type=Path, metavar="FILE", help="keep results here, and run only what it lacks")


def table(results: Mapping[tuple[str, str], Figures]) -> str:
    """Takes them by scenario and server. Times are seconds."""
    rows = []
    for (scenario, server), own in results.items():
        figures = dict(own)
        if "prefilled_tokens" in own:
            figures["prefilled"] = own["prefilled_tokens"] / own["least_tokens"]
        for peer in "vllm", "tuned":
            if theirs := results.get((scenario, peer)):
                figures[f"of_{peer}"] = own["makespan"] / theirs["makespan"]
        rows.append((scenario, SETUPS[server].label if server in SETUPS else server, figures))
    shown = {name: column for name, column in _COLUMNS.items() if any(name in r[2] for r in rows)}
    return markdown(
        ["Scenario", "Server", *(title for title, _ in shown.values())],
        (
            [*names, *(format(own[n], form) if n in own else "" for n, (_, form) in shown.items())]
            for *names, own in rows
        ),
    )
