"""The tools that ship with the agent. Their docstrings go into prompts, so they are short."""

import os
from collections.abc import Awaitable, Callable, Collection

from toolwire.agent.tools.bridge import invoke
from toolwire.agent.tools.builtins.arithmetic import calculator, random_number, statistics
from toolwire.agent.tools.builtins.files import Files
from toolwire.agent.tools.builtins.processes import Processes
from toolwire.agent.tools.builtins.root import Root
from toolwire.agent.tools.builtins.vectors import VectorStore
from toolwire.agent.tools.builtins.web import Web
from toolwire.agent.tools.calls import ToolError
from toolwire.agent.tools.registry import Approve, Registry


def builtin_tools(
    root: str | os.PathLike[str] = ".",
    *,
    approve: Approve | None = None,
    ask: Callable[[str], str | Awaitable[str]] | None = None,
    allow_exec: bool = False,
    allow_private: bool | Collection[str] = False,
    allow_hosts: Collection[str] = (),
) -> Registry:
    """A registry of the built-in tools, whose files are those under `root`."""

    async def request_user_input(question: str) -> str:
        """Ask the user a question."""
        if ask is None:
            raise ToolError("unavailable", "No user is there to answer. Go on without one.")
        return str(await invoke(ask, question))

    folder = Root(root)
    files, processes = Files(folder), Processes(folder)
    registry = Registry([calculator, statistics], approve=approve)
    registry.register(random_number, aliases=("randomNumber",))
    for reader in (files.read_file, files.list_files, files.glob, files.grep):
        registry.register(reader)
    for writer in (files.write_file, files.edit_file):
        registry.register(writer, needs_approval=True)
    web = Web(allow_private, allow_hosts)
    registry.register(web.fetch, timeout=30, needs_approval=web.is_new_host)
    registry.register(processes.run_python)
    if allow_exec:
        registry.register(processes.exec_command, needs_approval=True, timeout=300)
    registry.register(request_user_input, timeout=None)
    registry.register(VectorStore(folder).query_vector_store, timeout=900)
    return registry
