"""One conversation, given as Chat Completions' messages, in the body of each interface."""

import json
from collections.abc import Callable, Iterator
from typing import NamedTuple

from tests.kit.client import Json

MAX_TOKENS = 2000


class Interface(NamedTuple):
    path: str
    body: Callable[[list[Json], list[Json]], Json]  # From messages and tools.


def _chat(messages: list[Json], tools: list[Json]) -> Json:
    return {"messages": messages, "max_tokens": MAX_TOKENS} | ({"tools": tools} if tools else {})


def _responses(messages: list[Json], tools: list[Json]) -> Json:
    return {
        "input": [item for message in messages for item in _items(message)],
        "tools": [{"type": "function", **tool["function"]} for tool in tools],
        "max_output_tokens": MAX_TOKENS,
        "store": False,
    }


def _items(message: Json) -> Iterator[Json]:
    if message["role"] == "tool":
        call_id, output = message["tool_call_id"], message["content"]
        yield {"type": "function_call_output", "call_id": call_id, "output": output}
    elif message["content"]:
        yield {"role": message["role"], "content": message["content"]}
    for call in message.get("tool_calls", ()):
        yield {"type": "function_call", "call_id": call["id"], **call["function"]}


def _messages(messages: list[Json], tools: list[Json]) -> Json:
    offered = [
        {
            "name": each["name"],
            "description": each["description"],
            "input_schema": each["parameters"],
        }
        for each in (tool["function"] for tool in tools)
    ]
    return {"messages": list(map(_turn, messages)), "tools": offered, "max_tokens": MAX_TOKENS}


def _turn(message: Json) -> Json:
    if message["role"] == "tool":
        result = {"tool_use_id": message["tool_call_id"], "content": message["content"]}
        return {"role": "user", "content": [{"type": "tool_result", **result}]}
    uses = [
        {
            "type": "tool_use",
            "id": call["id"],
            "name": call["function"]["name"],
            "input": json.loads(call["function"]["arguments"]),
        }
        for call in message.get("tool_calls", ())
    ]
    return {"role": message["role"], "content": uses or message["content"]}


CHAT = Interface("/v1/chat/completions", _chat)
RESPONSES = Interface("/v1/responses", _responses)
MESSAGES = Interface("/v1/messages", _messages)
