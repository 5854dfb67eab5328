"""`toolwire chat`: a conversation with a model that can use tools."""

import argparse
import importlib
import uuid
from collections.abc import Iterator
from contextlib import suppress

from toolwire.cli import UsageError
from toolwire.cli.agent import terminal
from toolwire.cli.agent.options import add_agent_flags
from toolwire.cli.agent.run import explain, watch
from toolwire.cli.agent.setup import open_agent
from toolwire.cli.agent.tools import print_tools

HELP = "/tools lists the tools, /new starts afresh, /exit or Ctrl-D leaves. Ctrl-C stops a reply."


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="toolwire chat", description=HELP)
    add_agent_flags(parser)
    flags = parser.parse_args(argv)
    status = 0
    with open_agent(flags) as agent:
        if agent.history:
            terminal.say(f"Continuing {agent.conversation_id} ({len(agent.history)} messages).")
        for line in _lines():
            if line in ("/exit", "/quit"):
                break
            if line == "/tools":
                print_tools(agent.tools)
            elif line == "/new":
                agent.history, agent.conversation_id = [], uuid.uuid4().hex[:12]
                terminal.say(f"New conversation {agent.conversation_id}.")
            elif line.startswith("/") and line[1:].isalpha():
                terminal.say(HELP)
            else:
                try:
                    result = watch(agent, line)
                except KeyboardInterrupt:
                    terminal.say("Stopped.")
                    continue
                status = 0 if result.is_complete else 1
                if result.error and result.error.code == "unreachable" and not agent.history:
                    raise UsageError(explain(result, flags))
                if result.error:
                    terminal.say(explain(result, flags))
    return status


def _lines() -> Iterator[str]:
    prompt = ""
    if terminal.has_terminal():
        with suppress(ImportError):
            importlib.import_module("readline")  # Gives `input` editing and history.
        terminal.say(HELP)
        prompt = "\n> "
    with suppress(EOFError):
        while True:
            if line := input(prompt).strip():
                yield line
