"""The figures of one family as a table, and those of all as a chart."""

from pathlib import Path
from typing import NamedTuple

from benchmarks.speed.compare import SERVERS
from benchmarks.speed.workloads import Figures


class Row(NamedTuple):
    label: str
    form: str
    most_of_rust: float | None = None
    most: float | None = None
    is_cost: bool = False


ROWS = {
    "token_cpu": Row("CPU per streamed token, 32 streams", "{:.0f} µs", 1.5),
    "turn_first_output": Row("First output of a turn, 100k tokens of history", "{:.0f} ms", 1.1),
    "turn_cpu": Row("CPU for that turn", "{:.0f} ms", 1.2),
    "cold_first_output": Row("First output, history never seen", "{:.0f} ms", 1.2),
    "memory": Row("Front-end memory", "{:,.0f} MB", 2.5),
    "all_token_cpu": Row("All processes: CPU per streamed token", "{:.0f} µs", is_cost=True),
    "all_turn_cpu": Row("All processes: CPU for that turn", "{:.0f} ms", is_cost=True),
    "all_memory": Row("All processes: memory", "{:,.0f} MB", 1),
    "argument_growth": Row("CPU per token, 80 kB argument over 8 kB", "{:.2f}", most=1.2),
    "prefilled_again": Row("Generated tokens prefilled again", "{:.0f}%", most=10),
    "history_growth": Row("CPU per turn, 10 times the history", "{:.1f}×"),
    "tools_growth": Row("CPU per turn, 10 times the tools", "{:.1f}×"),
    "streams_growth": Row("CPU per token, 10 times the streams", "{:.1f}×"),
}


def table(family: str, figures: dict[str, Figures]) -> str:
    lines = [[family, *SERVERS, "of Python", "of Rust", "Target"], ["---"] * (len(SERVERS) + 4)]
    for name, row in ROWS.items():
        ours, python, rust, _ = values = [figures[server][name] for server in SERVERS]
        ratios, target = ["", ""], ""
        if row.most_of_rust or row.is_cost:
            ratios = [f"{ours / python:.2f}", f"{ours / rust:.2f}"]
        if row.most_of_rust:
            target = _verdict(f"{row.most_of_rust} of Rust", ours / rust, row.most_of_rust)
        elif row.most:
            target = _verdict(row.form.format(row.most), ours, row.most)
        lines.append([row.label, *map(row.form.format, values), *ratios, target])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _verdict(target: str, value: float, limit: float) -> str:
    return f"≤ {target}: {'met' if value <= limit else 'MISSED'}"


def draw_chart(families: dict[str, dict[str, Figures]], path: Path) -> None:
    from matplotlib import pyplot

    names = [name for name, row in ROWS.items() if row.most_of_rust]
    pyplot.rcParams["svg.fonttype"] = "none"
    figure, panels = pyplot.subplots(
        1, len(families), sharey=True, squeeze=False, figsize=(10, 3.6), layout="constrained"
    )
    for panel, (family, figures) in zip(panels[0], families.items(), strict=True):
        for offset, server in enumerate(SERVERS[:3]):
            shares = [figures[server][name] / figures["vLLM Python"][name] for name in names]
            places = [row + (offset - 1) / 4 for row in range(len(names))]
            panel.barh(places, shares, 1 / 4, label=server, color=["C0", "0.75", "C1"][offset])
        panel.set(title=family, xlabel="share of vLLM's Python front end (less is better)")
    panels[0][0].set_yticks(range(len(names)), [ROWS[name].label for name in names])
    panels[0][0].invert_yaxis()
    figure.legend(*panel.get_legend_handles_labels(), loc="outside upper right", ncols=3)
    figure.savefig(path, metadata={"Date": None})
