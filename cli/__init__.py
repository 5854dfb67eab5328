"""The `toolwire` command. A subcommand's module is imported only when it runs."""

import argparse
import importlib
import os
import sys
from importlib.metadata import version

COMMANDS = {
    "serve": "serve a model over HTTP",
    "chat": "talk to a model that can use tools",
    "run": "give a model one task and let it use tools",
    "tools": "list the agent's tools, or watch a demonstration",
    "formats": "list the tool languages that toolwire reads",
    "inspect": "show how a model's template and tool language are handled",
    "parse": "turn raw model output into calls",
    "check": "test a live model's tool calls, behind any OpenAI-compatible server",
}
_MODULES = {name: f"{name}.command" for name in ("serve", "check")}
_MODULES |= {name: f"agent.{name}" for name in ("chat", "run", "tools")}


class UsageError(Exception):
    """Something that the user can put right, told in one line and without a traceback."""


def main(argv: list[str] | None = None) -> int:
    arguments = sys.argv[1:] if argv is None else argv
    parser = argparse.ArgumentParser(
        prog="toolwire",
        usage="toolwire COMMAND [OPTIONS]",
        epilog="commands:\n" + "\n".join(f"  {name:9}{job}" for name, job in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=version("toolwire"))
    parser.add_argument("command", metavar="COMMAND", choices=COMMANDS, help="see below")
    command = parser.parse_args(arguments[:1] or ["--help"]).command
    try:
        module = importlib.import_module(f"{__name__}.{_MODULES.get(command, command)}")
        status: int = module.main(arguments[1:])
    except UsageError as error:
        print(f"toolwire {command}: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        if command not in ("formats", "inspect", "parse"):  # The others have pipes of their own.
            raise
        # The reader, such as `head`, has had enough. Python would flush again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return status
