"""One schema from a request: whether it can be used, and whether a value fits it."""

import copy
import json
import logging
import textwrap
import time
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from referencing import Registry, Resource
from referencing.jsonschema import specification_with

from toolwire.models.constraints.patterns import is_too_slow
from toolwire.models.constraints.validators import (
    CHECK_SECONDS,
    choose_draft,
    first_error,
    new_validator,
)
from toolwire.models.request.conversation import MAX_DEPTH, Json, nests_deeper
from toolwire.models.request.errors import RequestError

logger = logging.getLogger(__name__)

MAX_SCHEMA_BYTES = 1 << 20
_DATA_KEYWORDS = frozenset(["const", "default", "enum", "example", "examples"])
_NAMED_SCHEMAS = {"$defs", "definitions", "patternProperties", "properties"}
_NAMED_SCHEMAS |= {"dependencies", "dependentRequired", "dependentSchemas"}


class Schema:
    """`owner` and `param` say in errors whose schema it is."""

    def __init__(self, schema: Json, owner: str, param: str) -> None:
        self.schema, self._owner, self._param = schema, owner, param

    def check_limits(self) -> None:
        """Its text spares most schemas the walks."""
        text = json.dumps(self.schema, ensure_ascii=False)
        if text.count("{") + text.count("[") > MAX_DEPTH and nests_deeper(self.schema, MAX_DEPTH):
            raise self._refusal(f"nests deeper than {MAX_DEPTH} levels")
        if len(text) > MAX_SCHEMA_BYTES:
            raise self._refusal(f"is larger than {MAX_SCHEMA_BYTES} characters")
        deadline = time.thread_time() + CHECK_SECONDS
        for pattern in set(_patterns(self.schema)) if '"pattern' in text else ():
            if is_too_slow(pattern) or time.thread_time() > deadline:
                raise self._refusal(f"has a pattern that takes too long to check: {pattern[:80]!r}")

    def check_well_formed(self) -> None:
        """For a schema that has to be enforced."""
        try:
            draft, fault = self._draft
            if fault:
                raise self._refusal(f"is malformed at {fault.json_path}: {_short(fault.message)}")
            root = specification_with(draft.ID_OF(draft.META_SCHEMA)).create_resource(self._meant)
            self._check_references(root, Registry().resolver_with_root(root))
            first_error(self._validator, {})
        except (RecursionError, TimeoutError):
            raise self._refusal("has references that never come to an end") from None
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            raise self._refusal(f"is malformed: {_short(str(error))}") from None

    def check(self, text: str) -> tuple[bool, str | None]:
        """Whether the check could be ended, and how a JSON text fails the schema."""
        try:
            error = first_error(self._validator, json.loads(text))
        except Exception as failure:  # A schema that need not be enforced may also be malformed.
            logger.warning("A call could not be checked: %s", type(failure).__name__)
            return False, None
        return True, f"{error.json_path}: {_short(error.message)}" if error else None

    @cached_property
    def _meant(self) -> Json:
        """Without each `required` that is no list, such as draft 3's on a property."""
        meant: Json = copy.deepcopy(self.schema)
        for node in list(_subschemas(meant)):
            if not isinstance(node.get("required", []), list):
                del node["required"]
        return meant

    @cached_property
    def _draft(self) -> tuple[Any, Any]:
        return choose_draft(self._meant)

    @cached_property
    def _validator(self) -> Any:
        return new_validator(self._draft[0], self._meant)

    def _check_references(self, resource: Resource[Any], resolver: Any) -> None:
        resolver = resolver.in_subresource(resource)
        if isinstance(resource.contents, dict) and "$ref" in resource.contents:
            reference = resource.contents["$ref"]
            try:
                resolver.lookup(reference)
            except Exception:
                raise self._refusal(f"has a $ref that leads nowhere: {reference!r:.200}") from None
        for child in resource.subresources():
            self._check_references(child, resolver)

    def _refusal(self, cause: str) -> RequestError:
        return RequestError(f"the schema of {self._owner} {cause}", self._param, "invalid_schema")


def _subschemas(node: object) -> Iterator[Json]:
    if isinstance(node, list):
        for item in node:
            yield from _subschemas(item)
    elif isinstance(node, dict):
        yield node
        for keyword, value in node.items():
            if keyword in _NAMED_SCHEMAS and isinstance(value, dict):
                yield from _subschemas(list(value.values()))
            elif keyword not in _DATA_KEYWORDS:
                yield from _subschemas(value)


def _patterns(schema: Json) -> Iterator[str]:
    for node in _subschemas(schema):
        if isinstance(pattern := node.get("pattern"), str):
            yield pattern
        if isinstance(by_pattern := node.get("patternProperties"), dict):
            yield from by_pattern


def _short(message: str) -> str:
    return textwrap.shorten(message[:1000], 300, placeholder="...")
