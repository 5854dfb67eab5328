"""Tell a client that asks for a path that is not served what it probably meant."""

from difflib import get_close_matches

from starlette.types import Receive, Scope, Send

from toolwire.server.errors import Refusal

_MAIN = ("/v1/chat/completions", "/v1/responses", "/v1/messages", "/v1/completions", "/v1/models")
_OTHERS = ("/v1/messages/count_tokens", "/v1/embeddings", "/v1/rerank")
_SERVED = (*_OTHERS, *_MAIN, "/tokenize", "/detokenize", "/health", "/metrics")
_POOLING = "of the routes that pool, /v1/embeddings and /v1/rerank are served"
_OLLAMA = "that is Ollama's own API; choose the client's OpenAI-compatible provider, with /v1"
_ELSEWHERE = {
    **dict.fromkeys(["embed", "score", "classify", "pooling"], _POOLING),
    **dict.fromkeys(["audio", "images", "realtime"], "toolwire only generates text"),
    "load": "start the server with --enable-server-load-tracking",
    "tokenizer_info": "start the server with --enable-tokenizer-info-endpoint",
}
_OLLAMA_PATHS = ("/api/chat", "/api/generate", "/api/tags", "/api/show", "/api/version")


async def refuse_wrong_path(scope: Scope, receive: Receive, send: Send) -> None:
    """The router's last resort."""
    if scope["type"] == "websocket":
        await send({"type": "websocket.close"})
        return
    path = scope["path"].removeprefix(scope.get("root_path", ""))[:200]
    raise Refusal(404, f"{path} is not served: {_advice(path)}", code="unknown_url")


def _advice(path: str) -> str:
    steps = [step for step in path.split("/") if step and step not in ("v1", "v2")]
    if path.endswith(_OLLAMA_PATHS):
        return _OLLAMA
    if steps and (known := _ELSEWHERE.get(steps[0]) or _ELSEWHERE.get(steps[-1])):
        return known
    if "/v1/v1/" in path:
        return "this client adds /v1 by itself, so give it the base URL without /v1"
    if meant := next((one for one in _SERVED if path.endswith(one.removeprefix("/v1"))), None):
        return f"the base URL has too much in it; the whole path is {meant}"
    if close := get_close_matches(path, _SERVED, 1, cutoff=0.85):
        return f"did you mean {close[0]}?"
    return f"the main routes are {', '.join(_MAIN)}"
