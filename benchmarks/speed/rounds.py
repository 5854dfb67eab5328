"""What a round of the server's tool loop costs on a long history, and what a client's loop does."""

import json
import statistics
import sys
import tempfile
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks.speed import material
from benchmarks.speed.figures import markdown
from benchmarks.speed.servers import VLLM_PARSERS, Subject, launched
from tests.kit import standins
from tests.kit.client import Json, as_message, tool
from tests.kit.searxng import running_searxng

_ROUNDS, _FILES = 20, 110


def measure(args: Namespace) -> str:
    rows = []
    for family in args.family or VLLM_PARSERS:
        with tempfile.TemporaryDirectory() as folder, running_searxng() as web:
            standins.write(standins.STAND_INS[family], Path(folder))
            for name, label, loop, flags in [
                ("toolwire", "toolwire's own", _on_the_server, ("--web-search-url", web.url)),
                ("toolwire", "A client's, on toolwire", _in_the_client, ()),
                ("python", "A client's, on vLLM's Python front end", _in_the_client, ()),
            ]:
                if args.server and name not in args.server:
                    continue
                print(f"rounds, {family}, {label}", file=sys.stderr)
                with launched(name, folder, family, *flags) as subject:
                    subject.server.wait_until_ready()
                    web.answer = lambda cue: (200, [{"url": "https://a.example", "content": cue}])
                    runs = [_a_round(subject, loop) for _ in range(args.repeats)]
                seconds, tokens = map(statistics.median, zip(*runs, strict=True))
                rows.append([family, label, f"{tokens:,.0f}", f"{seconds * 1000:.1f} ms"])
                print(*rows[-1], file=sys.stderr)
    return markdown(("Family", "Loop", "Prompt tokens", "Front end's CPU a round"), rows)


def _a_round(
    subject: Subject, loop: Callable[[Subject, list[Json], int], int]
) -> tuple[float, int]:
    """A loop of one round is taken off, so that reading the request is not counted."""
    run = partial(loop, subject, material.history(_FILES))
    tokens, marks = run(1), []
    for rounds in 1, _ROUNDS + 1:
        before = sum(subject.front_end.cpu_times()[:2])
        run(rounds)
        marks.append(sum(subject.front_end.cpu_times()[:2]) - before)
    return (marks[1] - marks[0]) / _ROUNDS, tokens


def _script(subject: Subject, rounds: int) -> str:
    """Each search asks for the next round's cue, which its result then shows."""
    cue = subject.server.cue("Done.</think>\n\nDone.")
    for _ in range(rounds - 1):
        cue = subject.server.cue(
            material.model_output(subject.family, "web_search", {"query": cue})
        )
    return cue


def _on_the_server(subject: Subject, history: list[Json], rounds: int) -> int:
    items = [item for message in history for item in _items(message)]
    items.append({"role": "user", "content": _script(subject, rounds)})
    body = {"input": items, "tools": [{"type": "web_search"}], "store": False}
    reply = json.load(subject.server.send("POST", "/v1/responses", body))
    assert sum(item["type"] == "web_search_call" for item in reply["output"]) == rounds - 1
    return reply["usage"]["input_tokens"] // rounds


def _items(message: Json) -> list[Json]:
    if call_id := message.get("tool_call_id"):
        return [{"type": "function_call_output", "call_id": call_id, "output": message["content"]}]
    calls = message.get("tool_calls", ())
    return [{"type": "function_call", "call_id": c["id"], **c["function"]} for c in calls] or [
        message
    ]


def _in_the_client(subject: Subject, history: list[Json], rounds: int) -> int:
    messages = [*history, {"role": "user", "content": _script(subject, rounds)}]
    tools = [tool("web_search", query="string")]
    while (reply := subject.server.chat(messages=messages, tools=tools)).calls:
        (call,) = reply.calls
        found = material.result(call["id"], json.loads(call["arguments"])["query"])
        messages += as_message(reply), found
    assert len(messages) == len(history) + 2 * rounds - 1
    return reply.usage["prompt_tokens"]
