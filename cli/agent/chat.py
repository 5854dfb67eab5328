"""`toolwire chat`: a conversation with a model that can use tools."""

import argparse
import functools
import importlib
import uuid
from collections.abc import Iterator
from contextlib import suppress

from toolwire.agent import RunResult, ToolImage
from toolwire.cli import UsageError
from toolwire.cli.agent import terminal
from toolwire.cli.agent.options import add_agent_flags
from toolwire.cli.agent.run import explain, read_image, watch
from toolwire.cli.agent.setup import open_agent
from toolwire.cli.agent.tools import print_tools

HELP = (
    "/tools lists the tools, /image FILE adds an image to your next message, /new starts afresh, "
    "/exit or Ctrl-D leaves. Ctrl-C stops a reply."
)


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="toolwire chat", description=HELP, allow_abbrev=False)
    add_agent_flags(parser)
    flags = parser.parse_args(argv)
    status, images = 0, list[ToolImage]()
    with open_agent(flags) as agent:
        context_length = functools.cache(agent.context_length)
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
            elif line.startswith("/image "):
                try:
                    images.append(read_image(line.removeprefix("/image ").strip(" '\"")))
                    terminal.say(f"{len(images)} image(s) will go with your next message.")
                except UsageError as error:
                    terminal.say(str(error))
            elif line.startswith("/") and line[1:].isalpha():
                terminal.say(HELP)
            else:
                shown, images = images, []
                try:
                    result = watch(agent, line, shown)
                    if result.usage["total_tokens"]:
                        terminal.say(usage_line(result, context_length()))
                except KeyboardInterrupt:
                    terminal.say("Stopped.")
                    continue
                status = 0 if result.is_complete else 1
                if result.error and result.error.code == "unreachable" and not agent.history:
                    raise UsageError(explain(result, flags))
                if result.error:
                    terminal.say(explain(result, flags))
    return status


def usage_line(result: RunResult, context_length: int | None) -> str:
    """Tokens count over all the reply's turns. The context holds those of the last."""
    usages = [reply["usage"] for reply in result.replies if reply.get("usage")]
    details = (usage.get("prompt_tokens_details") or {} for usage in usages)
    cached = sum(detail.get("cached_tokens") or 0 for detail in details)
    read = f"{result.usage['prompt_tokens']:,} tokens in" + f" ({cached:,} cached)" * bool(cached)
    used = usages[-1].get("total_tokens") or 0
    share = f" of {context_length:,} ({used / context_length:.0%})" if context_length else ""
    return f"[{read}, {result.usage['completion_tokens']:,} out; context {used:,}{share}]"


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
