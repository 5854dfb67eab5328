"""jsonschema's validators, changed so that they fetch nothing and end in time."""

import functools
import json
import time
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import jsonschema
from jsonschema import Draft4Validator, Draft7Validator, Draft202012Validator, ValidationError
from referencing import Registry

from toolwire.models.constraints.patterns import matches
from toolwire.models.request.conversation import Json

CHECK_SECONDS = 2.0
_DRAFTS: tuple[Any, ...] = (Draft202012Validator, Draft7Validator, Draft4Validator)
_deadline: ContextVar[float] = ContextVar("deadline")

Errors = Iterator[ValidationError]


def choose_draft(schema: Json) -> tuple[Any, ValidationError | None]:
    """The first draft under which the schema is well formed, or else what is wrong with it."""
    named = schema if isinstance(schema.get("$schema"), str) else {}
    declared = jsonschema.validators.validator_for(named, default=_DRAFTS[0])
    faults = []
    for draft in dict.fromkeys([declared, *_DRAFTS]):
        fault = next(draft(draft.META_SCHEMA).iter_errors(schema), None)
        if fault is None:
            return draft, None
        faults.append(fault)
    return declared, jsonschema.exceptions.best_match(faults[:1])


def new_validator(draft: Any, schema: Json) -> Any:
    # A `$schema` would make the library go back to its own, unbounded validator.
    plain = json.loads(json.dumps(schema), object_hook=_without_draft)
    return _bounded(draft)(plain, registry=Registry())


def first_error(validator: Any, value: object) -> ValidationError | None:
    """Raises TimeoutError, and whatever a malformed schema makes the library raise."""
    _deadline.set(time.thread_time() + CHECK_SECONDS)
    return next(validator.iter_errors(value), None)


def _without_draft(node: Json) -> Json:
    if "json-schema.org" in str(node.get("$schema")) and isinstance(node["$schema"], str):
        del node["$schema"]
    return node


def _seconds_left() -> float:
    if (left := _deadline.get() - time.thread_time()) <= 0:
        raise TimeoutError
    return left


@functools.cache
def _bounded(draft: Any) -> Any:
    def timed(check: Any) -> Any:
        def run(validator: Any, value: Any, instance: Any, schema: Json) -> Any:
            _seconds_left()
            if instance is None and schema.get("nullable") is True:  # OpenAPI's way to allow null.
                return ()
            return check(validator, value, instance, schema)

        return run

    own = {"pattern": _pattern, "patternProperties": _by_pattern, "additionalProperties": _others}
    keywords = {keyword: timed(check) for keyword, check in (draft.VALIDATORS | own).items()}
    return jsonschema.validators.extend(draft, keywords)  # type: ignore[no-untyped-call]


def _pattern(validator: Any, pattern: str, instance: Any, schema: Json) -> Errors:
    if isinstance(instance, str) and not matches(pattern, instance, _seconds_left()):
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


def _by_pattern(validator: Any, schemas: Json, instance: Any, schema: Json) -> Errors:
    for key in instance if isinstance(instance, dict) else ():
        for pattern, wanted in schemas.items():
            if matches(pattern, key, _seconds_left()):
                yield from validator.descend(instance[key], wanted, path=key)


def _others(validator: Any, wanted: Any, instance: Any, schema: Json) -> Errors:
    listed, patterns = schema.get("properties", {}), schema.get("patternProperties", {})
    for key in instance if isinstance(instance, dict) else ():
        if key in listed or any(matches(pattern, key, _seconds_left()) for pattern in patterns):
            continue
        if wanted is False:
            yield ValidationError(f"{key!r} is not a declared key")
        else:
            yield from validator.descend(instance[key], wanted, path=key)
