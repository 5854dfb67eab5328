"""Ask for one streamed tool call in each dialect, and read the answer back."""

import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple

from tests.kit.client import Json, Reply, absorb, tool

TOOL = tool("write", path="string", text="string")
_FUNCTION = TOOL["function"]


@dataclass
class Answer:
    thought: str = ""
    text: str = ""
    name: str = ""
    arguments: str = ""
    is_finished: bool = False


class Dialect(NamedTuple):
    path: str
    body: Callable[[list[Json]], Json]
    read: Callable[[Iterable[Json]], Answer]


def events(stream: bytes) -> list[Json]:
    return [json.loads(line[6:]) for line in stream.split(b"\n") if line.startswith(b"data: {")]


def read_chat(chunks: Iterable[Json], key: str = "delta") -> Answer:
    reply = Reply(200)
    for chunk in chunks:
        absorb(reply, chunk, key)
    names = "".join(call["name"] for call in reply.calls)
    arguments = "".join(piece for call in reply.calls for piece in call["arguments"])
    return Answer(reply.reasoning, reply.content, names, arguments, reply.finish == "tool_calls")


def _read_responses(stream: Iterable[Json]) -> Answer:
    answer = Answer()
    for event in stream:
        match event["type"]:
            case "response.reasoning_text.delta":
                answer.thought += event["delta"]
            case "response.output_text.delta":
                answer.text += event["delta"]
            case "response.output_item.added":
                answer.name += event["item"].get("name", "")
            case "response.function_call_arguments.delta":
                answer.arguments += event["delta"]
            case "response.completed":
                answer.is_finished = True
    return answer


def _read_messages(stream: Iterable[Json]) -> Answer:
    answer = Answer()
    for event in stream:
        delta = event.get("delta", {})
        answer.thought += delta.get("thinking", "")
        answer.text += delta.get("text", "")
        answer.name += event.get("content_block", {}).get("name", "")
        answer.arguments += delta.get("partial_json", "")
        answer.is_finished |= delta.get("stop_reason") == "tool_use"
    return answer


CHAT = Dialect(
    "/v1/chat/completions", lambda turns: {"messages": turns, "tools": [TOOL]}, read_chat
)
DIALECTS = (
    CHAT,
    Dialect(
        "/v1/responses",
        # The store is bounded, but would still be filling when the run ends.
        lambda turns: {
            "input": turns,
            "tools": [{"type": "function", **_FUNCTION}],
            "store": False,
        },
        _read_responses,
    ),
    Dialect(
        "/v1/messages",
        lambda turns: {
            "messages": turns,
            "tools": [{"name": _FUNCTION["name"], "input_schema": _FUNCTION["parameters"]}],
            "max_tokens": 4096,
        },
        _read_messages,
    ),
)
