"""Recorded conversations as requests. A trace has one a line, with `tools` and `messages`."""

import json
import lzma
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

from tests.kit.client import Json


def conversations(trace: Path, count: int) -> list[Json]:
    with (lzma.open if trace.suffix == ".xz" else open)(trace, "rt") as lines:
        return [json.loads(line) for line in islice(lines, count)]


def requests(conversation: Json, cue: Callable[[str], str] | None = None) -> Iterator[Json]:
    """One for each of the assistant's turns. With `cue`, a scripted model then writes that turn."""
    messages = [
        {name: value for name, value in message.items() if name != "reasoning_content"}
        for message in conversation["messages"]
    ]
    for at, message in enumerate(messages[1:], 1):
        if message["role"] == "assistant" != (last := messages[at - 1])["role"]:
            if cue:
                last["content"] = f"{last['content']} {cue(_as_written(message))}"
            yield {
                "messages": messages[:at],
                "tools": conversation["tools"],
                "chat_template_kwargs": {"enable_thinking": False},
            }


def _as_written(message: Json) -> str:
    parts = [message.get("content")]
    for function in (call["function"] for call in message.get("tool_calls", ())):
        call = {"name": function["name"], "arguments": json.loads(function["arguments"])}
        parts.append(f"<tool_call>\n{json.dumps(call, ensure_ascii=False)}\n</tool_call>")
    return "\n".join(filter(None, parts))
