"""The flags that `chat`, `run` and `tools` share."""

import argparse
import functools
import os
from pathlib import Path
from typing import get_args

from toolwire.agent.loop.backend import LOCAL_URL
from toolwire.agent.loop.options import ToolFormat
from toolwire.cli.values import positive

# Each provider's URL, and the variable that holds its key.
PROVIDERS = {
    "toolwire": (LOCAL_URL, None),
    "vllm": (LOCAL_URL, None),
    "ollama": ("http://127.0.0.1:11434/v1", None),
    "llamacpp": ("http://127.0.0.1:8080/v1", None),
    "lmstudio": ("http://127.0.0.1:1234/v1", None),
    "openai": ("https://api.openai.com/v1", "OPENAI_API_KEY"),
    "openrouter": ("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
}


def add_tool_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("tools").add_argument
    add_names = functools.partial(add, type=_names, action="extend", metavar="A,B")
    add_names("--tools", help="offer only these tools")
    add("--tools-file", action="append", default=[], metavar="FILE.py", help="tools of your own")
    add("--mcp", metavar="FILE.json", help="add the tools of the servers in an mcpServers file")
    add("--root", default=".", metavar="DIR", help="the folder of the file tools (default: .)")
    add("--allow-exec", action="store_true", help="add exec_command, which has no sandbox")
    add("--allow-private", action="store_true", help="let fetch reach private addresses")
    add_names("--allow-host", default=[], help="let fetch reach these hosts without asking")
    add_names("--ask-for", default=[], help="ask before these MCP tools run, too")
    about = "ask before an MCP tool that may destroy data (default: yes)"
    add("--ask-destructive", action=argparse.BooleanOptionalAction, help=about)
    add("-y", "--yes", action="store_true", help="approve every call that would ask")


def add_agent_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("server").add_argument
    add("--base-url", metavar="URL", help=f"default: $TOOLWIRE_BASE_URL, or {LOCAL_URL}")
    add("--provider", choices=PROVIDERS, help="a preset for the URL and the key's variable")
    add("--api-key", metavar="KEY", help="default: the provider's variable, or $TOOLWIRE_API_KEY")
    add("--model", help="default: the one served")
    add_tool_flags(parser)
    add = parser.add_argument_group("run").add_argument
    add("--max-steps", type=positive, default=5, metavar="N", help="model turns (default: 5)")
    add("--tool-format", choices=get_args(ToolFormat), default="native", help="default: native")
    add("--system", metavar="TEXT", help="added to the system prompt")
    add("--no-thinking", action="store_true", help="switch the model's reasoning off")
    add("--temperature", type=float, metavar="T", help="default: the model's own")
    add("--max-tokens", type=positive, metavar="N", help="the limit on each model turn")
    memory = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share", "toolwire", "memory.sqlite")
    about = "continue a conversation and keep it, in %(const)s unless a file is named"
    add("--memory", nargs="?", const=memory, metavar="FILE", help=about)
    add("--conversation", metavar="ID", help="which one of the memory's (default: default)")
    add("--debug", action="store_true", help="print each request and reply to standard error")


def add_output_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output-format", choices=["text", "json"], default="text")


def _names(text: str) -> list[str]:
    return text.replace(",", " ").split()
