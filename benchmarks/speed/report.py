"""One group's figures for a family as a table, and the front ends' for all as a chart."""

from pathlib import Path

from benchmarks.speed.figures import Figures, Over, Row
from benchmarks.speed.servers import SERVERS
from benchmarks.speed.workloads import ROWS

CHARTED = ("toolwire", "python", "rust")


def table(
    title: str, rows: dict[str, Row], peers: tuple[str, ...], figures: dict[str, Figures]
) -> str:
    """Ratios and targets are left out where a server that they need was not measured."""
    ours = figures.get("toolwire")
    measured = [peer for peer in peers if ours and peer in figures]
    header = [title, *map(_label, figures), *(f"of {_label(peer)}" for peer in measured), "Target"]
    lines = [header, ["---"] * len(header)]
    for name, row in rows.items():
        values = [_shown(row, each[name]) if name in each else "" for each in figures.values()]
        ratios = [_ratio(ours[name], figures[p][name]) if row.has_ratio else "" for p in measured]
        target = ""
        if row.most_of_peer and peers[-1] in measured:
            limit = row.most_of_peer * figures[peers[-1]][name]
            target = _verdict(f"{row.most_of_peer} of {_label(peers[-1])}", ours[name], limit)
        elif row.most and ours:
            target = _verdict(row.form.format(row.most), ours[name], row.most)
        lines.append([row.label, *values, *ratios, target])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _label(server: str) -> str:
    return SERVERS[server].label if server in SERVERS else server


def _shown(row: Row, value: float) -> str:
    return f"over {value / 1000:.3g} s" if isinstance(value, Over) else row.form.format(value)


def _ratio(ours: float, theirs: float) -> str:
    if theirs <= 0 or (isinstance(ours, Over) and isinstance(theirs, Over)):
        return ""
    bound = "over " if isinstance(ours, Over) else "under " if isinstance(theirs, Over) else ""
    return f"{bound}{ours / theirs:.{3 if ours < theirs / 50 else 2}f}"


def _verdict(target: str, value: float, limit: float) -> str:
    return f"≤ {target}: {'met' if value <= limit else 'MISSED'}"


def draw_chart(families: dict[str, dict[str, Figures]], path: Path) -> None:
    from matplotlib import pyplot

    names = [name for name, row in ROWS.items() if row.most_of_peer]
    pyplot.rcParams["svg.fonttype"] = "none"
    figure, panels = pyplot.subplots(
        1, len(families), sharey=True, squeeze=False, figsize=(10, 3.6), layout="constrained"
    )
    for panel, (family, figures) in zip(panels[0], families.items(), strict=True):
        for offset, server in enumerate(CHARTED):
            shares = [figures[server][name] / figures["python"][name] for name in names]
            places = [row + (offset - 1) / 4 for row in range(len(names))]
            color = ["C0", "0.75", "C1"][offset]
            panel.barh(places, shares, 1 / 4, label=_label(server), color=color)
        panel.set(title=family, xlabel="share of vLLM's Python front end (less is better)")
    panels[0][0].set_yticks(range(len(names)), [ROWS[name].label for name in names])
    panels[0][0].invert_yaxis()
    figure.legend(*panel.get_legend_handles_labels(), loc="outside upper right", ncols=3)
    figure.savefig(path, metadata={"Date": None})
