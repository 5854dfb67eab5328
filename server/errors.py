"""Errors, in the shape that each dialect's clients expect."""

from collections.abc import Mapping

from fastapi import Request, Response
from starlette.exceptions import HTTPException

from toolwire.models.request import errors
from toolwire.models.request.conversation import Json
from toolwire.models.request.errors import RequestError
from toolwire.server.wire import json_response, to_json

RETRY_SECONDS = 2
RATE_LIMITED = "rate_limit_exceeded"
_STATUSES = {
    errors.UnavailableError: 503,
    errors.EngineError: 500,
    errors.InvalidCallError: 422,
    errors.NotFoundError: 404,
}
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_MESSAGES_TYPES = _TYPES | {
    404: "not_found_error",
    413: "request_too_large",
    503: "overloaded_error",
}
_MESSAGES_PATHS = ("/messages", "/messages/count_tokens")


class Refusal(RequestError):
    """An error that only HTTP has a word for."""

    def __init__(
        self, status: int, message: str, param: str | None = None, code: str | None = None
    ) -> None:
        super().__init__(message, param, code)
        self.status = status


class RateLimitError(Refusal):
    def __init__(self, cause: str, seconds: int) -> None:
        # Codex reads the wait from these very words.
        super().__init__(429, f"{cause}. Please try again in {seconds}s.", code=RATE_LIMITED)
        self.headers = {"Retry-After": str(seconds)}


def status_of(error: RequestError) -> int:
    if isinstance(error, Refusal):
        return error.status
    return next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 400)


def error_body(error: RequestError) -> Json:
    status = status_of(error)
    kind = _TYPES.get(status, "server_error" if status >= 500 else "invalid_request_error")
    return {
        "error": {"message": error.message, "type": kind, "param": error.param, "code": error.code}
    }


def messages_error_body(error: RequestError, request_id: str | None = None) -> Json:
    status = status_of(error)
    other = "api_error" if status >= 500 else "invalid_request_error"
    inner: Json = {"type": _MESSAGES_TYPES.get(status, other), "message": error.message}
    if error.code:
        inner["details"] = {"error_code": error.code}
    return {"type": "error", "error": inner, "request_id": request_id}


def speaks_messages(request: Request) -> bool:
    """Anthropic's clients also show themselves by a header, on the routes that dialects share."""
    path: str = request.scope["path"]
    is_shared = not path.endswith(("/completions", "/responses"))
    return path.endswith(_MESSAGES_PATHS) or (is_shared and "anthropic-version" in request.headers)


def _is_codex(request: Request) -> bool:
    """It asks for nothing but streams there."""
    client = request.headers.get("originator") or request.headers.get("user-agent", "")
    return client.lower().startswith("codex") and request.scope["path"].endswith("/responses")


def rename_field(error: RequestError, names: Mapping[str, str]) -> None:
    if error.param and error.param in names:
        if error.param == "response_format":
            error.message = error.message.replace(error.param, names[error.param], 1)
        error.param = names[error.param]


def as_request_error(error: Exception) -> RequestError:
    if isinstance(error, RequestError):
        return error
    if isinstance(error, HTTPException):
        return Refusal(error.status_code, error.detail)
    return Refusal(500, "the server failed; its log has the cause", code="server_error")


async def error_response(request: Request, error: Exception) -> Response:
    """The reply to any error, in the shape of the request's dialect."""
    known, request_id = as_request_error(error), None
    if exchange := getattr(request.state, "exchange", None):
        exchange.error, request_id = known, exchange.id
    body = messages_error_body(known, request_id) if speaks_messages(request) else error_body(known)
    response = json_response(body, status_of(known))
    if known.code == RATE_LIMITED and _is_codex(request):
        # Some releases give up at a 429, and none shows its cause. All retry a stream that fails.
        failed = to_json({"type": "response.failed", "response": {"status": "failed", **body}})
        event = b"event: response.failed\ndata: %b\n\n" % failed
        response = Response(event, media_type="text/event-stream")
    response.headers.update(getattr(error, "headers", None) or {})
    if response.status_code == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    elif response.status_code == 503:
        response.headers.setdefault("Retry-After", str(RETRY_SECONDS))
    return response
