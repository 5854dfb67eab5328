"""Read the command line of `toolwire serve`, as it would be written for `vllm serve`."""

import argparse
import json
import re
from dataclasses import fields
from functools import cache
from pathlib import Path
from typing import Any, Literal, get_args

from toolwire.cli import UsageError, values
from toolwire.cli.serve.config.file import take_config, words_of
from toolwire.cli.serve.engine_flag_names import ENGINE_FLAGS
from toolwire.cli.serve.front_ends import default_count
from toolwire.cli.serve.listener import allowed_hosts
from toolwire.cli.serve.mistakes import check_engine_flags
from toolwire.cli.serve.vllm_flags import (
    Switch,
    add_vllm_flags,
    refuse_vllm_flags,
    takes_list,
    takes_value,
)
from toolwire.models.checkpoint.dotted_flags import take_json_flag
from toolwire.models.options import ModelOptions, without_idle_negations
from toolwire.models.request.conversation import Effort
from toolwire.models.request.errors import LoadError
from toolwire.server.settings import Limits, Settings, flag_of

_DESCRIPTION = "Serve a model. Every other flag goes to the engine; see `vllm serve --help=all`."
_TEMPLATE_OPTIONS = "--default-chat-template-kwargs"
_DEFAULT = "; default: %(default)s"
_MODEL_FLAGS = {field.name for field in fields(ModelOptions)} | {"model", "served_model_name"}
_MODEL_FLAGS |= {"lora_modules", "tool_call_parser", "default_chat_template_kwargs"}


class _Strings(argparse.Action):
    """vLLM takes one JSON list here. Plain words will do too."""

    def __call__(self, parser: Any, flags: Any, words: Any, flag: str | None = None) -> None:
        if re.match(r"\[(?![\dA-Fa-f]*:)", words[0]):  # Not an IPv6 address.
            try:
                words = json.loads(" ".join(words))
            except ValueError:
                words = [None]
        if not all(isinstance(word, str) for word in words):
            raise UsageError(f"""{flag} takes words, or a JSON list such as '["a", "b"]'""")
        if self.dest == "allowed_origins":
            words = [_origin(word) for word in words]
        setattr(flags, self.dest, words)


