"""Read the command line of `toolwire serve`, as it would be written for `vllm serve`."""

import argparse
import json
import re
from pathlib import Path
from typing import Any, NoReturn

import yaml

from toolwire.cli import UsageError

_DESCRIPTION = "Serve a model. Every other flag goes to the engine; see `vllm serve --help=all`."


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


def read_flags(argv: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """toolwire's own flags, and the engine's."""
    words = [_dashed(word) for word in argv]
    named = [] if not words or words[0].startswith("-") else [f"--model={words.pop(0)}"]
    finder = _Parser(add_help=False, allow_abbrev=False)
    finder.add_argument("--config", type=Path)
    found, words = finder.parse_known_args(words)
    from_file = _read_config(found.config) if found.config else []
    flags, others = _parser().parse_known_args([*from_file, *words, *named])
    if not flags.model and others and not others[-1].startswith("-"):
        flags.model = others.pop()
    if not flags.model:
        raise UsageError("name a model, as in: toolwire serve HuggingFaceTB/SmolLM3-3B")
    return flags, others


def _parser() -> argparse.ArgumentParser:
    usage = "toolwire serve MODEL [FLAGS]"
    parser = _Parser(usage=usage, description=_DESCRIPTION, allow_abbrev=False)
    add = parser.add_argument
    add("--model", help="a Hugging Face id or a folder; usually given first, without the flag")
    add("--config", metavar="FILE", help="a YAML file of flags; the command line overrides it")
    add("--host", default="127.0.0.1", help="default: %(default)s")
    add("--port", type=int, default=8000, help="default: %(default)s")
    add("--engine", choices=["auto", "vllm", "transformers"], default="auto")
    add("--served-model-name", nargs="+", default=[], metavar="NAME", help="refuse other names")

    add = parser.add_argument_group("prompts and tool calls").add_argument
    add("--format", metavar="NAME|FILE", help="the tool language, if not the detected one")
    add("--tool-call-parser", metavar="NAME", help="the same, by vLLM's name for it")
    add("--reasoning-parser", metavar="NAME", help="the reasoning markers, by vLLM's name")
    add("--chat-template", metavar="FILE", help="a Jinja template in place of the model's own")
    add("--default-chat-template-kwargs", type=_json_object, default={}, metavar="JSON")
    add(
        "--tool-strict-level",
        choices=["auto", "function", "parameter"],
        default="parameter",
        help="what grammars enforce; default: %(default)s",
    )
    for always_on in "--enable-auto-tool-choice", "--enable-prompt-tokens-details":
        add(always_on, action="store_true", help="always true")

    add = parser.add_argument_group("caches (0 turns one off)").add_argument
    for flag, default, holds in [
        ("--encoding-cache-mb", 128, "the token ids of prompt pieces"),
        ("--turn-cache-mb", 64, "the exact tokens of generated turns"),
    ]:
        add(flag, type=_count, default=default, metavar="MB", help=f"{holds}; default: {default}")
    return parser


def _dashed(word: str) -> str:
    """vLLM takes underscores for the dashes in a flag's name."""
    return re.sub(r"^--[\w-]+", lambda name: name[0].replace("_", "-"), word)


def _read_config(path: Path) -> list[str]:
    try:
        config = yaml.safe_load(path.read_bytes()) or {}
    except (OSError, yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"--config cannot be read: {' '.join(str(error).split())}") from None
    if not isinstance(config, dict):
        raise UsageError(f"--config: {path} must map flags to their values")
    words = []
    for key, value in config.items():
        flag = _dashed(f"--{key}")
        if isinstance(value, list) and value:
            words += [flag, *map(str, value)]
        elif value is True:
            words.append(flag)
        elif value is False:
            words.append(f"--no-{flag[2:]}")
        elif value is not None and value != []:
            words.append(
                f"{flag}={json.dumps(value, default=str) if isinstance(value, dict) else value}"
            )
    return words


def _json_object(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"not JSON: {error}") from None
    if not isinstance(value, dict):
        raise argparse.ArgumentTypeError("must be a JSON object")
    return value


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)
