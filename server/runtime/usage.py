"""Requests and tokens by name and model. Both labels hold only what the operator has written."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import product

from prometheus_client import Counter, Metric
from prometheus_client.core import CounterMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.samples import Sample
from starlette.datastructures import Headers

from toolwire.server.exchange import Exchange
from toolwire.server.runtime.service import Service

OUTCOMES = ("ok", "client_error", "limited", "overloaded", "server_error", "disconnected")
_REQUESTS = "toolwire_model_requests"
_TOKENS = {
    "toolwire_prompt_tokens": "Tokens of prompts, cached or not.",
    "toolwire_cached_tokens": "Tokens of prompts that the engine had in its cache.",
    "toolwire_generated_tokens": "Tokens that models have written.",
}
_COUNTED_REQUESTS = Counter(_REQUESTS, "Requests that have ended.", ["key", "model", "outcome"])
_COUNTED_TOKENS = [Counter(name, meaning, ["key", "model"]) for name, meaning in _TOKENS.items()]


def count_usage(exchange: Exchange, outcome: str) -> None:
    labels, spent = (exchange.holder.name, exchange.model), exchange.trace.spent
    _COUNTED_REQUESTS.labels(*labels, outcome).inc()
    if exchange.model:
        counts = spent.prompt_tokens, spent.cached_tokens, spent.completion_tokens
        for counter, count in zip(_COUNTED_TOKENS, counts, strict=True):
            counter.labels(*labels).inc(count)


class Shown(Collector):
    """All series, as one scraper may see them: by name for an admin, or else summed over all."""

    def __init__(self, series: Collector, service: Service, headers: Headers) -> None:
        self._series, holder = series, service.access.holder_of(headers)
        self._models = [entry.name for entry in service.catalog.entries]
        self._names = None
        if holder and holder.name and holder.admin:
            self._names = [each.name for each in service.keys.ring.by_scope.values()]

    def collect(self) -> Iterator[Metric]:
        own: dict[str, Metric] = {}
        for family in self._series.collect():
            if family.name == _REQUESTS or family.name in _TOKENS:
                own[family.name] = family
            else:
                yield family
        for name, meaning in {_REQUESTS: "Requests that have ended.", **_TOKENS}.items():
            yield self._summed(name, meaning, own[name].samples if name in own else ())

    def _summed(self, name: str, meaning: str, samples: Iterable[Sample]) -> Metric:
        values = {} if self._names is None else {"key": self._names}
        values |= {"model": self._models} | ({"outcome": [*OUTCOMES]} if name == _REQUESTS else {})
        # A series that starts at 1 would hide its first event from rate().
        sums = defaultdict(float, dict.fromkeys(product(*values.values()), 0.0))
        for sample in samples:
            if sample.name.endswith("_total"):
                sums[tuple(sample.labels[label] for label in values)] += sample.value
        family = CounterMetricFamily(name, meaning, labels=list(values))
        for labels, total in sums.items():
            family.add_metric(labels, total)
        return family
