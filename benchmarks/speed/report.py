"""One group's figures as a table, and the front ends' as a chart."""

from pathlib import Path

from benchmarks.speed.figures import Figures, Over, Row, markdown
from benchmarks.speed.servers import SERVERS
from benchmarks.speed.workloads import ROWS

CHARTED = ("toolwire", "python", "rust")


def table(rows: dict[str, Row], peer: str, families: dict[str, dict[str, Figures]]) -> str:
    """A cell has each family's figure. Ratios need both toolwire and the peer."""
    runs = list(families.values())
    servers = list(dict.fromkeys(server for run in runs for server in run))
    has_ratios = {"toolwire", peer} <= set(servers)
    header = [" / ".join(f"`{family}`" for family in families), *map(_label, servers)]
    lines = []
    for name, row in rows.items():
        found = {each: [run[each].get(name) for run in runs if each in run] for each in servers}
        cells = [row.label, *(_shown(row, values) for values in found.values())]
        if has_ratios:
            ratios = map(_ratio, found["toolwire"], found[peer])
            cells.append(" / ".join(ratios) if row.has_ratio else "")
        lines.append(cells)
    return markdown(header + [f"Of {_label(peer)}"] * has_ratios, lines)


def _label(server: str) -> str:
    return SERVERS[server].label if server in SERVERS else server


def _shown(row: Row, values: list[float | None]) -> str:
    if None in values:
        return ""
    number, _, unit = row.form.partition("}")
    texts = ("over " * isinstance(each, Over) + (number + "}").format(each) for each in values)
    return " / ".join(texts) + unit


def _ratio(ours: float, theirs: float) -> str:
    if theirs <= 0 or (isinstance(ours, Over) and isinstance(theirs, Over)):
        return "-"
    bound = "over " if isinstance(ours, Over) else "under " if isinstance(theirs, Over) else ""
    return f"{bound}{ours / theirs:.{3 if ours < theirs / 50 else 2}f}"


def draw_chart(families: dict[str, dict[str, Figures]], path: Path) -> None:
    from matplotlib import pyplot

    names = (
        "token_cpu",
        "turn_first_output",
        "turn_cpu",
        "cold_first_output",
        "memory",
        "all_memory",
    )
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
