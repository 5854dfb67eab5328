"""`toolwire serve`."""

import argparse
import inspect
import logging
import os
import pkgutil
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import fields
from functools import partial
from importlib.metadata import distributions
from pathlib import Path
from typing import Any

from toolwire.cli import UsageError
from toolwire.cli.serve.adapters import read_adapters
from toolwire.cli.serve.engine_flag_names import VLLM_VERSION
from toolwire.cli.serve.flags import read_flags
from toolwire.cli.serve.front_ends import Supervisor, leave_word, own_place
from toolwire.cli.serve.headless import run_headless
from toolwire.cli.serve.listener import address_of, listening, tls_of
from toolwire.cli.serve.logs import start_logging, vllm_logging_flags
from toolwire.cli.serve.mistakes import check_model
from toolwire.cli.serve.startup import follow, ways_in
from toolwire.cli.serve.vllm_flags import notices
from toolwire.models.engines.launcher.link import Launcher, Link
from toolwire.models.engines.remote.child import finds_platform, running_child, through_child
from toolwire.models.engines.remote.flags import refuse_remote_flags
from toolwire.models.options import ModelOptions
from toolwire.models.peers import ALONE, Peers
from toolwire.models.request.errors import LoadError
from toolwire.server.runtime.processes import leaving_no_children
from toolwire.server.runtime.tls import Tls
from toolwire.server.settings import Settings

logger = logging.getLogger(__name__)

_SHARED_SCHEMA_LIMIT = 1200  # About 120 tools, which xgrammar compiles in under a second.
_CHILD = "TOOLWIRE_VLLM_CHILD"
"""The folder of a `vllm serve` that this command has started. Front ends inherit it."""
Serve = Callable[[Peers, socket.socket, Link | None], int | None]


def main(argv: list[str]) -> int:
    # As a container's first process, it would otherwise ignore the signal until uvicorn runs.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    flags, engine_flags = read_flags(argv)
    if flags.headless:
        return run_headless(flags.model, engine_flags)
    settings, tls, options = settings_of(flags), tls_of(flags), model_options(flags, engine_flags)
    if flags.store_expiry is not None and not settings.store and (flags.api_server_count or 1) == 1:
        raise UsageError("--store-expiry needs --store: responses in memory go when room runs out")
    middleware = [_imported(name) for name in flags.middleware]
    start_logging(flags)
    serve = partial(_serve, flags, settings, options, tls, middleware)
    place = own_place()
    try:
        status = (
            _as_one_of_several(serve, options, *place)
            if place
            else _as_the_server(serve, argv, flags, settings, options)
        )
    except LoadError as error:
        raise UsageError(str(error)) from None
    if status is None:
        os._exit(0)  # Python would wait for the threads that still download.
    return status


def _as_the_server(
    serve: Serve,
    argv: list[str],
    flags: argparse.Namespace,
    settings: Settings,
    options: ModelOptions,
) -> int | None:
    # A busy port should show now, and not after minutes of loading.
    with listening(flags) as listener, leaving_no_children(), ExitStack() as stack:
        check_model(flags, options.engine_flags)
        _announce(flags, listener)
        peers = ALONE
        if (flags.api_server_count or 1) > 1:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="toolwire-")))
            peers = Peers(0, flags.api_server_count, folder, int(time.time()))
        link = None
        if not options.engine_urls and (version := _other_vllm(options)):
            logger.info(
                "vLLM %s is not the pinned %s, so it runs as a child, `vllm serve "
                "--enable-scale-out`, behind the remote engine. It drafts only if it is "
                "given a --speculative-config",
                version,
                VLLM_VERSION,
            )
            refuse_remote_flags(options)
            os.environ[_CHILD] = stack.enter_context(
                tempfile.TemporaryDirectory(prefix="toolwire-")
            )
            stack.enter_context(running_child(flags.model, options, Path(os.environ[_CHILD])))
        elif not options.engine_urls:
            link = stack.enter_context(closing(Launcher(flags.model, options, peers)))
        return (
            Supervisor(argv, listener, peers).run()
            if peers.folder
            else serve(peers, listener, link)
        )


def _other_vllm(options: ModelOptions) -> str | None:
    """The version of the vLLM that would be chosen, unless its internals are the known ones."""
    version = next((vllm.version for vllm in distributions(name="vllm")), VLLM_VERSION)
    if options.engine == "transformers" or version.partition("+")[0] == VLLM_VERSION:
        return None
    return version if options.engine == "vllm" or finds_platform() else None


