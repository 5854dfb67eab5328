"""One tool: its definition for a model, and the check of the arguments that come back."""

import copy
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import pydantic

from toolwire.agent.tools.calls import Json, ToolError, as_text, shorten
from toolwire.agent.tools.signature import Signature
from toolwire.parsers.schema.checker import Checker, MalformedError
from toolwire.parsers.schema.exact_json import read_exactly
from toolwire.parsers.schema.walk import as_meant, subschemas

NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")  # What OpenAI and Anthropic both accept.
VERSION = re.compile(r"[0-9]+(\.[0-9]+)*")
PROBLEMS_SHOWN = 10


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Json
    function: Callable[..., Any]
    version: str = "1"
    strict: bool = False
    timeout: float | None = 60
    needs_approval: bool | Callable[[Json], bool] = False
    """A function decides from the arguments."""
    aliases: tuple[str, ...] = ()
    signature: Signature | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if not NAME.fullmatch(self.name):
            raise ValueError(f"a tool's name is 1 to 64 letters, digits, _ or -, not {self.name!r}")
        if not VERSION.fullmatch(self.version):
            raise ValueError(f"{self.name}: a version is like 2 or 1.4.0, not {self.version!r}")
        try:
            self._checker.check_form()
        except MalformedError as error:
            raise ValueError(f"{self.name}: not a JSON Schema: it {error}") from None

    def definition(self, strict: bool = False) -> Json:
        """The tool as OpenAI's chat API takes it."""
        function: Json = {"name": self.name, "description": self.description}
        if strict or self.strict:
            function |= {"parameters": _strict(self.parameters), "strict": True}
        else:
            function["parameters"] = self.parameters
        return {"type": "function", "function": function}

    def bind(self, arguments: Any, validate: bool, require_object: bool) -> tuple[list[Any], Json]:
        """What to call the function with. Raises ToolError."""
        properties = self.parameters.get("properties", {})
        if not isinstance(arguments, dict):
            if require_object or not properties:
                got = shorten(as_text(arguments), 200)
                raise self._invalid([f"the arguments must be a JSON object, not: {got}"])
            arguments = {next(iter(properties)): arguments}
        arguments = {key: value for key, value in arguments.items() if not self._unset(key, value)}
        if self.signature:
            try:
                return self.signature.bind(arguments)
            except pydantic.ValidationError as error:
                problems = [_problem(item["loc"], item["msg"]) for item in error.errors()]
        else:
            problems = self._problems(arguments) if validate else []
        if validate and problems:
            raise self._invalid(problems)
        return [], arguments

    def _unset(self, key: str, value: Any) -> bool:
        """Models, and strict definitions, send null for an optional parameter that has no value."""
        schema = self.parameters.get("properties", {}).get(key)
        if value is not None or schema is None or key in self.parameters.get("required", ()):
            return False
        return not self._checker.admits_null(key)

    def _problems(self, arguments: Json) -> list[str]:
        try:
            value = read_exactly(json.dumps(arguments, default=str))
        except ValueError as error:
            return [str(error)]
        faults = self._checker.faults(value, PROBLEMS_SHOWN)
        return [_problem(fault.path, fault.message) for fault in faults]

    @cached_property
    def _checker(self) -> Checker:
        return Checker(json.dumps(as_meant(self.parameters)))

    def _invalid(self, problems: list[str]) -> ToolError:
        takes = ", ".join(self.parameters.get("properties", {})) or "no arguments"
        listed = "; ".join(problems[:PROBLEMS_SHOWN])
        return ToolError("invalid_arguments", f"{listed}. {self.name} takes {takes}.")


def _problem(path: Iterable[int | str], message: str) -> str:
    place = ".".join(map(str, path))
    return f"{place}: {message}" if place else message


def _strict(parameters: Json) -> Json:
    """Strict mode requires every property, so the optional ones may be null."""
    strict = copy.deepcopy(parameters)
    properties = strict.setdefault("properties", {})
    for key in properties.keys() - set(strict.get("required", ())):
        properties[key] = {"anyOf": [properties[key], {"type": "null"}]}
    for part in subschemas(strict):
        if "properties" in part and ("type" in part or part is strict):  # Not a mere condition.
            part |= {"required": list(part["properties"]), "additionalProperties": False}
    return strict
