"""Errors, in the shape that each dialect's clients expect."""

from collections.abc import Iterator
from contextlib import contextmanager

from fastapi import Request, Response
from starlette.exceptions import HTTPException

from toolwire.models.request.conversation import Json
from toolwire.models.request.errors import RequestError
from toolwire.server.wire import json_response

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}
_MESSAGES_TYPES = _TYPES | {
    404: "not_found_error",
    413: "request_too_large",
    503: "overloaded_error",
}
_MESSAGES_PATHS = ("/messages", "/messages/count_tokens")


def error_body(error: RequestError) -> Json:
    kind = _TYPES.get(
        error.status, "server_error" if error.status >= 500 else "invalid_request_error"
    )
    return {
        "error": {"message": error.message, "type": kind, "param": error.param, "code": error.code}
    }


def messages_error_body(error: RequestError, request_id: str | None = None) -> Json:
    other = "api_error" if error.status >= 500 else "invalid_request_error"
    inner: Json = {"type": _MESSAGES_TYPES.get(error.status, other), "message": error.message}
    if error.code:
        inner["details"] = {"error_code": error.code}
    return {"type": "error", "error": inner, "request_id": request_id}


def speaks_messages(request: Request) -> bool:
    """Anthropic's clients also show themselves by a header, on the routes that dialects share."""
    path: str = request.scope["path"]
    is_shared = not path.endswith(("/completions", "/responses"))
    return path.endswith(_MESSAGES_PATHS) or (is_shared and "anthropic-version" in request.headers)


@contextmanager
def fields_called(**names: str) -> Iterator[None]:
    """A model blames fields by their Chat Completions names. Put a dialect's own in their place."""
    try:
        yield
    except RequestError as error:
        if error.param in names:
            if error.param == "response_format":
                error.message = error.message.replace(error.param, names[error.param], 1)
            error.param = names[error.param]
        raise


def as_request_error(error: Exception) -> RequestError:
    if isinstance(error, RequestError):
        return error
    if isinstance(error, HTTPException):
        return RequestError(error.detail, status=error.status_code)
    return RequestError("the server failed; its log has the cause", code="server_error", status=500)


async def error_response(request: Request, error: Exception) -> Response:
    known = as_request_error(error)
    request_id = getattr(request.state, "request_id", None)
    body = messages_error_body(known, request_id) if speaks_messages(request) else error_body(known)
    response = json_response(body, known.status)
    response.headers.update(getattr(error, "headers", None) or {})
    return response
