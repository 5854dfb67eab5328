"""Send one streamed request, see that its reply is the scripted one, and say what it cost."""

import json
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from benchmarks.speed.servers import Subject
from tests.kit.client import Json


class UnservedError(RuntimeError):
    """The server refused the request, or its reply was not what the model wrote."""


class Cost(NamedTuple):
    wait_ms: float
    cpu_ms: float


def timed(subject: Subject, path: str, body: Json, first: str, last: str) -> tuple[Cost, bytes]:
    """Each word is one token. The wait ends at `first`, and all of the stream is returned."""
    server, wanted = subject.server, first.encode()
    payload = json.dumps({"model": server.model, "stream": True, **body}).encode()
    pids = [process.pid for process in subject.processes()]
    before, start = _cpu_seconds(pids), time.perf_counter()
    lines, wait = [], 0.0
    for line in server.send("POST", path, payload):
        lines.append(line)
        if not wait and wanted in line:
            wait = time.perf_counter() - start
    cpu = sum(now - before[pid] for pid, now in _cpu_seconds(before).items())
    stream = b"".join(lines)
    if not wait or last.encode() not in stream or b'"error":{' in stream.replace(b" ", b""):
        raise UnservedError(f"{path} gave {stream[-300:].decode(errors='replace')!r}")
    return Cost(1000 * wait, 1000 * cpu), stream


def _cpu_seconds(pids: Iterable[int]) -> dict[int, float]:
    """psutil counts in ticks of 10 ms. Linux has an exact clock for each process that lives."""
    seconds = {}
    for pid in pids:
        with suppress(OSError):
            seconds[pid] = time.clock_gettime(~pid << 3 | 2)
    return seconds
