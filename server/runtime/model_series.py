"""The series of the models and of their engines, as one exposition."""

import re
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import get_args

from prometheus_client import Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from toolwire.models.catalog import Catalog
from toolwire.models.engines.base import Measured
from toolwire.models.entry import Entry, State

_HEADING = re.compile(rb"# (HELP|TYPE) (\S+)")
_SAMPLE = re.compile(rb"([\w:]+)(?:\{(.*)\})?( [^}]+)")
_SUFFIXES = b"", b"_total", b"_created", b"_bucket", b"_sum", b"_count", b"_info"
_LABEL = re.compile(rb'(\w+)=("(?:[^"\\]|\\.)*")')


class States(Collector):
    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries = entries

    def collect(self) -> Iterator[Metric]:
        states = GaugeMetricFamily(
            "toolwire_model_state", "1 for the state that a model is in.", labels=["model", "state"]
        )
        restarts = CounterMetricFamily(
            "toolwire_model_restarts", "Times that a model was started again.", labels=["model"]
        )
        for entry in self._entries:
            now = entry.state
            for state in get_args(State):
                states.add_metric([entry.name, state], state == now)
            restarts.add_metric([entry.name], entry.runs.current if entry.runs else 0)
        yield from (states, restarts)


def engine_series(catalog: Catalog) -> bytes:
    engines = {
        entry.name: entry.opened.engine
        for entry in catalog.entries
        if entry.opened and isinstance(entry.opened.engine, Measured)
        if entry.is_loaded or entry.options.engine_urls  # Its servers may never have been up.
    }
    if not catalog.is_list:
        return b"".join(engine.metrics() for engine in engines.values())
    with ThreadPoolExecutor(len(catalog.entries)) as threads:  # A frozen one takes seconds.
        asked = {name: threads.submit(engine.metrics) for name, engine in engines.items()}
    return merged({name: answer.result() for name, answer in asked.items()})


def merged(expositions: Mapping[str, bytes]) -> bytes:
    """By model. Prometheus wants each family once and in one piece, and no series twice."""
    families: dict[bytes, tuple[dict[bytes, bytes], list[bytes]]] = {}
    for model, exposition in expositions.items():
        escaped = model.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n")
        own, family = b'model="%b"' % escaped.encode(), b""
        for line in exposition.split(b"\n"):
            if heading := _HEADING.match(line):
                family = heading[2]
                families.setdefault(family, ({}, []))[0].setdefault(heading[1], line)
            elif sample := _SAMPLE.fullmatch(line):
                name, labels, value = sample.groups(b"")
                family = family if name.removeprefix(family) in _SUFFIXES else name
                # As Prometheus renames a label that clashes with one of its own.
                others = [
                    b"%b=%b" % (b"exported_model" if label == b"model" else label, text)
                    for label, text in _LABEL.findall(labels)
                ]
                series = b"%b{%b}%b" % (name, b",".join([own, *others]), value)
                families.setdefault(family, ({}, []))[1].append(series)
    lines = (line for head, samples in families.values() for line in (*head.values(), *samples))
    return b"".join(line + b"\n" for line in lines)
