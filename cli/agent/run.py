"""`toolwire run`: one task, to its answer."""

import argparse
import json
import sys
from collections.abc import Sequence
from contextlib import closing, redirect_stdout

from toolwire.agent import Agent, RunResult, ToolError, ToolImage
from toolwire.agent.tools.calls import Json
from toolwire.cli import UsageError
from toolwire.cli.agent import terminal
from toolwire.cli.agent.options import add_agent_flags, add_output_flag
from toolwire.cli.agent.piped import read_piped
from toolwire.cli.agent.setup import open_agent
from toolwire.cli.printing import harmless

START_COMMANDS = {
    "toolwire": "toolwire serve ibm-granite/granite-4.0-350m",
    "vllm": "vllm serve MODEL",
    "ollama": "ollama serve",
    "llamacpp": "llama-server --jinja -m MODEL.gguf",
    "lmstudio": "lms server start",
}


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="toolwire run",
        usage="toolwire run PROMPT [OPTIONS]",
        description="Give a model one task and let it use tools.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("prompt", nargs="?", metavar="PROMPT", help="piped text is added to it, or takes its place")
    add("--stdin", action=argparse.BooleanOptionalAction, help="demand piped text, or read none")
    add("--image", action="append", default=[], metavar="FILE", help="show it to the model")
    add_output_flag(parser)
    add_agent_flags(parser)
    flags = parser.parse_args(argv)
    is_read = not terminal.has_terminal() if flags.stdin is None else flags.stdin
    text = read_piped() if is_read or flags.prompt == "-" else ""
    if flags.stdin and not text.strip():
        raise UsageError("--stdin was given, but standard input is empty")
    if flags.prompt is None and isinstance(flags.memory, str) and not flags.stdin:
        if text.strip():
            raise UsageError("is that a prompt after --memory? Put the prompt, or -, before it")
        flags.prompt, flags.memory = flags.memory, parser.parse_args(["--memory"]).memory
    parts = "" if flags.prompt == "-" else flags.prompt or "", text
    flags.prompt = "\n\n".join(filter(str.strip, parts))
    return run_once(flags, images=[read_image(path) for path in flags.image])


def read_image(path: str) -> ToolImage:
    try:
        return ToolImage(path)
    except (OSError, ValueError) as error:
        raise UsageError(harmless(str(error))) from None


def run_once(
    flags: argparse.Namespace, one_call_a_turn: bool = False, images: Sequence[ToolImage] = ()
) -> int:
    if not (flags.prompt or "").strip():
        raise UsageError("give a prompt")
    as_json = flags.output_format == "json"
    # What a user's tools print must not get into the JSON.
    printed = sys.stderr if as_json else sys.stdout
    with redirect_stdout(printed), open_agent(flags, one_call_a_turn) as agent:
        if as_json:
            result = agent.run(flags.prompt, images=images)
        else:
            result = watch(agent, flags.prompt, images)
    if result.error and result.error.code == "unreachable" and not result.iterations:
        raise UsageError(explain(result, flags))
    if as_json:
        print(_summary(result))
    if result.error and not (as_json and result.error.code == "max_steps"):
        terminal.say(explain(result, flags))
    return 0 if result.is_complete else 1


def watch(agent: Agent, prompt: str, images: Sequence[ToolImage] = ()) -> RunResult:
    run, transcript = agent.stream(prompt, images=images), terminal.Transcript()
    try:
        with closing(run.__iter__()) as events:
            for event in events:
                transcript.show(event)
    finally:
        transcript.end_block()
    return run.result


def explain(result: RunResult, flags: argparse.Namespace) -> str:
    """Why a run ended without an answer, and what to do about it."""
    assert result.error
    hints = {"max_steps": "--max-steps allows more.", "no_model": "(--model picks one.)"}
    if command := START_COMMANDS.get(flags.provider or "toolwire"):
        hints["unreachable"] = f"Start one with: {command}"
    return harmless(f"{result.error.message} {hints.get(result.error.code, '')}".strip())


def _summary(result: RunResult) -> str:
    def fields(item: object, names: str) -> Json:
        return {name: getattr(item, name) for name in names.split()}

    calls = [fields(call, "id name arguments") for call in result.tool_calls]
    results = [fields(r, "tool_call_id name success result error") for r in result.tool_results]
    summary = {"text": result.text, "tool_calls": calls, "tool_results": results}
    return json.dumps(summary | fields(result, "iterations is_complete"), default=ToolError.to_dict)
