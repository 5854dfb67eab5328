"""Tell the model in a few lines what a search for tools can find."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import accumulate

from toolwire.models.request.conversation import OfferedTool, ToolGroup

_MOST_GROUPS, _MOST_NAMES, _MOST_ABOUT = 2000, 400, 200
"""In characters."""


def with_hint(search: OfferedTool, deferred: Iterable[OfferedTool]) -> OfferedTool:
    groups: dict[ToolGroup, list[str]] = {}
    loose: list[str] = []
    for tool in deferred:
        prefix = tool.name.rpartition("__")[0]  # How clients name the tools of an MCP server.
        if group := tool.group or (prefix and ToolGroup(prefix)):
            groups.setdefault(group, []).append(tool.name.removeprefix(f"{group.name}__"))
        else:
            loose.append(tool.name)
    lines = [f"- {group.name}: {_about(group, names)}" for group, names in groups.items()]
    lines = _some(lines, _MOST_GROUPS)
    lines += [f"- {', '.join(_some(loose, _MOST_NAMES))}"] if loose else []
    if not lines:
        return search
    hint = "\n".join(["It can find tools for:", *lines])
    return replace(search, description=" ".join(filter(None, [search.description, hint])))


def _about(group: ToolGroup, names: Sequence[str]) -> str:
    told = " ".join(group.description.split())[:_MOST_ABOUT]
    return told or ", ".join(_some(names, _MOST_ABOUT // 2))


def _some(texts: Sequence[str], most: int) -> list[str]:
    count = max(sum(size <= most for size in accumulate(map(len, texts))), 1)
    return [*texts[:count], *([f"and {len(texts) - count} more"] if texts[count:] else [])]
