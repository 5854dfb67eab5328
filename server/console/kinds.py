"""The requests that give a model work. Only these are recorded and counted."""

from toolwire.server.runtime.reports import DIALECTS, dialect_of

GENERATING = [name for name in DIALECTS if name != "other"]
POOLING = ["embeddings", "rerank"]
_OTHERS = {"/responses/compact": "responses", "/v2/rerank": "rerank"}
_OTHERS |= {f"/{name}": name for name in POOLING}


def kind_of(route: str) -> str | None:
    dialect = dialect_of(route)
    return _OTHERS.get(route.removeprefix("/v1")) if dialect == "other" else dialect