def _as_one_of_several(
    serve: Serve, options: ModelOptions, peers: Peers, listener: socket.socket
) -> int | None:
    assert peers.folder
    try:
        is_remote = options.engine_urls or _CHILD in os.environ
        if status := serve(peers, listener, None if is_remote else Link(peers.folder)):
            leave_word(peers, "the engine has died")
    except LoadError as error:
        leave_word(peers, str(error))
        return 2
    return status


def _serve(
    flags: argparse.Namespace,
    settings: Settings,
    options: ModelOptions,
    tls: Tls | None,
    middleware: list[Any],
    peers: Peers,
    listener: socket.socket,
    link: Link | None,
) -> int | None:
    from toolwire.models.opening import open_model
    from toolwire.server.app import app_for
    from toolwire.server.runtime.run import RunOptions, run

    # A thread that prepares a large request must not keep the event loop waiting.
    sys.setswitchinterval(0.0005)
    if _CHILD in os.environ:
        options = through_child(options, Path(os.environ[_CHILD]))
    app = app_for(partial(open_model, flags.model, options, peers, link), options, settings, peers)
    for layer in middleware:
        (app.add_middleware if inspect.isclass(layer) else app.middleware("http"))(layer)
    told = app.state.service, flags.model, options, list(ways_in(flags, settings, listener))
    threading.Thread(target=follow, args=told, daemon=True).start()
    given = {field.name: getattr(flags, field.name) for field in fields(RunOptions)}
    return run(app, listener, tls, RunOptions(**given))


def _announce(flags: argparse.Namespace, listener: socket.socket) -> None:
    for notice in notices(flags):
        logger.info(notice)
    logger.info("Starting %s for %s", flags.model, address_of(listener, bool(flags.ssl_certfile)))


def settings_of(flags: argparse.Namespace) -> Settings:
    given = {field.name: getattr(flags, field.name, None) for field in fields(Settings)}
    try:
        return Settings(**{name: value for name, value in given.items() if value is not None})
    except ValueError as error:
        raise UsageError(str(error)) from None


def model_options(flags: argparse.Namespace, engine_flags: list[str]) -> ModelOptions:
    format = flags.format
    if flags.tool_call_parser:
        from toolwire.models.detection.detect import format_for_vllm_name

        if format:
            raise UsageError("--format and --tool-call-parser set the same thing; give one")
        try:
            format = format_for_vllm_name(flags.tool_call_parser, "--tool-call-parser")
        except LoadError as error:
            raise UsageError(str(error)) from None
    same = ["engine", "drafts", "chat_template", "reasoning_parser", "tool_strict_level"]
    same += ["encoding_cache_mb", "turn_cache_mb"]
    same += ["engine_urls", "engine_api_key", "engine_timeout", "max_hold"]
    same += ["engine_models", "trust_engine_tokenizer"]
    same += ["exclude_tools_when_tool_choice_none", "reasoning_effort_map"]
    same += ["return_tokens_as_token_ids", "max_image_mb", "max_image_pixels"]
    same += ["allowed_media_domains", "allowed_local_media_path"]
    # systemd and `timeout` signal the engine too, which would otherwise abort all its requests.
    patience = f"--shutdown-timeout={round(flags.shutdown_timeout)}"
    return ModelOptions(
        **{name: getattr(flags, name) for name in same if getattr(flags, name) is not None},
        format=format,
        engine_schema_limit=_schema_limit(flags),
        served_model_names=flags.served_model_name,
        chat_template_kwargs=flags.default_chat_template_kwargs,
        adapters=read_adapters(flags.lora_modules or [], engine_flags),
        engine_flags=engine_flags,
        vllm_flags=[patience, *vllm_logging_flags(flags, engine_flags)],
    )


def _schema_limit(flags: argparse.Namespace) -> int:
    if flags.engine_schema_limit is not None:
        return int(flags.engine_schema_limit)
    return _SHARED_SCHEMA_LIMIT if len(settings_of(flags).api_keys) > 1 else 0


def _imported(name: str) -> Any:
    try:
        layer = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(f"--middleware {name} cannot be imported: {error}") from None
    if not (inspect.isclass(layer) or inspect.iscoroutinefunction(layer)):
        raise UsageError(f"--middleware {name} is neither a class nor an async function")
    return layer
