"""The series that says which of an engine's replicas or servers are up."""

from collections.abc import Mapping
from types import SimpleNamespace

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily


def presence(label: str, are_up: Mapping[str, bool]) -> bytes:
    meaning = "Whether a replica or a remote server takes turns."
    family = GaugeMetricFamily("toolwire_engine_up", meaning, labels=[label])
    for name, is_up in are_up.items():
        family.add_metric([name], is_up)
    return generate_latest(SimpleNamespace(collect=lambda: [family]))
