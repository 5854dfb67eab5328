"""The parts of the benchmark. Each takes the command's arguments and gives a Markdown table."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial

from benchmarks.fleet import modelled as fleet
from benchmarks.interfaces import compare as interfaces
from benchmarks.speed import bystander, embeddings, fitting, rounds
from benchmarks.speed.compare import GROUPS
from benchmarks.speed.report import draw_chart, table
from benchmarks.speed.servers import VLLM_PARSERS
from benchmarks.turns import modelled


def _compared(name: str, args: Namespace) -> str:
    group = GROUPS[name]
    servers = list(dict.fromkeys(args.server or group.servers))
    # The images go to one model, whatever the family.
    families = ["SmolVLM"] if name == "images" else args.family or VLLM_PARSERS
    figures = {family: group.measure(servers, family, args.repeats) for family in families}
    if args.chart and name == "front-end":
        draw_chart(figures, args.chart)
    return table(group.rows, group.peer, figures)


PARTS: dict[str, Callable[[Namespace], str]] = {
    **{name: partial(_compared, name) for name in GROUPS},
    "interfaces": interfaces.measure,
    "fleet": fleet.compare,
    "turns": modelled.turns,
    "loads": modelled.loads,
    "stalls": modelled.stalls,
    "fitting": fitting.measure,
    "rounds": rounds.measure,
    "embeddings": embeddings.measure,
    "hostile": bystander.measure,
}
