"""One schema from a request: whether it can be used, and whether a value fits it.

A check begins where it is called. One that proves not to be small starts again in a process of
its own, one at a time for each API key.
"""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial

from toolwire.models.constraints.isolation import EndedError, isolated
from toolwire.models.keyed_threads import KeyedThreads, current_key
from toolwire.models.request.conversation import MAX_DEPTH, Json, nests_deeper
from toolwire.models.request.errors import RequestError
from toolwire.parsers.schema.checker import Checker, Verdict
from toolwire.parsers.schema.walk import as_meant

MAX_SCHEMA_BYTES = 1 << 20
CHECK_SECONDS = 2.0
CHARACTERS_PER_FURTHER_SECOND = 50_000
_SMALL_SCHEMA, _SMALL_TEXT = 32_000, 256_000
_ON_THE_LOOP_SECONDS = 0.005
_IN_A_THREAD_SECONDS = 0.02
_USUAL_SECONDS, _USUAL_SECONDS_PER_CHARACTER = 0.0005, 0.00001
_SHARE_OF_THE_LOOP, _CREDIT_SECONDS = 0.05, 0.5

_paid_at: dict[str, float] = {}
_threads = KeyedThreads(per_key=1, name="check")


class Schema:
    """`owner` and `param` say in errors whose schema it is."""

    def __init__(self, schema: Json, owner: str, param: str) -> None:
        self.schema, self._owner, self._param = schema, owner, param

    @cached_property
    def meant(self) -> Json:
        """With each slip read as meant. Use it only after `check_limits`."""
        return as_meant(self.schema)

    def check_limits(self) -> None:
        """Its text spares most schemas the walk."""
        text = json.dumps(self.schema, ensure_ascii=False)
        self._length = len(text)
        if text.count("{") + text.count("[") > MAX_DEPTH and nests_deeper(self.schema, MAX_DEPTH):
            raise self._refusal(f"nests deeper than {MAX_DEPTH} levels")
        if len(text) > MAX_SCHEMA_BYTES:
            raise self._refusal(f"is larger than {MAX_SCHEMA_BYTES} characters")

    def check_well_formed(self) -> None:
        """For a schema that has to be enforced. It blocks."""
        try:
            flaw = self._flaw()
        except EndedError as error:
            flaw = f"cannot be checked: {error}"
        if flaw:
            raise self._refusal(flaw)

    async def verdict(self, text: str, strict: bool) -> Verdict:
        """Whether a JSON text fits. `strict` also holds strings to their formats."""
        key = current_key.get()
        if self._length < _SMALL_SCHEMA and len(text) < _SMALL_TEXT and not _owes_time(key):
            with suppress(TimeoutError), _charged(key, len(text)):
                return self._checker.verdict(text, strict, _ON_THE_LOOP_SECONDS)
        return await _threads.run(key, partial(self._isolated_verdict, text, strict))

    def _flaw(self) -> str | None:
        if self._length < _SMALL_SCHEMA:
            with suppress(TimeoutError):
                return self._checker.flaw(_IN_A_THREAD_SECONDS)
        return isolated(self._checker.flaw, _seconds_for(self._length))

    def _isolated_verdict(self, text: str, strict: bool) -> Verdict:
        try:
            return isolated(partial(self._checker.verdict, text, strict), _seconds_for(len(text)))
        except EndedError as error:
            return Verdict("unchecked", str(error))

    @cached_property
    def _length(self) -> int:
        return len(json.dumps(self.schema, ensure_ascii=False))

    @cached_property
    def _checker(self) -> Checker:
        return Checker(json.dumps(self.meant))

    def _refusal(self, cause: str) -> RequestError:
        return RequestError(f"the schema of {self._owner} {cause}", self._param, "invalid_schema")


def _seconds_for(characters: int) -> float:
    return CHECK_SECONDS + characters / CHARACTERS_PER_FURTHER_SECOND


def _owes_time(key: str) -> bool:
    return _paid_at.get(key, 0) > time.monotonic() + _CREDIT_SECONDS


@contextmanager
def _charged(key: str, characters: int) -> Iterator[None]:
    """Many checks that are each within their time must not add up to the whole event loop."""
    free_until = time.thread_time() + _USUAL_SECONDS + characters * _USUAL_SECONDS_PER_CHARACTER
    try:
        yield
    finally:
        debt = max(time.thread_time() - free_until, 0) / _SHARE_OF_THE_LOOP
        _paid_at[key] = max(_paid_at.get(key, 0), time.monotonic()) + debt
