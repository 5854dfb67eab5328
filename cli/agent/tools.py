"""`toolwire tools`: list the agent's tools, or watch a model chain two of them."""

import argparse
import functools

from toolwire.agent import Registry
from toolwire.cli.agent.options import add_agent_flags, add_output_flag, add_tool_flags
from toolwire.cli.agent.run import run_once
from toolwire.cli.agent.setup import open_tools
from toolwire.cli.printing import harmless

DEMO_TOOLS = ["random_number", "calculator", "statistics"]
DEMO_PROMPT = (
    "Get a random number from 1 to 100. Once you have it, multiply it by 7 with the calculator."
)


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="toolwire tools", allow_abbrev=False)
    actions = parser.add_subparsers(dest="action", required=True)
    add = functools.partial(actions.add_parser, allow_abbrev=False)
    add_tool_flags(add("list", help="list the tools that a run would offer"))
    demo = add("demo", help="watch a model chain two tools")
    demo.add_argument("--prompt", default=DEMO_PROMPT, help="default: %(default)s")
    add_output_flag(demo)
    add_agent_flags(demo)
    flags = parser.parse_args(argv or ["list"])
    if flags.action == "list":
        with open_tools(flags) as registry:
            print_tools(registry)
        return 0
    if flags.tools is None and not (flags.tools_file or flags.mcp):
        flags.tools = DEMO_TOOLS
    if flags.output_format == "text":
        print(harmless(f"> {flags.prompt}"), flush=True)
    # Left free, a small model makes both calls at once, and invents the first one's result.
    return run_once(flags, one_call_a_turn=True)


def print_tools(registry: Registry) -> None:
    for tool in registry:
        required = tool.parameters.get("required", ())
        parameters = [key + "?" * (key not in required) for key in tool.parameters["properties"]]
        notes = [f"also {alias}" for alias in tool.aliases]
        notes += [f"version {tool.version}"] * (tool.version != "1")
        notes += ["asks first"] * bool(tool.needs_approval)
        summary = tool.description.partition("\n")[0]
        heading = f"{tool.name}({', '.join(parameters)})" + "".join(f" [{n}]" for n in notes)
        print(harmless(f"{heading}\n    {summary}"))
