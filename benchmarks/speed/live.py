"""Run the agent's turns against any OpenAI-compatible server, with a real model."""

import statistics
import time

import openai

from benchmarks.speed import material
from benchmarks.speed.workloads import prefilled_again
from tests.kit.client import Json, Reply, absorb, as_message


def run_agent(client: openai.OpenAI, model: str, files: int, turns: int, max_tokens: int) -> str:
    messages, replies = material.history(files), []
    for _ in range(turns + 1):
        reply = _ask(client, model, messages, max_tokens)
        replies.append(reply)
        if reply.calls and reply.finish != "length":
            messages.append(as_message(reply))
            messages += [material.result(c["id"], material.source_file()) for c in reply.calls]
        else:
            messages.append({"role": "assistant", "content": reply.content})
            messages.append({"role": "user", "content": "Read the next file."})
    cold, *warm = (1000 * reply.first_output for reply in replies)
    usages = [reply.usage for reply in replies]
    lines = {
        "Prompt tokens": f"{usages[0]['prompt_tokens']:,} to {usages[-1]['prompt_tokens']:,}",
        "Turns that ended in a call": f"{sum(r.finish == 'tool_calls' for r in replies)} of "
        f"{len(replies)}",
        "First output, history never seen": f"{cold:.0f} ms",
        "First output of a later turn, median": f"{statistics.median(warm):.0f} ms",
        "Generated tokens prefilled again": describe_prefill(usages),
    }
    return "\n".join(f"{label}: {value}" for label, value in lines.items())


def describe_prefill(usages: list[Json]) -> str:
    """With the counts, since the share is high for any reply that is shorter than a block."""
    if not any(usage.get("prompt_tokens_details") for usage in usages):
        return "unknown: the server reports no cached tokens"
    percent = prefilled_again(usages)
    generated = statistics.mean(usage["completion_tokens"] for usage in usages[:-1])
    return (
        f"{percent:.0f}%, or {generated * percent / 100:.0f} a turn for {generated:.0f} generated. "
        "That includes its last, partial cache block"
    )


def _ask(client: openai.OpenAI, model: str, messages: list[Json], max_tokens: int) -> Reply:
    reply, body = Reply(200), {"messages": messages, "tools": material.tools()}
    start = time.perf_counter()
    # In `extra_body`, the SDK does not spend the measured time on walking the history.
    for chunk in client.chat.completions.create(
        model=model,
        messages=[],
        extra_body=body,
        max_completion_tokens=max_tokens,
        temperature=0,
        stream=True,
        stream_options={"include_usage": True},
    ):
        absorb(reply, chunk.model_dump(), "delta")
        if not reply.first_output and (reply.content or reply.reasoning or reply.calls):
            reply.first_output = time.perf_counter() - start
    if not reply.usage:
        raise ValueError("the server's stream has no usage")
    for call in reply.calls:
        call["arguments"] = "".join(call["arguments"])
    return reply
