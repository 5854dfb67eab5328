"""One schema from a request: whether it can be used, and whether a value fits it.

A check begins where it is called. One that proves not to be small starts again in a process of
its own, one at a time for each API key.
"""

import json
from contextlib import suppress
from functools import cached_property, partial

from toolwire.models.constraints.checker import Checker, Verdict
from toolwire.models.constraints.isolation import EndedError, isolated
from toolwire.models.keyed_threads import KeyedThreads, current_key
from toolwire.models.request.conversation import MAX_DEPTH, Json, nests_deeper
from toolwire.models.request.errors import RequestError
from toolwire.parsers.schema import as_meant

__all__ = ["Schema", "Verdict"]

MAX_SCHEMA_BYTES = 1 << 20
CHECK_SECONDS = 2.0
CHARACTERS_PER_FURTHER_SECOND = 50_000
_SMALL_CHARACTERS = 32_000
_ON_THE_LOOP_SECONDS = 0.002
_IN_A_THREAD_SECONDS = 0.02

_threads = KeyedThreads(per_key=1, name="check")


class Schema:
    """`owner` and `param` say in errors whose schema it is."""

    def __init__(self, schema: Json, owner: str, param: str) -> None:
        self.schema, self._owner, self._param = schema, owner, param
        self._overruns = 0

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
        if self._overruns < 3 and max(len(text), self._length) < _SMALL_CHARACTERS:
            try:
                return self._checker.verdict(text, strict, _ON_THE_LOOP_SECONDS)
            except TimeoutError:
                self._overruns += 1
        return await _threads.run(current_key.get(), partial(self._isolated_verdict, text, strict))

    def check(self, text: str) -> tuple[bool, str | None]:
        try:
            verdict = self._checker.verdict(text, False, _IN_A_THREAD_SECONDS)
        except TimeoutError:
            verdict = self._isolated_verdict(text, False)
        return (
            verdict.status != "unchecked",
            verdict.reason if verdict.status == "invalid" else None,
        )

    def _flaw(self) -> str | None:
        if self._length < _SMALL_CHARACTERS:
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
