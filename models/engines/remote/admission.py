"""Before a reply begins: refuse what the servers cannot do, and report what they do in part."""

from dataclasses import dataclass

from toolwire.models.constraints.demands import Constraints
from toolwire.models.engines.base import Task
from toolwire.models.engines.remote.gate import Way
from toolwire.models.engines.remote.protocol import Endpoint
from toolwire.models.engines.remote.servers import ServerPool
from toolwire.models.engines.remote.sharing import within_limit
from toolwire.models.request.departures import Departure
from toolwire.models.request.errors import RequestError
from toolwire.models.request.trace import Trace

_DEPARTURES: dict[Way, Departure] = {
    "after_reasoning": Departure(
        "weakened", "grammar", "vLLM applies it once reasoning has ended; the rest is checked"
    ),
    "at_a_call": Departure(
        "weakened", "grammar", "vLLM applies it from the first call at best; the rest is checked"
    ),
    "after_empty_reasoning": Departure(
        "changed", "prompt", "an empty block of reasoning ends it, so that vLLM applies the grammar"
    ),
    "never": Departure("weakened", "grammar", "vLLM does not apply it; the output is only checked"),
}


@dataclass(frozen=True)
class Admission:
    pool: ServerPool
    schema_limit: int

    def loosened(self, constraints: Constraints, trace: Trace) -> Constraints:
        return within_limit(constraints, self.schema_limit, trace)

    def admit(self, task: Task, trace: Trace) -> None:
        endpoints = [endpoint for _, endpoint in self.pool.in_order(0)]
        if not (task.grammar and endpoints):
            return
        ways = {_way(endpoint, task) for endpoint in endpoints}
        if not task.is_checked and not (ways := ways - {"never"}):
            raise RequestError(
                "this grammar cannot be checked here, and the vLLM behind this server does not "
                "enforce it: its operator can start it with --enable-scale-out and xgrammar",
                code="unsupported_parameter",
            )
        if "after_reasoning" in ways and task.grammar_after_reasoning:
            task.grammar_after_reasoning()  # If that fails, it does so before the stream.
        for way in sorted(ways - {"at_once"}):
            trace.depart(*_DEPARTURES[way])


def holds(endpoint: Endpoint, task: Task) -> bool:
    return not task.grammar or _way(endpoint, task) != "never"


def _way(endpoint: Endpoint, task: Task) -> Way:
    if endpoint.gate:
        return endpoint.gate.way(task)
    return "at_once" if endpoint.enforces_grammars else "never"
