"""The servers that are compared, each on a stand-in with a scripted model."""

import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import NamedTuple

import psutil

from tests.kit.server import Server, running

VLLM_PARSERS = {"qwen-xml": "qwen3_xml", "hermes": "hermes"}
STEP_MS = 10
NO_DRAFTS = "--drafts", "off"
"""vLLM has none by default, and a script sets the tokens of each step."""


class Setup(NamedTuple):
    label: str
    program: str
    is_rust: bool = False
    flags: tuple[str, ...] = ()


_GRAMMARS = ("--tool-strict-level", "parameter")
SERVERS = {
    "toolwire": Setup("toolwire", "toolwire", flags=NO_DRAFTS),
    "python": Setup("vLLM Python", "vllm"),
    "rust": Setup("vLLM Rust", "vllm", is_rust=True),
    "python-grammars": Setup("vLLM Python, grammars", "vllm", flags=_GRAMMARS),
    "rust-grammars": Setup("vLLM Rust, grammars", "vllm", is_rust=True, flags=_GRAMMARS),
    "remote": Setup("toolwire remote", "toolwire"),
}


class Subject:
    """A server under measurement. `behind` is a further one on which it relies."""

    def __init__(self, server: Server, family: str, behind: Server | None = None) -> None:
        self.server, self.family, self._behind = server, family, behind

    @cached_property
    def front_end(self) -> psutil.Process:
        """The process that takes connections. vLLM's Rust front end is a child of the command."""
        command = psutil.Process(self.server.process.pid)
        with socket.create_connection(("127.0.0.1", self.server.port)) as connection:
            for _ in range(100):
                for process in command, *command.children(recursive=True):
                    if any(c.raddr == connection.getsockname() for c in process.net_connections()):
                        return process
                time.sleep(0.1)
        raise RuntimeError("no process of the server takes its connections")

    def processes(self) -> list[psutil.Process]:
        commands = [psutil.Process(s.process.pid) for s in (self.server, self._behind) if s]
        return [each for top in commands for each in (top, *top.children(recursive=True))]

    def cpu_seconds(self) -> float:
        """Of all its processes, with their children that have ended."""
        return sum(sum(each.cpu_times()[:4]) for each in self.processes())


@contextmanager
def launched(name: str, model: str, family: str, *flags: str) -> Iterator[Subject]:
    """It may still be loading, so that several can start at once."""
    setup, behind = SERVERS[name], None
    env = {"REPLAY_STEP_MS": str(STEP_MS), "VLLM_USE_RUST_FRONTEND": str(int(setup.is_rust))}
    flags += "--enable-prompt-tokens-details", *setup.flags
    with ExitStack() as stack:
        if name == "remote":
            own = "--enable-prompt-tokens-details", "--enable-scale-out"
            behind = stack.enter_context(running(model, *own, program="vllm", env=env))
            flags += "--engine-url", behind.url
        elif setup.program == "vllm":
            flags += "--enable-auto-tool-choice", "--reasoning-parser", "qwen3"
            flags += "--tool-call-parser", VLLM_PARSERS[family]
        start = running(model, *flags, program=setup.program, env=env, wait=False)
        subject = Subject(server := stack.enter_context(start), family, behind)
        if behind:
            server.wait_until_ready()  # Its log is found by the folder that is replaced here.
            server.scripts = behind.scripts
        yield subject
