"""Ask the user whether a call may run. A change to a file is shown as a diff."""

import difflib
import json
import re
from collections.abc import Iterator

from rich.console import Console

from toolwire.agent import Tool, ToolCall, ToolError
from toolwire.agent.tools.builtins.files import Change, Files
from toolwire.agent.tools.builtins.web import Web, host_of
from toolwire.cli.agent import terminal
from toolwire.cli.printing import harmless

_STYLES = {"+": "green", "-": "red", "@": "cyan"}


async def approve(tool: Tool, call: ToolCall) -> bool:
    """Raises ToolError with the user's reason, or for a change that could not be made."""
    # Not by name, since a tool of the user's own may have that of a built-in one.
    owner = getattr(tool.function, "__self__", None)
    subject, flag = json.dumps(call.arguments, ensure_ascii=False), "--yes"
    if isinstance(owner, Web):
        host = host_of(call.arguments["url"])
        subject, flag = f"{subject}, and any other URL on {host}", f"--allow-host {host} or --yes"
    if not terminal.has_terminal():
        terminal.say(
            f"{call.name} needs approval, and there is no terminal to ask. {flag} gives it."
        )
        return False
    if isinstance(owner, Files):
        _, keywords = tool.bind(call.arguments, validate=True, require_object=True)
        plan = owner.plan_edit if tool.function == owner.edit_file else owner.plan_write
        change = plan(**keywords)
        subject, console = json.dumps(change.name, ensure_ascii=False), Console(stderr=True)
        for line in diff(change):
            console.out(harmless(line), style=_STYLES.get(line[:1]), highlight=False)
    answer = await terminal.ask(f"Allow {call.name} {subject}? Or say why not. [y/N]")
    if answer.lower() in ("y", "yes", "n", "no", ""):
        return answer.lower().startswith("y")
    raise ToolError("denied", f"The user did not approve this {call.name} call, and said: {answer}")


def diff(change: Change) -> Iterator[str]:
    """All of it, since what is not shown would be approved too."""
    name = json.dumps(change.name, ensure_ascii=False)[1:-1]
    before, after = (re.findall(r".*\n|.+", text or "") for text in (change.before, change.after))
    older = "/dev/null" if change.before is None else name
    for line in difflib.unified_diff(before, after, older, name):
        yield line.removesuffix("\n").removesuffix("\r")
        if not line.endswith("\n"):
            yield "\\ No newline at end of file"
    if before == after:
        yield f"{name} would {'be empty' if change.before is None else 'stay as it is'}."
