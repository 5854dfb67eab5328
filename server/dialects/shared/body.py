"""The base of every request shape, and errors that name the field at fault."""

from collections.abc import Iterable
from typing import Any, ClassVar, TypeVar

from pydantic import BaseModel, GetCoreSchemaHandler, ValidationError, model_validator

from toolwire.models.request.errors import RequestError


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
    """Any object in a request. Unknown fields are only reported, and null means absent."""

    HISTORY: ClassVar[str] = ""
    """The field that lists a conversation's messages, if there is one."""
    FIELD_NAMES: ClassVar[dict[str, str]] = {}
    """A model blames fields by their Chat Completions names. These are the dialect's own."""

    @property
    def is_opaque(self) -> bool:
        """Whether it is passed on or left out whole, so that its fields are not reported."""
        return False

    def without_effect(self) -> Iterable[str]:
        """The known fields whose values change nothing here, though they ask for something."""
        return ()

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
