"""jsonschema's validators, changed so that they fetch nothing, take linear time and can be stopped.

jsonschema-rs would be quicker, but it needs exponential memory to name the fault under a recursive
`anyOf`, and its patterns are not quite those of ECMA-262. It checks the formats.
"""

import functools
import time
from collections.abc import Callable, Hashable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from itertools import islice
from typing import Any

import attrs
import jsonschema
import jsonschema_rs
from jsonschema import Draft7Validator, Draft201909Validator, Draft202012Validator, ValidationError
from referencing.jsonschema import lookup_recursive_ref

from toolwire.parsers.schema.walk import Schema, items_of

STRICT_FORMATS = "date-time time date duration email hostname ipv4 ipv6 uuid uri".split()  # noqa: SIM905
_FORMATS = {
    name: jsonschema_rs.Draft202012Validator(
        {"format": name},
        validate_formats=True,
        email_options=jsonschema_rs.EmailOptions(allow_display_text=False),
    )
    for name in STRICT_FORMATS
}

_SPARE_FRAMES = 40

Errors = Iterator[ValidationError]


@dataclass(slots=True)
class Run:
    """One check."""

    deadline: float
    matches: Callable[[str, str], bool]
    has_formats: bool
    remembers: bool
    """False where a schema's meaning depends on the way to it."""
    most: int = 1
    """How many faults are looked for."""
    known: dict[Hashable, Any] = field(default_factory=dict)

    def step(self) -> None:
        if time.thread_time() > self.deadline:
            raise TimeoutError

    def once(self, key: Hashable, work: Callable[[], Any]) -> Any:
        """Each branch of a recursive union would check all that lies below it again."""
        if key not in self.known or not self.remembers:
            self.step()
            self.known[key] = work()
        return self.known[key]


_run: ContextVar[Run] = ContextVar("run")


def errors(validator: Any, value: object, run: Run) -> list[ValidationError]:
    """Raises TimeoutError, and whatever a malformed schema makes the library raise."""
    token = _run.set(run)
    try:
        return [*islice(validator.iter_errors(value), run.most)]
    except BaseException as error:
        # A long chain of `not` or `if` can outrun the spare frames.
        if type(error).__name__ == "PanicException" and "RecursionError" in str(error):
            raise RecursionError from None
        raise
    finally:
        _run.reset(token)


def bounded(draft: Any) -> Any:
    """The draft decides how references are found. A keyword of any draft counts in all."""
    keywords = Draft7Validator.VALIDATORS | Draft201909Validator.VALIDATORS
    keywords |= Draft202012Validator.VALIDATORS | _OWN
    extended = jsonschema.validators.extend(  # type: ignore[no-untyped-call]
        draft,
        {keyword: _remembered(check) for keyword, check in keywords.items()},
        type_checker=Draft202012Validator.TYPE_CHECKER.redefine("integer", _is_integer),
    )
    # At a `$schema`, the library's own would go back to a validator without bounds.
    extended.evolve = lambda validator, **changes: attrs.evolve(validator, **changes)
    descend = extended.descend

    def stepping(*arguments: Any, **named: Any) -> Any:
        _run.get().step()
        _need_frames(_SPARE_FRAMES)
        return descend(*arguments, **named)

    extended.descend = stepping
    return extended


def _need_frames(frames: int) -> None:
    """Raise RecursionError now: inside the library's maps, which are Rust's, it is a panic."""
    if frames:
        _need_frames(frames - 1)


def _remembered(check: Any) -> Any:
    def run(validator: Any, value: Any, instance: Any, schema: Schema) -> list[ValidationError]:
        def faults() -> list[tuple[str, list[Any]]]:
            found = islice(check(validator, value, instance, schema) or (), _run.get().most)
            return [(error.message[:1000], list(error.path)) for error in found]

        if instance is None and schema.get("nullable") is True:  # OpenAPI's way to allow null.
            return []
        known = _run.get().once((check, id(schema), id(instance)), faults)
        return [ValidationError(message, path=path) for message, path in known] if known else []

    return run


def _is_integer(checker: Any, value: object) -> bool:
    return type(value) is int or (isinstance(value, Decimal) and value == value.to_integral())


def _fault(validator: Any, instance: Any, schema: Any) -> ValidationError | None:
    return next(validator.descend(instance, schema), None)


def _any_of(validator: Any, branches: list[Any], instance: Any, schema: Schema) -> Errors:
    faults = []
    for branch in branches:
        if (fault := _fault(validator, instance, branch)) is None:
            return
        faults.append(fault)
    yield _deepest(faults)


def _one_of(validator: Any, branches: list[Any], instance: Any, schema: Schema) -> Errors:
    faults = [_fault(validator, instance, branch) for branch in branches]
    if faults.count(None) > 1:
        yield ValidationError("it fits more than one branch of a oneOf")
    elif None not in faults:
        yield _deepest([fault for fault in faults if fault])


def _deepest(faults: list[ValidationError]) -> ValidationError:
    """The branch that got furthest is the one that was meant."""
    return max(faults, key=lambda fault: len(fault.path), default=ValidationError("nothing fits"))


def _items(validator: Any, wanted: Any, instance: Any, schema: Schema) -> Any:
    draft = Draft7Validator if isinstance(wanted, list) else Draft202012Validator
    return draft.VALIDATORS["items"](validator, wanted, instance, schema)


def _more_items(validator: Any, wanted: Any, instance: Any, schema: Schema) -> Any:
    if isinstance(schema.get("items"), list):
        yield from Draft7Validator.VALIDATORS["additionalItems"](
            validator, wanted, instance, schema
        )


