"""Python in a sandbox, and shell commands outside one."""

import asyncio
import os
import shutil
import signal
import sys
import tempfile
from contextlib import suppress

from toolwire.agent.tools.builtins.root import Root
from toolwire.agent.tools.calls import ToolError

MAX_OUTPUT_BYTES = 1 << 20
MAX_MEMORY_BYTES = 4 << 30
MAX_SCRATCH_BYTES = 256 << 20
SYSTEM = ("/usr", "/bin", "/lib", "/lib64", "/etc/alternatives", "/etc/ld.so.cache")
# Runs standard input, and prints a last expression's value as a notebook does: models expect it.
LAUNCHER = f"""
import ast, resource, sys
resource.setrlimit(resource.RLIMIT_DATA, ({MAX_MEMORY_BYTES}, {MAX_MEMORY_BYTES}))
tree, scope = ast.parse(sys.stdin.read(), "<code>"), {{"__name__": "__main__"}}
last = [tree.body.pop()] if tree.body and isinstance(tree.body[-1], ast.Expr) else []
exec(compile(tree, "<code>", "exec"), scope)
exec(compile(ast.Interactive(last), "<code>", "single"), scope)
"""


class Processes:
    def __init__(self, root: Root) -> None:
        self.root = root

    async def run_python(self, code: str) -> str:
        """Run Python and return its output. No network; files are read-only."""
        if (bwrap := shutil.which("bwrap")) is None:
            raise ToolError("unavailable", "There is no sandbox: bubblewrap is not installed.")
        python = [bwrap, *self._sandbox(), sys.executable, "-I", "-u", "-X", "utf8", "-c"]
        status, output = await self._spawn([*python, LAUNCHER], code)
        if status and output.startswith("bwrap:"):
            raise ToolError("unavailable", f"The sandbox cannot start here. {output.strip()}")
        return _outcome(status, output)

    async def exec_command(self, command: str) -> str:
        """Run a shell command in the project's folder."""
        return _outcome(*await self._spawn(["/bin/sh", "-c", command], ""))

    def _sandbox(self) -> list[str]:
        root = str(self.root.path)
        visible = dict.fromkeys([root, *SYSTEM, sys.base_prefix, sys.prefix])
        return [
            *("--unshare-all", "--unshare-user", "--cap-drop", "ALL"),
            *("--die-with-parent", "--new-session"),
            *("--clearenv", "--setenv", "HOME", "/tmp", "--setenv", "PATH", "/usr/bin:/bin"),
            *("--size", str(MAX_SCRATCH_BYTES), "--tmpfs", "/tmp"),
            *(word for path in visible for word in ("--ro-bind-try", path, path)),
            *("--proc", "/proc", "--dev", "/dev", "--remount-ro", "/dev", "--remount-ro", "/"),
            *("--chdir", root),
        ]

    async def _spawn(self, command: list[str], text_in: str) -> tuple[int, str]:
        with tempfile.TemporaryFile() as stdin:
            stdin.write(text_in.encode())
            stdin.seek(0)
            process = await asyncio.create_subprocess_exec(
                *command,
                cwd=self.root.path,
                stdin=stdin,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
                start_new_session=True,
            )
        assert process.stdout
        kept, dropped = bytearray(), 0
        try:
            while piece := await process.stdout.read(1 << 16):
                room = MAX_OUTPUT_BYTES - len(kept)
                kept += piece[:room]
                dropped += len(piece[room:])
            status = await process.wait()
        except asyncio.CancelledError:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            with suppress(TimeoutError):  # A process that left the group may hold the pipe open.
                await asyncio.wait_for(process.communicate(), 1)
            raise
        cut = f"\n[cut: {dropped} more bytes]" if dropped else ""
        return status, kept.decode(errors="replace") + cut


def _outcome(status: int, output: str) -> str:
    if status:
        raise ToolError("exit_status", f"Exit status {status}.\n{output}")
    return output or "(no output)"
