"""The series about requests. Every label comes from a fixed set."""

from itertools import product

from prometheus_client import Counter, Gauge, Histogram

DIALECTS = ("chat", "responses", "messages", "completions", "other")
OUTCOMES = ("ok", "client_error", "overloaded", "server_error", "disconnected")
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
OPEN_REQUESTS = Gauge("toolwire_open_requests", "Requests that run or wait.")

# A series that starts at 1 would hide its first event from rate().
for _dialect, _outcome in product(DIALECTS, OUTCOMES):
    REQUESTS.labels(_dialect, _outcome)
    REQUEST_SECONDS.labels(_dialect, _outcome)
    FIRST_OUTPUT_SECONDS.labels(_dialect)


def dialect_of(route: str) -> str:
    """Only routes that generate have a dialect, so that token counts do not skew the latency."""
    name = route.removeprefix("/v1").removeprefix("/").replace("chat/completions", "chat")
    return name if name in DIALECTS else "other"
