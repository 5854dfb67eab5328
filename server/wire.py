"""JSON in and out."""

import json
from typing import Any, ClassVar, TypeVar

import orjson
from fastapi import Response
from pydantic import BaseModel, GetCoreSchemaHandler, ValidationError, model_validator

from toolwire.models.request.errors import RequestError
from toolwire.server.guards.limits import check_structure
from toolwire.server.settings import Limits


def _stop_at_first_fault(schema: object) -> None:
    """Otherwise a million wrong items make a million error reports, which take gigabytes."""
    if isinstance(schema, dict):
        if schema.get("type") in ("list", "dict"):
            schema["fail_fast"] = True
        schema = [part for name, part in schema.items() if name != "default"]
    if isinstance(schema, list | tuple):
        for part in schema:
            _stop_at_first_fault(part)


class Body(BaseModel):
    """Any object in a request. Unknown fields are ignored, and null means absent."""

    HISTORY: ClassVar[str] = ""
    """The field that lists a conversation's messages, if there is one."""

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        if type(given) is dict and None in given.values():
            return {key: value for key, value in given.items() if value is not None}
        return given

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> Any:
        schema = handler(source)
        _stop_at_first_fault(schema)
        return schema


B = TypeVar("B", bound=Body)


def read_object(raw: bytes | bytearray, limits: Limits) -> dict[str, Any]:
    """The Content-Type is not looked at, since `curl -d` sends a wrong one."""
    try:
        text = raw.decode(json.detect_encoding(raw), "surrogatepass")
        check_structure(text, limits)
        given = json.loads(text)
    except RecursionError:
        raise RequestError("the body nests too deeply") from None
    except ValueError as error:
        raise RequestError(f"the body is not valid JSON: {error}") from None
    if not isinstance(given, dict):
        raise RequestError("the body must be a JSON object")
    return given


def validated(given: dict[str, Any], shape: type[B]) -> B:
    try:
        return shape.model_validate(given)
    except ValidationError as error:
        faults = error.errors(include_url=False, include_input=False)[:50]
        named = [(_field(given, fault["loc"], fault["type"]), fault["msg"]) for fault in faults]
        # Of a union's branches, the one that got furthest is the one that was meant.
        field, cause = max(
            (f for f in named if f[0].startswith(named[0][0])), key=lambda f: len(f[0])
        )
        cause = cause.removeprefix("Value error, ").split(" or instance of ")[0]
        raise RequestError(f"{field}: {cause}" if field else cause, field or None) from None


def documented(shape: type[BaseModel]) -> dict[str, Any]:
    """The `openapi_extra` of a route that reads its own body.

    Dialects use the same names for different parts, so each part's name starts with the body's.
    """
    schema = shape.model_json_schema(
        ref_template=f"#/components/schemas/{shape.__name__}.{{model}}"
    )
    schema["$defs"] = {f"{shape.__name__}.{k}": v for k, v in schema.get("$defs", {}).items()}
    return {"requestBody": {"required": True, "content": {"application/json": {"schema": schema}}}}


def to_json(value: object) -> bytes:
    try:
        return orjson.dumps(value)
    except orjson.JSONEncodeError:  # Echoed input may hold huge integers and half surrogates.
        return json.dumps(value).encode()


def json_response(value: object, status: int = 200) -> Response:
    return Response(to_json(value), status, media_type="application/json")


def _field(given: Any, location: tuple[int | str, ...], kind: str) -> str:
    """A path such as messages[0].role, without the names that pydantic gives union branches."""
    path = ""
    for step in location:
        if isinstance(given, list) and isinstance(step, int):
            given, path = given[step], f"{path}[{step}]"
        elif isinstance(given, dict) and step in given:
            given, path = given[step], f"{path}.{step}"
        elif kind == "missing" and step == location[-1]:
            path = f"{path}.{step}"
    return path.removeprefix(".")[:200]
