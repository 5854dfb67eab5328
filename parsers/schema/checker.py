"""Whether a value fits a schema: the one check, for the server and for the agent."""

import json
import math
import textwrap
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Literal

import jsonschema
import jsonschema_rs
import regress
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from toolwire.parsers.schema.ecma import linear, quick_match, respell
from toolwire.parsers.schema.exact_json import Number, read_exactly
from toolwire.parsers.schema.validators import Run, bounded, errors
from toolwire.parsers.schema.walk import subschemas

_NEWEST, _SEVENTH = jsonschema.Draft202012Validator, jsonschema.Draft7Validator
_META: dict[Any, Any] = {
    draft: jsonschema_rs.validator_for(draft.META_SCHEMA, validate_formats=False, offline=True)
    for draft in (_NEWEST, jsonschema.Draft201909Validator, _SEVENTH)
}
# What the older drafts spell otherwise has been mended by now.
_META |= dict.fromkeys([jsonschema.Draft6Validator, jsonschema.Draft4Validator], _META[_SEVENTH])
_VALIDATORS = {draft: bounded(draft) for draft in _META}
_LINEAR_BYTES = 32 << 20


@dataclass(frozen=True)
class Verdict:
    status: Literal["valid", "invalid", "unchecked"]
    reason: str | None = None
    """The fault, or why the check could not be finished."""


class MalformedError(Exception):
    pass


class Checker:
    """Given `seconds`, a method raises TimeoutError for work that has to be isolated."""

    def __init__(self, schema_text: str) -> None:
        self._text = schema_text

    def __reduce__(self) -> tuple[Any, ...]:
        return Checker, (self._text,)

    def flaw(self, seconds: float = math.inf) -> str | None:
        """What keeps the schema from being enforced."""
        run = self._run(seconds, False)
        try:
            draft = self.check_form()
            if '"$' in self._text:
                root = specification_with(draft.ID_OF(draft.META_SCHEMA)).create_resource(
                    self._schema
                )
                _follow_references(root, self._validator._resolver, run)
            for node in subschemas(self._schema) if '"pattern' in self._text else ():
                for pattern in node.get("pattern", ""), *node.get("patternProperties", ()):
                    run.step()
                    run.matches(pattern, "")
            errors(self._validator, {}, run)
        except Exception as error:
            return _explain(error, seconds)
        return None

    def check_form(self) -> Any:
        """Its draft. Raises MalformedError if it breaks that draft's own schema."""
        draft, is_well_formed = self._draft
        if not is_well_formed:
            error = next(_META[draft].iter_errors(json.loads(self._text)))
            path = "".join(f".{step}" for step in error.instance_path)
            raise MalformedError(f"is malformed at {_short(f'${path}: {error.message}')}")
        return draft

    def faults(self, value: object, most: int) -> list[jsonschema.ValidationError]:
        """In a value from `read_exactly`. Nothing bounds the time, and a flaw is raised."""
        return errors(self._validator, value, replace(self._run(math.inf, False), most=most))

    def admits_null(self, key: str) -> bool:
        """Whether the schema of this declared property does."""
        validator = self._validator.evolve(schema=self._schema["properties"][key])
        return not errors(validator, None, self._run(math.inf, False))

    def verdict(self, text: str, strict: bool, seconds: float = math.inf) -> Verdict:
        run = self._run(seconds, strict)
        try:
            try:
                value = read_exactly(text)
            except ValueError as fault:
                return Verdict("invalid", str(fault))
            found = errors(self._validator, value, run)
        except Exception as error:  # A schema that need not be enforced may also be malformed.
            return Verdict("unchecked", f"the schema {_explain(error, seconds)}")
        if found:
            return Verdict("invalid", f"{found[0].json_path:.300}: {_short(found[0].message)}")
        return Verdict("valid")

    def _run(self, seconds: float, has_formats: bool) -> Run:
        matches = _match_quickly if seconds < math.inf else _match
        is_dynamic = '"$dynamicAnchor"' in self._text or '"$recursiveAnchor"' in self._text
        return Run(time.thread_time() + seconds, matches, has_formats, not is_dynamic)

    @cached_property
    def _schema(self) -> Any:
        return json.loads(self._text, parse_float=Number)

    @cached_property
    def _draft(self) -> tuple[Any, bool]:
        """The first under which the schema is well formed, and whether there is one."""
        schema, declared = json.loads(self._text), _NEWEST
        if isinstance(schema, dict) and isinstance(schema.get("$schema"), str):
            declared = jsonschema.validators.validator_for(schema, default=_NEWEST)  # type: ignore[assignment]
        drafts = [draft for draft in (declared, _NEWEST, _SEVENTH) if draft in _META]
        return next(((d, True) for d in drafts if _META[d].is_valid(schema)), (drafts[0], False))

    @cached_property
    def _validator(self) -> Any:
        return _VALIDATORS[self._draft[0]](self._schema, registry=Registry())


@cache
def matcher(pattern: str) -> Callable[[str], bool]:
    """For any pattern. One that needs backtracking may take any time."""
    if found := linear(pattern, _LINEAR_BYTES):
        return found.matches
    flags, pieces = respell(pattern, "u")
    try:
        backtracking = regress.Regex("".join(pieces), f"{flags}u")
    except (regress.RegressError, UnicodeEncodeError) as error:
        message = f"has a pattern that cannot be read ({error}): {pattern!r:.200}"
        raise MalformedError(message) from None
    return lambda text: backtracking.find(text) is not None


def _match(pattern: str, text: str) -> bool:
    return matcher(pattern)(text)


def _match_quickly(pattern: str, text: str) -> bool:
    if (found := quick_match(pattern, text)) is None:
        raise TimeoutError
    return found


def _follow_references(resource: Resource[Any], resolver: Any, run: Run) -> None:
    run.step()
    if isinstance(resource.contents, dict) and "$ref" in resource.contents:
        try:
            resolver.lookup(reference := resource.contents["$ref"])
        except (Unresolvable, TypeError, ValueError):
            raise MalformedError(f"has a $ref that leads nowhere: {reference!r:.200}") from None
    for child in resource.subresources():
        if isinstance(child.contents, dict):
            _follow_references(child, resolver.in_subresource(child), run)


def _explain(error: Exception, seconds: float) -> str:
    if isinstance(error, MemoryError):
        raise error
    if seconds < math.inf and isinstance(error, TimeoutError | RecursionError):
        raise TimeoutError from None
    if isinstance(error, MalformedError):
        return str(error)
    if isinstance(error, RecursionError):
        return "has references that never come to an end, or leads too deep"
    if isinstance(error, Unresolvable):
        return f"has a $ref that leads nowhere: {error.ref!r:.200}"
    return f"is malformed: {_short(str(error))}"


def _short(message: str) -> str:
    return textwrap.shorten(message[:1000], 300, placeholder="...")
