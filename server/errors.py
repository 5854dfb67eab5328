"""Errors as OpenAI's clients expect them."""

from fastapi import Request, Response
from starlette.exceptions import HTTPException

from toolwire.models.conversation import Json
from toolwire.models.errors import RequestError
from toolwire.server.wire import json_response

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


def error_body(error: RequestError) -> Json:
    kind = _TYPES.get(
        error.status, "server_error" if error.status >= 500 else "invalid_request_error"
    )
    return {
        "error": {"message": error.message, "type": kind, "param": error.param, "code": error.code}
    }


def as_request_error(error: Exception) -> RequestError:
    if isinstance(error, RequestError):
        return error
    if isinstance(error, HTTPException):
        return RequestError(error.detail, status=error.status_code)
    return RequestError("the server failed; its log has the cause", code="server_error", status=500)


async def error_response(request: Request, error: Exception) -> Response:
    known = as_request_error(error)
    response = json_response(error_body(known), known.status)
    response.headers.update(getattr(error, "headers", None) or {})
    return response
