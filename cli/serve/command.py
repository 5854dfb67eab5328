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
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import fields
from functools import partial
from importlib.metadata import distributions
from pathlib import Path
from typing import TYPE_CHECKING, Any

from toolwire.cli import UsageError
from toolwire.cli.serve.adapters import read_adapters
from toolwire.cli.serve.config.file import Config, take_config, words_of
from toolwire.cli.serve.config.models import ModelList
from toolwire.cli.serve.engine_flag_names import VLLM_VERSION
from toolwire.cli.serve.flags import read_flags
from toolwire.cli.serve.front_ends import Supervisor, leave_word, own_place
from toolwire.cli.serve.headless import run_headless
from toolwire.cli.serve.listener import address_of, listening, tls_of
from toolwire.cli.serve.logs import start_logging, vllm_logging_flags
from toolwire.cli.serve.mistakes import check_exists, check_name
from toolwire.cli.serve.startup import follow, ways_in
from toolwire.cli.serve.vllm_flags import notices
from toolwire.models.engines.launcher.link import Launcher, Link
from toolwire.models.engines.remote.child import finds_platform, running_child, through_child
from toolwire.models.engines.remote.flags import refuse_remote_flags
from toolwire.models.keyed_threads import in_background
from toolwire.models.lists.checks import Listed
from toolwire.models.lists.running import catalog_of, keeping
from toolwire.models.options import ModelOptions
from toolwire.models.peers import ALONE, Peers
from toolwire.models.request.errors import LoadError
from toolwire.server.guards.keys import Keys, heed_hangups
from toolwire.server.runtime.processes import leaving_no_children
from toolwire.server.runtime.tls import Tls
from toolwire.server.settings import Settings

if TYPE_CHECKING:
    from toolwire.models.catalog import Catalog

logger = logging.getLogger(__name__)

_SHARED_SCHEMA_LIMIT = 1200  # About 120 tools, which xgrammar compiles in under a second.
_CHILD = "TOOLWIRE_VLLM_CHILD"
"""The folder of a `vllm serve` that this command has started. Front ends inherit it."""
Serve = Callable[[Peers, socket.socket, "Catalog"], int | None]


def main(argv: list[str]) -> int:
    # As a container's first process, it would otherwise ignore the signal until uvicorn runs.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    config, words = take_config(argv)
    in_force = config.under(words)
    models: _OneModel | _SeveralModels
    with config.blaming(in_force):
        if config.models:
            listed = ModelList(config, words, model_options)
            flags, models = listed.flags, _SeveralModels(listed)
        else:
            flags, engine_flags = read_flags([*words_of(in_force), *words])
            if flags.headless:
                return run_headless(flags.model, engine_flags)
            models = _OneModel(flags.model, model_options(flags, engine_flags))
        settings, tls = settings_of(flags), tls_of(flags)
        if flags.store_expiry is not None and not settings.store and flags.api_server_count == 1:
            raise UsageError(
                "--store-expiry needs --store: responses in memory go when room runs out"
            )
        middleware = [_imported(name) for name in flags.middleware]
    if settings.api_keys_file:
        heed_hangups()
    start_logging(flags)
    serve = partial(_serve, flags, settings, tls, middleware)
    place = own_place()
    try:
        status = (
            _as_one_of_several(serve, models, *place)
            if place
            else _as_the_server(serve, models, config, words, flags, settings)
        )
    except LoadError as error:
        raise UsageError(str(error)) from None
    if status is None:
        os._exit(0)  # Python would wait for the threads that still download.
    return status


class _OneModel:
    """The server ends with its engine."""

    def __init__(self, name: str, options: ModelOptions) -> None:
        self.name, self._options = name, options
        self.served = [*Listed(name, options).taken]
        self._link: Link | None = None

    def check(self) -> None:
        check_name(self.name, self._options.engine_flags)
        check_exists(self.name, self._options.engine_flags)

    def start(self, stack: ExitStack, peers: Peers) -> None:
        if self._options.engine_urls:
            return
        if _needs_child(self._options):
            refuse_remote_flags(self._options)
            os.environ[_CHILD] = str(folder := _private_folder(stack))
            stack.enter_context(running_child(self.name, self._options, folder))
        else:
            self._link = stack.enter_context(closing(Launcher(self.name, self._options, peers)))

    def catalog(self, peers: Peers) -> "Catalog":
        from toolwire.models.catalog import Catalog
        from toolwire.models.entry import Entry
        from toolwire.models.opening import open_model

        options, link = self._options, self._link
        if _CHILD in os.environ:
            options = through_child(options, Path(os.environ[_CHILD]))
        elif peers.folder and not options.engine_urls:
            link = Link(peers.folder)
        opening = partial(open_model, self.name, options, peers, link)
        return Catalog(Entry(opening, options, self.name))