def read_flags(argv: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """toolwire's own flags, and the engine's."""
    config, argv = take_config(argv)
    in_force = config.under(argv)
    with config.blaming(in_force):
        return _read([*words_of(in_force), *argv])


def owner_of(flag: str) -> Literal["server", "model", "engine"]:
    """Whom a flag concerns. Those of vLLM's server that change nothing may stand anywhere."""
    if not (action := _actions().get(flag.partition(".")[0])):
        return "engine"
    is_models = action.dest in _MODEL_FLAGS or action.help == argparse.SUPPRESS
    return "model" if is_models else "server"


def takes_several(flag: str) -> bool:
    """Whether it may be given a list. Nothing is known of a flag that does not exist."""
    if action := _actions().get(flag):
        return action.nargs in ("+", "*")
    return takes_list(flag) or flag not in ENGINE_FLAGS


@cache
def _actions() -> dict[str, argparse.Action]:
    return _parser()._option_string_actions


def _read(argv: list[str]) -> tuple[argparse.Namespace, list[str]]:
    parser, end = _parser(), [*argv, "--"].index("--")
    argv, unchecked = argv[:end], argv[end + 1 :]
    unset = argparse.Namespace(store_expiry=None)  # Whether it was given matters.
    flags, others = parser.parse_known_args(argv, unset)
    others = without_idle_negations(others, parser)
    refuse_vllm_flags(flags)
    try:
        whole = flags.default_chat_template_kwargs
        flags.default_chat_template_kwargs, others = take_json_flag(
            others, _TEMPLATE_OPTIONS, whole
        )
    except LoadError as error:
        raise UsageError(str(error)) from None
    check_engine_flags(others, parser._option_string_actions)
    is_last = len(unchecked) == 1 and not unchecked[0].startswith("-")  # FLAGS -- MODEL
    flags.model = flags.model or (unchecked.pop() if is_last else _take_model(others))
    if others and not others[0].startswith("-"):
        raise UsageError(f"{others[0]!r} follows no flag, and the model is {flags.model!r}")
    flags.allowed_hosts = allowed_hosts(flags)
    flags.api_server_count = flags.api_server_count or default_count(others)
    return flags, [*others, *unchecked]


def _parser() -> argparse.ArgumentParser:
    usage = "toolwire serve MODEL [FLAGS]"
    parser = values.FlagParser(usage=usage, description=_DESCRIPTION, allow_abbrev=False)
    add = parser.add_argument
    add("--model", help="a Hugging Face id or a folder; usually given first, without the flag")
    add("--config", metavar="FILE", help="YAML: flags, and `models`; the command line overrides it")
    add("--host", default="127.0.0.1", help="default: %(default)s")
    add("--port", type=int, default=8000, help="default: %(default)s")
    add("--uds", type=Path, metavar="PATH", help="listen on a Unix socket instead")
    add("--engine", choices=["auto", "vllm", "transformers"], default="auto")
    add("--gpus", nargs="+", type=_numbers, metavar="N", help="the GPUs to use, counted from 0")
    add(
        "--drafts",
        choices=["auto", "on", "off"],
        default="auto",
        help="draft tokens from each request's own text; default: for dense attention models",
    )
    add(
        "--engine-url",
        dest="engine_urls",
        action="extend",
        nargs="+",
        default=[],
        metavar="URL",
        help="use these vLLM servers, and start no engine",
    )
    add("--engine-api-key", metavar="KEY", help="for them; default: $TOOLWIRE_ENGINE_API_KEY")
    add(
        "--engine-model",
        dest="engine_models",
        action="extend",
        nargs="+",
        default=[],
        metavar="NAME",
        help="other names or paths under which they have this same model",
    )
    add("--trust-engine-tokenizer", action=Switch, help="use one that does not show its tokenizer")
    add(
        "--engine-schema-limit",
        type=values.count,
        metavar="N",
        help="parts of tools' schemas in a grammar for them; default: 1200 with several keys",
    )
    add("--served-model-name", nargs="+", default=[], metavar="NAME", help="refuse other names")
    add(
        "--lora-modules",
        action="extend",
        nargs="+",
        metavar="NAME=PATH",
        help="serve these adapters too; needs --enable-lora",
    )
    _add_prompts(parser.add_argument_group("prompts and tool calls"))
    _add_images(parser.add_argument_group("images"))
    _add_access(parser.add_argument_group("access"))
    _add_limits(parser.add_argument_group("limits"))
    _add_http(parser.add_argument_group("HTTP"))
    _add_logs(parser.add_argument_group("logs"))
    _add_console(parser.add_argument_group("console"))
    add_vllm_flags(parser)
    return parser


def _add_prompts(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    add("--format", metavar="NAME|FILE", help="the tool language, if not the detected one")
    add("--tool-call-parser", metavar="NAME", help="the same, by vLLM's name for it")
    add("--reasoning-parser", metavar="NAME", help="the reasoning markers, by vLLM's name")
    add("--chat-template", metavar="FILE|NAME", help="a Jinja template to use instead")
    add(_TEMPLATE_OPTIONS, type=values.json_object, default={}, metavar="JSON")
    add("--reasoning-effort-map", type=_efforts, metavar="JSON", help="effort: effort")
    add("--exclude-tools-when-tool-choice-none", action=Switch, help="from the prompt")
    add(
        "--tool-strict-level",
        choices=["auto", "function", "parameter"],
        default="parameter",
        help=f"what grammars enforce{_DEFAULT}",
    )
    for flag, default, holds in [
        ("--encoding-cache-mb", 384, "histories already read and encoded"),
        ("--turn-cache-mb", 64, "the exact tokens of generated turns"),
    ]:
        add(flag, type=values.count, default=default, metavar="MB", help=f"for {holds}{_DEFAULT}")


def _add_images(group: argparse._ArgumentGroup) -> None:
    add, hosts = group.add_argument, "hosts from which images may be fetched"
    add(
        "--allowed-media-domains",
        action=_Strings,
        nargs="+",
        default=[],
        metavar="HOST",
        help=hosts,
    )
    add("--allowed-local-media-path", default="", metavar="FOLDER", help="for file: URLs")
    for flag, default, counts in [
        ("--max-image-mb", ModelOptions.max_image_mb, "MiB in one image"),
        ("--max-image-pixels", ModelOptions.max_image_pixels, "pixels in one image"),
    ]:
        add(flag, type=values.positive, default=default, metavar="N", help=counts + _DEFAULT)


def _add_access(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    keys = "default: $TOOLWIRE_API_KEY or $VLLM_API_KEY"
    add("--api-key", dest="api_keys", action="extend", nargs="+", metavar="KEY", help=keys)
    named = "YAML: names with their keys, models and limits; read again when it changes"
    add("--api-keys-file", metavar="FILE", help=named)
    add("--no-api-key", action="store_true", help="serve without one beyond loopback too")
    hosts = "names by which clients may call a server without a key; * for all"
    add("--allowed-hosts", action=_Strings, nargs="+", metavar="NAME", help=hosts)
    for kind, default in ("origin", "none"), ("method", "all"), ("header", "all"):
        allowed = f"for web pages; default: {default}"
        add(f"--allowed-{kind}s", action=_Strings, nargs="+", metavar=kind.upper(), help=allowed)
    add("--allow-credentials", action=Switch, help="let those pages send cookies")
    add("--ssl-certfile", type=values.existing_file, metavar="FILE", help="serve HTTPS")
    add("--ssl-keyfile", type=values.existing_file, metavar="FILE")
    add(
        "--ssl-ca-certs",
        type=values.existing_file,
        metavar="FILE",
        help="to check clients' certificates",
    )
    add("--ssl-cert-reqs", type=int, choices=[0, 1, 2], default=0, help="2 requires one")
    add("--ssl-ciphers", metavar="LIST")
    add("--enable-ssl-refresh", action=Switch, help="load the files again when they change")


def _add_limits(group: argparse._ArgumentGroup) -> None:
    def add(*flags: str, default: object, help: str) -> None:
        group.add_argument(
            *flags, type=values.positive, default=default, metavar="N", help=help + _DEFAULT
        )

    for limit in fields(Limits):
        add(flag_of(limit.name), default=limit.default, help=limit.metadata["help"])
    add("--max-header-bytes", "--h11-max-incomplete-event-size", default=65536, help="in all")
    add("--max-headers", "--h11-max-header-count", default=256, help="headers")
    add("--client-timeout", default=120, help="seconds for which a client may not send or read")


def _add_http(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    for flag, default, meaning in [
        ("--shutdown-timeout", 30, "for open requests, after SIGTERM or Ctrl-C"),
        ("--engine-timeout", ModelOptions.engine_timeout, "until a silent engine counts as frozen"),
        ("--restart-wait", ModelOptions.restart_wait, "that a turn waits for an engine's return"),
        ("--max-hold", ModelOptions.max_hold, "that a turn waits for room in the cache; 0: none"),
        ("--sse-keep-alive-interval", Settings.sse_keep_alive_interval, "0 sends none"),
    ]:
        add(flag, type=values.seconds, default=default, metavar="SECONDS", help=meaning + _DEFAULT)
    hosts = "the MCP servers that requests may name; default: none"
    add("--allowed-mcp-hosts", action=_Strings, nargs="+", metavar="HOST[:PORT]", help=hosts)
    add("--web-search-url", metavar="URL", help="serve hosted web search through this SearXNG")
    add("--store", metavar="URL", help="keep responses in sqlite:///FILE or redis://HOST")
    add(
        "--store-expiry",
        type=values.positive,
        default=Settings.store_expiry,
        metavar="SECONDS",
        help=f"for which it keeps them{_DEFAULT}",
    )
    add(
        "--store-max-mb",
        type=values.positive,
        default=Settings.store_max_mb,
        metavar="N",
        help=f"for the responses that are kept without --store{_DEFAULT}",
    )
    add(
        "--api-server-count",
        "-asc",
        type=values.positive,
        metavar="N",
        help="default: one for each replica",
    )
    add("--headless", action=Switch, help="run only engines, for a server on another node")
    add("--root-path", metavar="PATH", help="the prefix under which a proxy shows the server")
    add("--middleware", action="extend", nargs="+", default=[], metavar="MODULE.NAME")
    add("--enable-force-include-usage", action=Switch, help="end every stream with its usage")
    add("--return-tokens-as-token-ids", action=Switch, help="name logprobs' tokens token_id:N")
    add("--enable-server-load-tracking", action=Switch, help="serve /load")
    add("--enable-tokenizer-info-endpoint", action=Switch, help="serve /tokenizer_info")
    add("--disable-fastapi-docs", action=Switch, help="serve no /openapi.json")


def _add_logs(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    levels = ["critical", "error", "warning", "info", "debug"]
    add("--log-format", choices=["plain", "json"], default="plain")
    add("--log-level", type=str.upper, choices=[*map(str.upper, levels), "NOTSET"])
    add("--uvicorn-log-level", choices=[*levels, "trace"], default="warning")
    add("--enable-log-requests", action=Switch, help="add each request's body to its line")
    add("--max-log-len", type=values.count, metavar="N", help="at most so many characters of it")
    add("--disable-uvicorn-access-log", action=Switch, help="log only the server's failures")
    add("--disable-access-log-for-endpoints", default="", metavar="PATH,PATH")


def _add_console(group: argparse._ArgumentGroup) -> None:
    add = group.add_argument
    kept = "keep the last N requests, with their prompts and outputs; default: none"
    add("--record-requests", type=values.count, default=0, metavar="N", help=kept)
    add(
        "--record-max-mb",
        type=values.positive,
        default=Settings.record_max_mb,
        metavar="MB",
        help=f"the most memory that all records take together{_DEFAULT}",
    )
    add("--disable-console", action=Switch, help="do not serve /console")


def _take_model(words: list[str]) -> str:
    """The first word that is no flag's value. After a flag with several values, it is the last."""
    bare = [index for index, word in enumerate(words) if not word.startswith("-")]
    free = [index for index in bare if index == 0 or not takes_value(words[index - 1])]
    seconds = [index for index in bare if index - 1 in bare and index - 2 not in bare]
    free += [index for index in seconds if not takes_list(words[index - 2])]
    free += [index for index in reversed(bare) if index - 1 in bare]
    # The engine may have gained a switch that is not listed.
    if not (free := free or bare[-1:]):
        raise UsageError("name a model, as in: toolwire serve ibm-granite/granite-4.0-350m")
    return words.pop(free[0])


def _numbers(text: str) -> list[int]:
    return [values.count(each.strip()) for each in text.split(",")]


def _efforts(text: str) -> dict[str, Any]:
    efforts, known = values.json_object(text), get_args(Effort)
    if not all(effort in known for pair in efforts.items() for effort in pair):
        raise argparse.ArgumentTypeError(f"the efforts are {', '.join(known)}")
    return efforts


def _origin(text: str) -> str:
    """As a browser sends it."""
    origin = text.lower().removesuffix("/")
    if not re.fullmatch(r"\*|null|[\w+.-]+://[^/,*\s]*", origin):
        raise UsageError(f"--allowed-origins: {text!r} is not like https://example.com:8443, or *")
    return origin
