"""jsonschema's validators, changed so that they fetch nothing and take linear time.

A compiled validator would be quicker on small calls, but jsonschema-rs is exponential on a
recursive `anyOf` too, and cannot be stopped.
"""

import functools
import json
import time
from collections.abc import Hashable, Iterator
from contextvars import ContextVar
from typing import Any

import jsonschema
from jsonschema import Draft4Validator, Draft7Validator, Draft202012Validator, ValidationError
from referencing import Registry

from toolwire.models.constraints.patterns import matches
from toolwire.models.request.conversation import Json

CHECK_SECONDS = 2.0
_DRAFTS: tuple[Any, ...] = (Draft202012Validator, Draft7Validator, Draft4Validator)
_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
_TRUTHS = {True: object(), False: object()}
_deadline: ContextVar[float] = ContextVar("deadline")
_verdicts: ContextVar[dict[tuple[int, int, int], tuple[str, list[Any]] | None]] = ContextVar(
    "verdicts"
)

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
    token = _verdicts.set({})
    try:
        return next(validator.iter_errors(value), None)
    finally:
        _verdicts.reset(token)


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

    own: dict[str, Any] = {
        "pattern": _pattern,
        "patternProperties": _by_pattern,
        "additionalProperties": _others,
    }
    own |= {"anyOf": _any_of, "oneOf": _one_of, "uniqueItems": _unique}
    own |= {name: _once(draft.VALIDATORS[name]) for name in _REFERENCES if name in draft.VALIDATORS}
    keywords = {keyword: timed(check) for keyword, check in (draft.VALIDATORS | own).items()}
    return jsonschema.validators.extend(draft, keywords)  # type: ignore[no-untyped-call]


def _once(follow: Any) -> Any:
    """Each branch of a recursive union would check all that lies below it again."""

    def run(validator: Any, reference: Any, instance: Any, schema: Json) -> Errors:
        verdicts, key = _verdicts.get(), (id(follow), id(schema), id(instance))
        if key not in verdicts:
            error = next(iter(follow(validator, reference, instance, schema)), None)
            verdicts[key] = error and (error.message, list(error.path))
        if verdict := verdicts[key]:
            yield ValidationError(verdict[0], path=verdict[1])

    return run


def _any_of(validator: Any, branches: list[Any], instance: Any, schema: Json) -> Errors:
    faults = []
    for branch in branches:
        if (fault := next(validator.descend(instance, branch), None)) is None:
            return
        faults.append(fault)
    yield _deepest(faults)


def _one_of(validator: Any, branches: list[Any], instance: Any, schema: Json) -> Errors:
    faults = [next(validator.descend(instance, branch), None) for branch in branches]
    if faults.count(None) > 1:
        yield ValidationError("it fits more than one branch of a oneOf")
    elif None not in faults:
        yield _deepest([fault for fault in faults if fault])


def _deepest(faults: list[ValidationError]) -> ValidationError:
    """The branch that got furthest is the one that was meant."""
    return max(faults, key=lambda fault: len(fault.path), default=ValidationError("nothing fits"))


def _unique(validator: Any, wanted: Any, instance: Any, schema: Json) -> Errors:
    if wanted and isinstance(instance, list) and len(set(map(_identity, instance))) < len(instance):
        yield ValidationError("its items are not unique")


def _identity(value: Any) -> Hashable:
    """JSON's equality: 1 is 1.0 but not true, and the order of keys does not count."""
    if isinstance(value, dict):
        return frozenset((key, _identity(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_identity, value))
    return _TRUTHS[value] if isinstance(value, bool) else value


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
