"""From flags to a registry and an agent."""

import argparse
import importlib.util
import inspect
import io
import logging
import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.machinery import SourceFileLoader
from pathlib import Path
from urllib.parse import urlsplit

from toolwire.agent import Agent, Registry, ToolCall, ToolError, builtin_tools, connect_mcp
from toolwire.cli import UsageError
from toolwire.cli.agent import terminal
from toolwire.cli.agent.approval import approve
from toolwire.cli.agent.options import PROVIDERS
from toolwire.cli.printing import harmless


@contextmanager
def open_tools(flags: argparse.Namespace) -> Iterator[Registry]:
    """The tools that the flags select, with their MCP servers running."""
    if (flags.ask_for or flags.ask_destructive) and not flags.mcp:
        raise UsageError("--ask-for and --ask-destructive are for MCP tools, and need --mcp")
    if isinstance(sys.stdout, io.TextIOWrapper):  # Its encoding may lack what a model writes.
        sys.stdout.reconfigure(errors="backslashreplace")
    files = [*flags.tools_file, *(name for name in flags.tools or [] if name.endswith(".py"))]

    async def ask(call: ToolCall) -> bool:
        return await approve(registry.get(call.name), call)

    with ExitStack() as stack:
        with _as_usage_error():
            registry = builtin_tools(
                flags.root,
                approve=(lambda call: True) if flags.yes else ask,
                ask=terminal.ask if terminal.has_terminal() else None,
                allow_exec=flags.allow_exec,
                allow_private=flags.allow_private,
                allow_hosts=flags.allow_host,
            )
            names_in = {file: _add_own_tools(registry, Path(file)) for file in files}
            if flags.mcp:
                asks = flags.ask_destructive is not False
                mcp = connect_mcp(registry, flags.mcp, ask_for=flags.ask_for, ask_destructive=asks)
                stack.enter_context(mcp)
            if flags.tools is not None:
                names = [name for item in flags.tools for name in names_in.get(item, [item])]
                if "exec_command" in names and "exec_command" not in registry:
                    raise UsageError("exec_command is off. --allow-exec enables it.")
                registry = registry.select(names)
        yield registry


@contextmanager
def open_agent(flags: argparse.Namespace, one_call_a_turn: bool = False) -> Iterator[Agent]:
    if flags.conversation and not flags.memory:
        raise UsageError("--conversation needs --memory")
    if flags.debug:
        _log_to_terminal()
    base_url, api_key = _server(flags)
    sampling = {"temperature": flags.temperature, "max_tokens": flags.max_tokens}
    if one_call_a_turn and flags.tool_format == "native":
        sampling["parallel_tool_calls"] = False
    with open_tools(flags) as tools:
        with _as_usage_error():
            agent = Agent(
                tools,
                base_url=base_url,
                api_key=api_key,
                model=flags.model,
                memory=flags.memory,
                conversation_id=flags.conversation or "default",
                max_steps=flags.max_steps,
                format=flags.tool_format,
                system=flags.system,
                thinking=False if flags.no_thinking else None,
                sampling={key: value for key, value in sampling.items() if value is not None},
            )
        yield agent


def _server(flags: argparse.Namespace) -> tuple[str | None, str | None]:
    preset_url, variable = PROVIDERS.get(flags.provider, (None, None))
    api_key = flags.api_key or os.environ.get(variable or "")
    if variable and not api_key:
        raise UsageError(f"--provider {flags.provider} needs {variable} or --api-key")
    if flags.base_url and urlsplit(flags.base_url).scheme not in ("http", "https"):
        raise UsageError(f"--base-url starts with http:// or https://, unlike {flags.base_url!r}")
    return flags.base_url or preset_url, api_key


def _add_own_tools(registry: Registry, file: Path) -> list[str]:
    """Add a Python file's tools in place of any of the same name, and return their names."""
    own = _load_tools(file)
    names = list(dict.fromkeys(tool.name for tool in own))
    if not names:
        raise UsageError(f"{file} defines no public function")
    for name in filter(registry.__contains__, names):
        registry.unregister(name)
    for tool in own:
        registry.add(tool)
    return names


def _load_tools(file: Path) -> Registry:
    """The file's Registry if it has one, or else its public functions."""
    loader = SourceFileLoader(f"toolwire_tools_{file.stem}", str(file))
    spec = importlib.util.spec_from_loader(loader.name, loader)
    assert spec
    module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
    sys.path.append(str(file.resolve().parent))  # For the modules beside it.
    try:
        loader.exec_module(module)
        values = vars(module)
        for value in values.values():
            if isinstance(value, Registry):
                return value
        defined = [
            name
            for name, value in values.items()
            if inspect.isroutine(value) and value.__module__ == loader.name and name[0] != "_"
        ]
        own = Registry()
        for name in values.get("__all__", defined):
            own.register(values[name], name=name)
        return own
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [f":{frame.lineno}" for frame in frames if frame.filename == str(file)]
        cause = str(error).partition("\n")[0]
        raise UsageError(f"{file}{''.join(lines[-1:])}: {type(error).__name__}: {cause}") from error


@contextmanager
def _as_usage_error() -> Iterator[None]:
    try:
        yield
    except (LookupError, OSError, ToolError, ValueError) as error:
        raise UsageError(harmless(str(error))) from error


def _log_to_terminal() -> None:
    class Handler(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            terminal.say(f"debug: {record.getMessage()}")

    log = logging.getLogger("toolwire.agent")
    log.handlers = [Handler()]
    log.setLevel(logging.DEBUG)