class _SeveralModels:
    """Each is started again when its engine ends."""

    def __init__(self, listed: ModelList) -> None:
        self._models, self.check = listed.models, listed.check_sources
        self.name = ", ".join(model.name for model in self._models)
        self.served = [name for model in self._models for name in model.taken]

    def start(self, stack: ExitStack, peers: Peers) -> None:
        self._folder = peers.folder or _private_folder(stack)
        stack.enter_context(keeping(self._models, self._folder, peers, _needs_child))

    def catalog(self, peers: Peers) -> "Catalog":
        return catalog_of(self._models, peers.folder or self._folder, peers)


def _as_the_server(
    serve: Serve,
    models: _OneModel | _SeveralModels,
    config: Config,
    words: list[str],
    flags: argparse.Namespace,
    settings: Settings,
) -> int | None:
    with ExitStack() as stack:
        # A busy port should show now, and not after minutes of loading.
        with config.blaming(config.under(words)):
            listener = stack.enter_context(listening(flags))
        with config.blaming([], config.line_of("--model", words)):
            models.check()
        stack.enter_context(leaving_no_children())
        peers = ALONE
        if flags.api_server_count > 1:
            peers = Peers(0, flags.api_server_count, _private_folder(stack), int(time.time()))
        keys = Keys(settings, peers, is_supervisor=True)  # A broken file is refused now.
        for notice in notices(flags):
            logger.info(notice)
        address = address_of(listener, bool(flags.ssl_certfile))
        logger.info("Starting %s for %s", models.name, address)
        models.start(stack, peers)
        if not peers.folder:
            return serve(peers, listener, models.catalog(peers))
        stack.enter_context(keys.following(lambda: models.served))
        # A front end that is replaced must read what the others have read.
        (copy := peers.folder / "config.yaml").write_bytes(config.text)
        return Supervisor([f"--config={copy}", *words], listener, peers).run()


def _private_folder(stack: ExitStack) -> Path:
    return Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="toolwire-")))


def _needs_child(options: ModelOptions) -> bool:
    if version := _other_vllm(options):
        logger.info(
            "vLLM %s is not the pinned %s, so it runs as a child, `vllm serve "
            "--enable-scale-out`, behind the remote engine. It drafts only if it is "
            "given a --speculative-config",
            version,
            VLLM_VERSION,
        )
    return bool(version)


def _other_vllm(options: ModelOptions) -> str | None:
    """The version of the vLLM that would be chosen, unless its internals are the known ones."""
    version = next((vllm.version for vllm in distributions(name="vllm")), VLLM_VERSION)
    if options.engine == "transformers" or version.partition("+")[0] == VLLM_VERSION:
        return None
    return version if options.engine == "vllm" or finds_platform() else None


def _as_one_of_several(
    serve: Serve, models: _OneModel | _SeveralModels, peers: Peers, listener: socket.socket
) -> int | None:
    try:
        if status := serve(peers, listener, models.catalog(peers)):
            leave_word(peers, "the engine has died")
    except LoadError as error:
        leave_word(peers, str(error))
        return 2
    return status


def _serve(
    flags: argparse.Namespace,
    settings: Settings,
    tls: Tls | None,
    middleware: list[Any],
    peers: Peers,
    listener: socket.socket,
    catalog: "Catalog",
) -> int | None:
    from toolwire.server.app import app_of
    from toolwire.server.runtime.run import RunOptions, run

    # A thread that prepares a large request must not keep the event loop waiting.
    sys.setswitchinterval(0.0005)
    app = app_of(catalog, settings, peers)
    for layer in middleware:
        (app.add_middleware if inspect.isclass(layer) else app.middleware("http"))(layer)
    in_background(follow, app.state.service, partial(ways_in, flags, settings, listener))
    given = {field.name: getattr(flags, field.name) for field in fields(RunOptions)}
    return run(app, listener, tls, RunOptions(**given))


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
    if flags.gpus and flags.engine_urls:
        raise UsageError("--gpus cannot be honoured with --engine-url, which starts no engine")
    same = ["engine", "drafts", "chat_template", "reasoning_parser", "tool_strict_level"]
    same += ["encoding_cache_mb", "turn_cache_mb"]
    same += ["engine_urls", "engine_api_key", "engine_timeout", "max_hold", "restart_wait"]
    same += ["engine_models", "trust_engine_tokenizer"]
    same += ["exclude_tools_when_tool_choice_none", "reasoning_effort_map"]
    same += ["return_tokens_as_token_ids", "max_image_mb", "max_image_pixels"]
    same += ["allowed_media_domains", "allowed_local_media_path"]
    # systemd and `timeout` signal the engine too, which would otherwise abort all its requests.
    patience = f"--shutdown-timeout={round(flags.shutdown_timeout)}"
    return ModelOptions(
        **{name: getattr(flags, name) for name in same if getattr(flags, name) is not None},
        format=format,
        gpus=flags.gpus and [gpu for some in flags.gpus for gpu in some],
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
    return _SHARED_SCHEMA_LIMIT if settings_of(flags).is_shared else 0


def _imported(name: str) -> Any:
    try:
        layer = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(f"--middleware {name} cannot be imported: {error}") from None
    if not (inspect.isclass(layer) or inspect.iscoroutinefunction(layer)):
        raise UsageError(f"--middleware {name} is neither a class nor an async function")
    return layer
