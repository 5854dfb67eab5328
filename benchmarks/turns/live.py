"""Recorded histories against a running server, whose real model writes its own turns."""

import time
from collections.abc import Sequence
from itertools import islice
from pathlib import Path

import openai
from prometheus_client.parser import text_string_to_metric_families

from benchmarks.speed.figures import markdown
from benchmarks.turns import recorded
from benchmarks.turns.modelled import CONVERSATIONS, TURNS


def run_turns(client: openai.OpenAI, model: str, traces: Sequence[Path], max_tokens: int) -> str:
    """Nothing else may use the server meanwhile, since the steps are all that its engine takes."""
    rows = []
    for trace in traces:
        before, start, counts = _steps(client), time.monotonic(), []
        for conversation in recorded.conversations(trace, CONVERSATIONS):
            for body in islice(recorded.requests(conversation), TURNS):
                reply = client.chat.completions.create(
                    model=model,
                    messages=[],
                    extra_body=body,
                    max_completion_tokens=max_tokens,
                    temperature=0,
                )
                counts.append(reply.usage.completion_tokens)
        seconds, steps, tokens = time.monotonic() - start, _steps(client) - before, sum(counts)
        rows.append([trace.name.partition(".")[0], str(len(counts)), f"{tokens:,}"])
        rows[-1].append(f"{steps / tokens:.2f}" if steps else "not reported")
        rows[-1].append(f"{1000 * seconds / max(tokens, 1):.1f}")
    return markdown(["Trace", "Turns", "Tokens", "Steps a token", "Milliseconds a token"], rows)


def _steps(client: openai.OpenAI) -> float:
    url = f"{str(client.base_url).rstrip('/').removesuffix('/v1')}/metrics"
    families = text_string_to_metric_families(client.get(url, cast_to=str))
    samples = (sample for family in families for sample in family.samples)
    return sum(each.value for each in samples if each.name == "vllm:iteration_tokens_total_count")
