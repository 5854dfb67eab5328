"""Whether each server is up, and its own series, so that one scrape serves the dashboard."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from types import SimpleNamespace

import httpx2
from prometheus_client import Metric, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from toolwire.models.engines.presence import presence
from toolwire.models.engines.remote.servers import RemoteServer

_SECONDS = 3
_PASSED_ON = (
    "num_requests_(?:running|waiting)|kv_cache_usage_perc|num_preemptions_total"
    "|(?:prompt|generation)_tokens_total|prefix_cache_(?:hits|queries)_total"
    "|inter_token_latency_seconds(?:_bucket|_count|_sum)?"
)


def of_child(client: httpx2.Client, child: RemoteServer) -> bytes:
    """All of them, since nobody else can reach it."""
    return presence("engine", {"0": bool(child.endpoint)}) + _lines(client, r"\w+", child).encode()


def of_servers(client: httpx2.Client, servers: Sequence[RemoteServer]) -> bytes:
    families: dict[str, Metric] = {}
    with ThreadPoolExecutor(len(servers)) as threads:
        texts = threads.map(partial(_lines, client, _PASSED_ON), servers)
    for server, text in zip(servers, texts, strict=True):
        with suppress(ValueError):
            for read in text_string_to_metric_families(text):
                family = Metric(read.name, read.documentation, read.type)
                families.setdefault(read.name, family).samples += [
                    one._replace(labels=one.labels | {"url": server.url}) for one in read.samples
                ]
    up = presence("url", {server.url: bool(server.endpoint) for server in servers})
    return up + generate_latest(SimpleNamespace(collect=families.values))


def _lines(client: httpx2.Client, names: str, server: RemoteServer) -> str:
    with suppress(httpx2.HTTPError):
        if server.endpoint:
            text = client.get(f"{server.url}/metrics", timeout=_SECONDS).text
            return "".join(re.findall(rf"(?m)^(?:# \w+ )?vllm:(?:{names})[ {{].*\n", text))
    return ""
