"""JSON as it is sent.

Writers join it into finished server-sent events themselves. sse-starlette would build an object for
each token, ping with comments that some clients ignore, and send the headers before an early error.
"""

import json

import orjson
from fastapi import Response


def to_json(value: object) -> bytes:
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:  # Echoed input may hold huge integers and half surrogates.
        return json.dumps(value).encode()


def json_response(value: object, status: int = 200) -> Response:
    return Response(to_json(value), status, media_type="application/json")
