"""The series that a model exports. Every label comes from a fixed set."""

from prometheus_client import Counter, Histogram

TOOL_CALLS = Counter("toolwire_tool_calls", "Calls that models began, by outcome.", ["outcome"])
CACHE_LOOKUPS = Counter(
    "toolwire_cache_lookups", "Lookups in toolwire's own caches.", ["cache", "result"]
)
GRAMMAR_SECONDS = Histogram(
    "toolwire_grammar_seconds", "Time to build a grammar that was not cached."
)

for _outcome in "valid", "invalid", "cut":
    TOOL_CALLS.labels(_outcome)


class CacheCounter:
    def __init__(self, cache: str) -> None:
        self.hits = CACHE_LOOKUPS.labels(cache, "hit")
        self.misses = CACHE_LOOKUPS.labels(cache, "miss")
