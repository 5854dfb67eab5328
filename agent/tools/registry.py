"""The registry: which tools there are, and the one place where a call is run."""

import asyncio
import difflib
import functools
import json
import threading
from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar
from weakref import WeakKeyDictionary

from pydantic_core import to_json

from toolwire.agent.tools.bridge import invoke, wait_for
from toolwire.agent.tools.calls import Json, ToolCall, ToolError, ToolResult, now
from toolwire.agent.tools.images import Illustrated, marked
from toolwire.agent.tools.signature import Signature
from toolwire.agent.tools.tool import Tool

Function = TypeVar("Function", bound=Callable[..., Any])
Approve = Callable[[ToolCall], bool | Awaitable[bool]]
Selection = Iterable[str | tuple[str, int | str]]
_SELECTING = threading.RLock()  # MCP servers swap their tools from a thread of their own.


class Detour(NamedTuple):
    """A tool's answer that it must go on as if called with these arguments, once approved."""

    arguments: Json
    proceed: Callable[[], Any]


class Registry:
    """Tools by name and version. `approve` decides on the calls that need approval."""

    def __init__(
        self, tools: Iterable[Tool | Callable[..., Any]] = (), *, approve: Approve | None = None
    ) -> None:
        self.approve = approve
        self._versions: dict[str, dict[str, Tool]] = {}
        self._selections: WeakKeyDictionary[Registry, set[str] | None] = WeakKeyDictionary()
        self._origin: Registry | None = None  # Held so that its swaps still reach this one.
        for tool in tools:
            if isinstance(tool, Tool):
                self.add(tool)
            else:
                self.register(tool)

    def register(
        self,
        function: Function,
        *,
        name: str | None = None,
        description: str | None = None,
        parameters: Json | None = None,
        version: int | str = 1,
        **settings: Any,
    ) -> Function:
        """Make a function a tool, from its signature unless `parameters` gives a JSON Schema.

        `settings` are `strict`, `timeout`, `needs_approval` and `aliases`.
        """
        name = name or getattr(getattr(function, "func", function), "__name__", "")
        if parameters is None:
            signature = settings["signature"] = Signature(function)
            parameters, description = signature.schema, description or signature.description
        description = description or (function.__doc__ or "").strip()
        parameters = {"type": "object", "properties": {}} | parameters
        self.add(Tool(name or "", description, parameters, function, str(version), **settings))
        return function

    def add(self, tool: Tool) -> None:
        versions = self._versions.setdefault(tool.name, {})
        if tool.version in versions:
            raise ValueError(f"{tool.name}@{tool.version} is already registered")
        versions[tool.version] = tool

    def unregister(self, name: str, version: int | str | None = None) -> None:
        """Remove one version of a tool, or all of them."""
        tool = self.get(name, version)
        versions = self._versions[self._registered_name(name)]
        del versions[tool.version]
        if version is None or not versions:
            del self._versions[self._registered_name(name)]

    def swap(self, name: str, old: Tool | None, new: Tool | None) -> None:
        """Put `new` where `old` still stands, here and in the selections that cover the name."""
        with _SELECTING:
            if self._versions.get(name) == (old and {old.version: old}):
                swapped = self._versions | {name: {new.version: new} if new else {}}
                self._versions = {key: versions for key, versions in swapped.items() if versions}
            for selection, names in self._selections.items():
                if names is None or name in names:
                    selection.swap(name, old, new)

    def clear(self) -> None:
        self._versions.clear()

    def __iter__(self) -> Iterator[Tool]:
        """Every version of every tool."""
        return iter([tool for versions in self._versions.values() for tool in versions.values()])

    def __contains__(self, name: str) -> bool:
        return name in self._versions

    def get(self, name: str, version: int | str | None = None) -> Tool:
        """That version of a tool, or the latest. Raises LookupError."""
        versions = self._versions[self._registered_name(name)]
        if version is None:
            version = max(versions, key=lambda text: [int(part) for part in text.split(".")])
        if str(version) not in versions:
            raise LookupError(f"{name} has no version {version}. It has: {', '.join(versions)}.")
        tool = versions[str(version)]
        return tool if tool.name == name else replace(tool, name=name)

    def select(self, names: Selection | None = None) -> "Registry":
        """A registry with one version of each tool: `"add"`, `"add@2"` or `("add", 2)`."""
        items = [names] if isinstance(names, str) else names
        chosen: dict[str, Tool] = {}
        with _SELECTING:
            for item in self._versions if items is None else items:
                tool = self.get(*(item.split("@", 1) if isinstance(item, str) else item))
                if chosen.setdefault(tool.name, tool).version != tool.version:
                    raise ValueError(f"two versions of {tool.name} are selected")
            selection = Registry(chosen.values(), approve=self.approve)
            selection._origin = self
            self._selections[selection] = None if names is None else set(chosen)
        return selection

    def definitions(self, strict: bool = False) -> list[Json]:
        """The latest version of each tool, as OpenAI's chat API takes it."""
        return [tool.definition(strict) for tool in self.select()]

    def execute(self, call: ToolCall, **checks: bool) -> ToolResult:
        return wait_for(lambda: self.aexecute(call, **checks))

    async def aexecute(
        self,
        call: ToolCall,
        *,
        validate: bool = True,
        require_object: bool = True,
        approved: bool = False,
    ) -> ToolResult:
        """Run a call. Whatever goes wrong is the result's error; only cancellation raises."""
        started, (value, images), error = now(), Illustrated(None, ()), None
        try:
            tool = self._called_tool(call)
            positional, keywords = tool.bind(call.arguments, validate, require_object)
            asks = tool.needs_approval
            if not approved and (asks(keywords) if callable(asks) else asks):
                await self._ask_approval(call)
            outcome = await _run(tool, functools.partial(tool.function, *positional, **keywords))
            while isinstance(outcome, Detour):
                await self._ask_approval(replace(call, arguments=outcome.arguments))
                outcome = await _run(tool, outcome.proceed)
            value, images = _as_json(outcome)
        except ToolError as refusal:
            error = refusal
        except (Exception, SystemExit, asyncio.CancelledError) as fault:
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            error = ToolError("tool_error", f"{type(fault).__name__}: {fault}")
        return ToolResult(call.id, call.name, value, error, started, now(), tuple(images))

    def _called_tool(self, call: ToolCall) -> Tool:
        try:
            return self.get(call.name)
        except LookupError as error:
            raise ToolError("unknown_tool", str(error)) from None

    async def _ask_approval(self, call: ToolCall) -> None:
        if self.approve is None:
            raise ToolError("denied", f"{call.name} needs approval, and no `approve` was given.")
        if not await invoke(self.approve, call):
            raise ToolError("denied", f"The user did not approve this {call.name} call.")

    def _registered_name(self, name: str) -> str:
        if name in self._versions:
            return name
        for tool in self:
            if name in tool.aliases:
                return tool.name
        close = difflib.get_close_matches(name, self._versions, n=1)
        hint = f" Did you mean {close[0]}?" if close else ""
        available = ", ".join(self._versions) or "none"
        raise LookupError(f"There is no tool {name!r}.{hint} Available: {available}.")

    def list(self) -> list[Tool]:
        return [*self]


async def _run(tool: Tool, work: Callable[[], Any]) -> Any:
    limit = asyncio.timeout(tool.timeout)
    try:
        async with limit:
            return await invoke(work)
    except TimeoutError:
        if not limit.expired():
            raise
        raise ToolError("timeout", f"{tool.name} took more than {tool.timeout} seconds.") from None


def _as_json(value: Any) -> Illustrated:
    value, images = (value.value, [*value.images]) if type(value) is Illustrated else (value, [])
    if isinstance(value := marked(value, images) or value, str):
        return Illustrated(value, images)
    written = to_json(value, inf_nan_mode="strings", fallback=lambda v: marked(v, images) or str(v))
    return Illustrated(json.loads(written), images)
