"""Fleets on a running toolwire or vLLM. Its model writes as much as planned, and no calls."""

import re
import time
from argparse import Namespace
from functools import partial

import openai

from benchmarks.fleet.clients import Fleet
from benchmarks.fleet.plans import TURN_MARKUP_TOKENS, plan
from benchmarks.fleet.scenarios import SCENARIOS, table
from tests.kit.client import Json, Reply, absorb

_CACHE_SIZE = re.compile(r'^vllm:cache_config_info\{.*\bkv_cache_size_tokens="(\d+)"', re.MULTILINE)


def run_fleets(client: openai.OpenAI, model: str, args: Namespace) -> str:
    size, results = args.cache_tokens or _cache_tokens(client), {}
    for scenario in args.scenario or [*SCENARIOS][:1]:
        pressure, mix = SCENARIOS[scenario]
        fleet = Fleet(partial(_ask, client, model))
        results[scenario, args.base_url] = figures = fleet.run(
            plan(pressure * size, args.seed, mix)
        )
        if any(details := [usage.get("prompt_tokens_details") or {} for usage in fleet.usages]):
            prompts = sum(usage["prompt_tokens"] for usage in fleet.usages)
            figures["prefilled_tokens"] = prompts - sum(
                d.get("cached_tokens") or 0 for d in details
            )
    return table(results)


def _cache_tokens(client: openai.OpenAI) -> int:
    url = str(client.base_url).rstrip("/").removesuffix("/v1")
    if not (sizes := _CACHE_SIZE.findall(client.get(f"{url}/metrics", cast_to=str))):
        raise ValueError("its /metrics do not give the cache's size; pass --cache-tokens")
    return sum(map(int, sizes))


def _ask(client: openai.OpenAI, model: str, messages: list[Json], tokens: int, *_: bool) -> Reply:
    reply, start = Reply(200), time.perf_counter()
    for chunk in client.chat.completions.create(
        model=model,
        messages=[],
        extra_body={"messages": messages, "ignore_eos": True},
        max_completion_tokens=tokens + TURN_MARKUP_TOKENS // 2,
        stream=True,
        stream_options={"include_usage": True},
    ):
        absorb(reply, chunk.model_dump(), "delta")
        if not reply.first_output and (reply.content or reply.reasoning or reply.finish):
            reply.first_output = time.perf_counter() - start
    if not reply.usage:
        raise ValueError("the server's stream has no usage")
    # As text, which no template drops from the history.
    reply.content, reply.reasoning = reply.reasoning + reply.content or ".", ""
    return reply