def _unique(validator: Any, wanted: Any, instance: Any, schema: Schema) -> Errors:
    first: dict[Hashable, int] = {}
    for position, item in enumerate(instance if wanted and isinstance(instance, list) else ()):
        if first.setdefault(_identity(item), position) != position:
            yield ValidationError(f"{item!r:.200} is listed more than once")


def _identity(value: Any) -> Hashable:
    """JSON's equality: 1 is 1.0 but not true, and the order of keys does not count."""
    if isinstance(value, dict):
        return frozenset((key, _identity(item)) for key, item in value.items())
    if isinstance(value, list):
        return tuple(map(_identity, value))
    # As bytes, because numbers can be chosen to have equal hashes.
    return (
        str(Fraction(value)).encode() if type(value) is int or isinstance(value, Decimal) else value
    )


def _multiple(validator: Any, step: Any, instance: Any, schema: Schema) -> Errors:
    if validator.is_type(instance, "number") and Fraction(instance) % Fraction(step):
        yield ValidationError(f"{instance} is not a multiple of {step}")


def _format(validator: Any, name: str, instance: Any, schema: Schema) -> Errors:
    asserted = _run.get().has_formats and isinstance(instance, str) and name in _FORMATS
    if asserted and not _FORMATS[name].is_valid(instance):
        yield ValidationError(f"{instance!r:.200} is not a valid {name}")


def _matches(pattern: str, text: str) -> bool:
    (run := _run.get()).step()
    return run.matches(pattern, text)


def _pattern(validator: Any, pattern: str, instance: Any, schema: Schema) -> Errors:
    if isinstance(instance, str) and not _matches(pattern, instance):
        yield ValidationError(f"{instance!r:.200} does not match {pattern!r}")


def _by_pattern(validator: Any, schemas: Schema, instance: Any, schema: Schema) -> Errors:
    for key in instance if isinstance(instance, dict) else ():
        for pattern, wanted in schemas.items():
            if _matches(pattern, key):
                yield from validator.descend(instance[key], wanted, path=key)


def _is_declared(key: str, schema: Schema) -> bool:
    patterns = schema.get("patternProperties", ())
    return key in schema.get("properties", ()) or any(_matches(each, key) for each in patterns)


def _rest(validator: Any, wanted: Any, instance: Any, places: Iterator[Any]) -> Errors:
    for place in places:
        if wanted is False:
            kind = "key" if isinstance(instance, dict) else "item"
            yield ValidationError(f"{place!r:.200} is not a declared {kind}")
        else:
            yield from validator.descend(instance[place], wanted, path=place)


def _others(validator: Any, wanted: Any, instance: Any, schema: Schema) -> Errors:
    if isinstance(instance, dict):
        others = (key for key in instance if not _is_declared(key, schema))
        yield from _rest(validator, wanted, instance, others)


def _unevaluated(kind: type, keyword: str) -> Any:
    """The library's own matches patterns with `re`, and walks references without a bound."""

    def check(validator: Any, wanted: Any, instance: Any, schema: Schema) -> Errors:
        if isinstance(instance, kind):
            done = _evaluated(validator, instance, keyword)
            yield from _rest(validator, wanted, instance, iter(sorted(_places(instance) - done)))

    return check


def _places(instance: Any) -> set[Any]:
    return set(instance if isinstance(instance, dict) else range(len(instance)))


def _evaluated(validator: Any, instance: Any, keyword: str) -> set[Any]:
    """The keys or positions that a schema deals with, but for its own `keyword`."""
    schema, places = validator.schema, _places(instance)
    if isinstance(instance, dict):
        takes_all = "additionalProperties" in schema
        done = {key for key in places if _is_declared(key, schema)}
    else:
        first, rest = items_of(schema)
        takes_all, done = rest is not None, set(range(len(first)))
        if "contains" in schema:
            done |= {n for n in places if not _fault(validator, instance[n], schema["contains"])}
    for part in _in_place(validator, instance):
        if isinstance(part.schema, dict):
            below = functools.partial(_evaluated, part, instance, keyword)
            takes_all = takes_all or keyword in part.schema
            done |= _run.get().once((keyword, id(part.schema), id(instance)), below)
    return places if takes_all else done


def _in_place(validator: Any, instance: Any) -> Iterator[Any]:
    """A validator for each schema that holds at this same place."""
    schema, resolver = validator.schema, validator._resolver
    targets = [resolver.lookup(schema[name]) for name in ("$ref", "$dynamicRef") if name in schema]
    targets += [lookup_recursive_ref(resolver)] if "$recursiveRef" in schema else []
    yield from (validator.evolve(schema=t.contents, _resolver=t.resolver) for t in targets)
    parts = [part for name in ("allOf", "anyOf", "oneOf") for part in schema.get(name, ())]
    if isinstance(instance, dict):
        parts += [
            part for key, part in schema.get("dependentSchemas", {}).items() if key in instance
        ]
    if "if" in schema:
        taken = "else" if _fault(validator, instance, schema["if"]) else "then"
        parts += [schema["if"], schema.get(taken, True)]
    yield from (validator.evolve(schema=p) for p in parts if not _fault(validator, instance, p))


_OWN: dict[str, Any] = {
    "additionalItems": _more_items,
    "additionalProperties": _others,
    "anyOf": _any_of,
    "format": _format,
    "items": _items,
    "multipleOf": _multiple,
    "oneOf": _one_of,
    "pattern": _pattern,
    "patternProperties": _by_pattern,
    "unevaluatedItems": _unevaluated(list, "unevaluatedItems"),
    "unevaluatedProperties": _unevaluated(dict, "unevaluatedProperties"),
    "uniqueItems": _unique,
}
