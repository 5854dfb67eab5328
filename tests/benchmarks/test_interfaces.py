"""The benchmark of the interfaces asks what it says it does. Nothing here is timed."""

from functools import partial
from itertools import islice

import psutil
import pytest

from benchmarks.interfaces import workloads
from benchmarks.interfaces.bodies import CHAT, MESSAGES, RESPONSES
from benchmarks.interfaces.compare import medians, table
from benchmarks.interfaces.timing import Cost, UnservedError, timed
from benchmarks.speed import material
from benchmarks.speed.servers import Subject


class Here(Subject):
    def processes(self):
        return [psutil.Process()]


def test_every_interface_gives_the_same_prompt(hermes):
    messages, prompts = material.history(2), []
    messages[-1]["content"] += (cue := hermes.cue("That", record=True))
    for interface in CHAT, RESPONSES, MESSAGES:
        body = interface.body(messages, material.tools())
        assert hermes.send("POST", interface.path, {"model": hermes.model, **body}).status == 200
        prompts.append(hermes.recorded_prompt(cue))
    assert prompts[0] == prompts[1] == prompts[2]


@pytest.mark.parametrize(
    "costs",
    [
        partial(workloads.turns, MESSAGES, 1),
        partial(workloads.stored, 1),
        partial(workloads.typed, 4, True),
        workloads.TEXT[-1].costs,
    ],
)
def test_a_workload_is_served(hermes, costs):
    assert all(cost.wait_ms > 0 for cost in islice(costs(Here(hermes, "hermes")), 2))


def test_a_refusal_leaves_out_a_peer_but_never_toolwire(hermes):
    def refused(subject):
        yield timed(subject, CHAT.path, {}, "That", "blue")[0]

    workload, subject = workloads.Workload("", refused, 1), Here(hermes, "hermes")
    assert medians(workload, {"rust": subject}, 0) == {}
    with pytest.raises(UnservedError, match="messages"):
        medians(workload, {"toolwire": subject}, 1)


def test_a_missing_peer_has_no_ratio():
    row = table({"Stored": {"toolwire": Cost(30, 10), "python": Cost(60, 40)}}).splitlines()[-1]
    assert row == "| Stored | 30 / 10 | 60 / 40 |  |  | 0.50 / 0.25 |  |  |"
