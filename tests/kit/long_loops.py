"""An agent's long tool loop under each way of fitting the context, on a hermes stand-in."""

import json
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from tests.kit.client import Client, Json

CONTEXT, TURNS = 8192, 200
TASK = "Read every page of the atlas."
ASKS_FOR_SUMMARY = "Write a summary"
_SCHEMA = {"type": "object", "properties": {"page": {"type": "integer"}}, "required": ["page"]}
_WORDS = [
    "river",
    "hill",
    "road",
    "town",
    "lake",
    "field",
    "bridge",
    "forest",
    "north",
    "south",
    "east",
    "west",
    "old",
    "new",
]
_NEW_TOKENS = 360
"""The most that a turn adds: a call, its page, and the rest of a block of the cache."""
_CLIENT_LIMIT = 6000
"""A client that asks for summaries itself does so after a prompt of this size."""


@dataclass
class Tally:
    prompts: list[int] = field(default_factory=list)
    """Of each turn, in tokens."""
    hits: int = 0
    """How many turns found all in the cache but what they added."""
    tokens: int = 0
    cached: int = 0
    """These two include the prompts of summaries."""

    def add(self, tokens: int, cached: int) -> None:
        self.tokens, self.cached = self.tokens + tokens, self.cached + cached

    def add_turn(self, tokens: int, cached: int, is_summarised: bool) -> None:
        self.hits += bool(self.prompts) and not is_summarised and tokens - cached <= _NEW_TOKENS
        self.prompts.append(tokens)
        self.add(tokens, cached)


def _post(server: Client, path: str, body: Json) -> Json:
    with server.send("POST", path, body) as response:
        reply: Json = json.load(response)
    if response.status != 200:
        raise RuntimeError(f"a turn has failed: {reply}")
    return reply


def _page(server: Client, number: int, thinks: bool = False) -> str:
    """About 200 tokens, which end in the cue for the next call or for a summary."""
    words = " ".join(random.Random(number).choices(_WORDS, k=180))
    call = json.dumps({"name": "read", "arguments": {"page": number + 1}})
    thought = f"<think>\nPage {number}: {words[:150]}\n</think>\n\n" if thinks else ""
    said = f"{thought}<tool_call>\n{call}\n</tool_call>"
    summary = f"Pages 1 to {number} are read. {words} {server.cue(said, per_step=512)}"
    return f"{words} {server.cue(said, per_step=512, instead={ASKS_FOR_SUMMARY: summary})}"


def _responses(
    server: Client, turns: int, asks: str = "", is_stored: bool = False, **fields
) -> Tally:
    tools = [{"type": "function", "name": "read", "parameters": _SCHEMA}]
    fixed = {"instructions": "You read atlases.", "tools": tools, "store": is_stored}
    items, tally = [{"role": "user", "content": f"{TASK} {_page(server, 0)}"}], Tally()

    def counts(reply: Json) -> tuple[int, int]:
        return reply["usage"]["input_tokens"], reply["usage"]["input_tokens_details"][
            "cached_tokens"
        ]

    for number in range(1, turns + 1):
        if is_due := bool(asks and tally.prompts and tally.prompts[-1] > _CLIENT_LIMIT):
            more = [] if asks.endswith("compact") else [{"type": "compaction_trigger"}]
            reply = _post(server, asks, fixed | {"input": items + more})
            items = reply["output"]
            tally.add(*counts(reply))
        reply = _post(server, "/v1/responses", fixed | fields | {"input": items})
        *_, call = output = reply["output"]
        tally.add_turn(*counts(reply), is_due or output[0]["type"] == "compaction")
        result = {"type": "function_call_output", "call_id": call["call_id"]}
        items = [*([] if is_stored else items + output), result | {"output": _page(server, number)}]
        fields |= {"previous_response_id": reply["id"]} if is_stored else {}
    return tally


def _messages(server: Client, turns: int, *edits: str) -> Tally:
    """Without edits, the client asks for summaries. With thinking, the user speaks now and then."""
    thinks = "clear_thinking_20251015" in edits
    tools = [{"name": "read", "input_schema": _SCHEMA}]
    fixed = {"system": "You read atlases.", "tools": tools, "max_tokens": 1024}
    fields = {"context_management": {"edits": [{"type": kind} for kind in edits]}}
    messages: list[Json] = [{"role": "user", "content": f"{TASK} {_page(server, 0, thinks)}"}]
    tally = Tally()

    def counts(usage: Json) -> tuple[int, int]:
        return usage["input_tokens"] + (cached := usage["cache_read_input_tokens"]), cached

    def send(more: Json) -> Json:
        reply = _post(server, "/v1/messages", fixed | more | {"messages": messages})
        for step in reply["usage"].get("iterations", ()):
            if step["type"] == "compaction":
                tally.add(*counts(step))
        return reply

    for number in range(1, turns + 1):
        if is_due := bool(not edits and tally.prompts and tally.prompts[-1] > _CLIENT_LIMIT):
            reply = send({"compaction": {"type": "summarize"}})
            messages = [{"role": "assistant", "content": reply["content"]}]
        *_, call = content = (reply := send(fields))["content"]
        tally.add_turn(*counts(reply["usage"]), is_due or content[0]["type"] == "compaction")
        page = _page(server, number, thinks)
        result = {"type": "tool_result", "tool_use_id": call["id"], "content": page}
        messages += {"role": "assistant", "content": content}, {"role": "user", "content": [result]}
        if thinks and not number % 25:
            messages += (
                {"role": "assistant", "content": "More?"},
                {"role": "user", "content": "Yes."},
            )
    return tally


def _edits(*edits: str) -> Callable[[Client, int], Tally]:
    return lambda server, turns: _messages(server, turns, *edits)


WAYS: dict[str, Callable[[Client, int], Tally]] = {
    "truncation": partial(_responses, truncation="auto"),
    "truncation, previous_response_id": partial(_responses, is_stored=True, truncation="auto"),
    "clear_tool_uses": _edits("clear_tool_uses_20250919"),
    "clear_thinking, clear_tool_uses": _edits(
        "clear_thinking_20251015", "clear_tool_uses_20250919"
    ),
    "compact_20260112": _edits("compact_20260112"),
    "summarize": _edits(),
    "compact_threshold": partial(
        _responses, is_stored=True, context_management=[{"type": "compaction"}]
    ),
    "compaction_trigger": partial(_responses, asks="/v1/responses"),
    "/responses/compact": partial(_responses, asks="/v1/responses/compact"),
}
