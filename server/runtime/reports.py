"""Each request ends as one log line and a few samples. Every label comes from a fixed set."""

import logging
from itertools import product
from urllib.parse import quote

from prometheus_client import Counter, Histogram

from toolwire.models.request.departures import KINDS
from toolwire.models.request.trace import CACHES, CALL_OUTCOMES, FAILOVER_OUTCOMES
from toolwire.server.departures import subjects_by_kind
from toolwire.server.errors import status_of
from toolwire.server.exchange import Exchange
from toolwire.server.runtime.usage import OUTCOMES, count_usage

logger = logging.getLogger("toolwire.requests")

DIALECTS = ("chat", "responses", "messages", "completions", "other")
_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800)

REQUESTS = Counter("toolwire_requests", "Requests that have ended.", ["dialect", "outcome"])
REQUEST_SECONDS = Histogram(
    "toolwire_request_seconds",
    "Time from a request's headers to the end of its reply.",
    ["dialect", "outcome"],
    buckets=_SECONDS,
)
FIRST_OUTPUT_SECONDS = Histogram(
    "toolwire_first_output_seconds",
    "Time from a request's headers to its first text, reasoning or call.",
    ["dialect"],
    buckets=_SECONDS,
)
HELD_SECONDS = Histogram(
    "toolwire_held_seconds",
    "Time that a request waited for room in the KV cache, if it did.",
    buckets=_SECONDS,
)
TOOL_CALLS = Counter("toolwire_tool_calls", "Calls that models began, by outcome.", ["outcome"])
DEPARTURES = Counter(
    "toolwire_departures", "Requests that were not served just as asked, by how.", ["kind"]
)
FAILOVERS = Counter(
    "toolwire_failovers", "Turns whose engine died or froze, by whether they went on.", ["outcome"]
)
CACHE_LOOKUPS = Counter(
    "toolwire_cache_lookups", "Lookups in toolwire's own caches.", ["cache", "result"]
)
GRAMMAR_SECONDS = Histogram(
    "toolwire_grammar_seconds", "Time to build a grammar that was not cached."
)

# A series that starts at 1 would hide its first event from rate().
for _dialect, _outcome in product(DIALECTS, OUTCOMES):
    REQUESTS.labels(_dialect, _outcome)
    REQUEST_SECONDS.labels(_dialect, _outcome)
    FIRST_OUTPUT_SECONDS.labels(_dialect)
_CALLS = {outcome: TOOL_CALLS.labels(outcome) for outcome in CALL_OUTCOMES}
_FAILOVERS = {outcome: FAILOVERS.labels(outcome) for outcome in FAILOVER_OUTCOMES}
_DEPARTURES = {kind: DEPARTURES.labels(kind) for kind in KINDS}
_LOOKUPS = {pair: CACHE_LOOKUPS.labels(*pair) for pair in product(CACHES, ("hit", "miss"))}


def note_first_output(exchange: Exchange) -> None:
    exchange.trace.first_output_seconds = seconds = exchange.trace.seconds
    FIRST_OUTPUT_SECONDS.labels(dialect_of(exchange.route)).observe(seconds)


def report(exchange: Exchange) -> None:
    trace, dialect, outcome = exchange.trace, dialect_of(exchange.route), _outcome_of(exchange)
    REQUESTS.labels(dialect, outcome).inc()
    count_usage(exchange, outcome)
    REQUEST_SECONDS.labels(dialect, outcome).observe(trace.seconds)
    # Copied, since a thread may still be preparing a request that was interrupted.
    for result, counts in ("hit", dict(trace.hits)), ("miss", dict(trace.misses)):
        for cache, count in counts.items():
            _LOOKUPS[cache, result].inc(count)
    for call in trace.calls:
        _CALLS[call].inc()
    for failover in trace.failovers:
        _FAILOVERS[failover].inc()
    for kind in {departure.kind for departure in trace.departures}:
        _DEPARTURES[kind].inc()
    if trace.grammar_seconds is not None:
        GRAMMAR_SECONDS.observe(trace.grammar_seconds)
    if trace.held_seconds:
        HELD_SECONDS.observe(trace.held_seconds)
    level = logging.ERROR if outcome == "server_error" else logging.INFO
    if logger.isEnabledFor(level):
        logger.log(level, "request", extra={"fields": _fields(exchange, outcome)})


def _outcome_of(exchange: Exchange) -> str:
    error = exchange.error
    if not (error or exchange.complete):
        return "disconnected"
    status = status_of(error) if error else exchange.status or 500
    if error and status == 503 and error.code != "engine_error" and not exchange.interrupted:
        return "overloaded"
    if status == 429:
        return "limited"
    return "ok" if status < 400 else "client_error" if status < 500 else "server_error"


def _fields(exchange: Exchange, outcome: str) -> dict[str, object]:
    error, trace = exchange.error, exchange.trace
    subjects = [(kind, subject) for kind, subject, _ in trace.departures]
    fields: dict[str, object] = {
        "request_id": exchange.id,
        "client": exchange.client and exchange.client[0],
        "method": exchange.method,
        "path": quote(exchange.route[:200], errors="replace"),
        "status": exchange.status,
        "outcome": outcome,
        "key": exchange.holder.name or None,
        "model": exchange.model or None,
        "error": error and error.code,
        # What is wrong with a request may quote it. What is wrong with the server does not.
        "cause": error.message if error and outcome == "server_error" else None,
        "template_fallbacks": subjects.count(("changed", "template_fallback")) or None,
        "images": trace.images or None,
        "images_left_out": subjects.count(("left_out", "image")) or None,
        **{str(kind): listed for kind, listed in subjects_by_kind(trace.departures).items()},
        "seconds": round(trace.seconds, 3),
        "held_seconds": round(trace.held_seconds, 3) or None,
        "drafted_tokens": trace.drafted_tokens or None,
        "accepted_drafts": trace.accepted_drafts or None,
        "first_output_seconds": trace.first_output_seconds and round(trace.first_output_seconds, 3),
    }
    if trace.finishes:
        fields["finish"] = trace.finishes[-1 if trace.has_rounds else 0].reason
    if trace.spent.prompt_tokens:
        for name in "prompt_tokens", "cached_tokens", "completion_tokens":
            fields[name] = getattr(trace.spent, name)
    fields["body"] = exchange.body_text
    return {name: value for name, value in fields.items() if value is not None}


def dialect_of(route: str) -> str:
    """Only routes that generate have a dialect, so that token counts do not skew the latency."""
    name = route.removeprefix("/v1").removeprefix("/").replace("chat/completions", "chat")
    return name if name in DIALECTS else "other"
