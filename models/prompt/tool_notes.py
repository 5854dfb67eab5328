"""Show a tool where it was added or removed, so that the prompt before it stays cached."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

from toolwire.models.request.conversation import Message, ToolChange
from toolwire.parsers import Format, describe_tools

_ADDED = "You can now also call these tools, in the same way as the others:"
_REMOVED = "These tools can no longer be called:"


def with_tool_notes(
    messages: Sequence[Message],
    changes: Mapping[int, Sequence[ToolChange]],
    format: Format,
    is_taught: bool,
) -> list[Message]:
    """Takes what is escaped. A template that is given no tools teaches no call syntax."""
    noted = list(messages)
    for at in sorted(changes.keys() & range(len(noted))):
        final = {change.name: change.tool for change in changes[at]}
        added = [tool.definition() for tool in final.values() if tool]
        removed = [name for name, tool in final.items() if name and not tool]
        texts = [noted[at].content, removed and f"{_REMOVED} {', '.join(removed)}"]
        if added and is_taught:
            lines = (json.dumps(definition, ensure_ascii=False) for definition in added)
            texts.append("\n".join([_ADDED, *lines]))
        elif added:
            texts.append(describe_tools(format, added))
            is_taught = True
        noted[at] = replace(noted[at], content="\n\n".join(text for text in texts if text))
    return noted
