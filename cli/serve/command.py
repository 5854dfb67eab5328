"""`toolwire serve`."""

import argparse
import gc
import inspect
import logging
import pkgutil
import signal
import ssl
import sys
from dataclasses import fields
from typing import Any

from toolwire.cli import UsageError
from toolwire.cli.serve.flags import read_flags
from toolwire.cli.serve.listener import address_of, exposure, listening, tls_of
from toolwire.cli.serve.logs import start_logging, vllm_logging_flags
from toolwire.cli.serve.vllm_flags import notices
from toolwire.models.options import ModelOptions
from toolwire.models.request.errors import LoadError
from toolwire.server.settings import Settings

logger = logging.getLogger(__name__)


def main(argv: list[str]) -> int:
    # As a container's first process, it would otherwise ignore the signal until uvicorn runs.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    flags, engine_flags = read_flags(argv)
    settings, tls = settings_of(flags), tls_of(flags)
    middleware = [_imported(name) for name in flags.middleware]
    start_logging(flags)
    # A busy port should show now, and not after minutes of loading.
    with listening(flags) as listener:
        gc.disable()  # Importing torch and vLLM makes millions of objects that are no garbage.
        from toolwire.models.model import open_model
        from toolwire.server.app import app_for
        from toolwire.server.runtime.run import RunOptions, run

        try:
            app = app_for(open_model(flags.model, model_options(flags, engine_flags)), settings)
            gc.freeze()
            gc.enable()
            for layer in middleware:
                (app.add_middleware if inspect.isclass(layer) else app.middleware("http"))(layer)
            for notice in notices(flags):
                logger.info(notice)
            is_guarded = bool(settings.api_keys) or flags.ssl_cert_reqs == ssl.CERT_REQUIRED
            if warning := exposure(listener.getsockname(), is_guarded):
                logger.warning(warning)
            logger.info("Loading the model for %s", address_of(listener, bool(tls)))
            given = {field.name: getattr(flags, field.name) for field in fields(RunOptions)}
            return run(app, listener, tls, RunOptions(**given))
        except LoadError as error:
            raise UsageError(str(error)) from None


def settings_of(flags: argparse.Namespace) -> Settings:
    given = {field.name: getattr(flags, field.name) for field in fields(Settings)}
    try:
        return Settings(**{name: value for name, value in given.items() if value is not None})
    except ValueError as error:
        raise UsageError(str(error)) from None


def model_options(flags: argparse.Namespace, engine_flags: list[str]) -> ModelOptions:
    from toolwire.models.loading.detection import format_for_vllm_name

    format = flags.format
    if flags.tool_call_parser:
        if format:
            raise UsageError("--format and --tool-call-parser set the same thing; give one")
        format = format_for_vllm_name(flags.tool_call_parser, "--tool-call-parser")
    same = ["engine", "chat_template", "reasoning_parser", "tool_strict_level"]
    same += ["encoding_cache_mb", "turn_cache_mb", "engine_urls", "engine_api_key"]
    # systemd and `timeout` signal the engine too, which would otherwise abort all its requests.
    patience = f"--shutdown-timeout={round(flags.shutdown_timeout)}"
    return ModelOptions(
        **{name: getattr(flags, name) for name in same},
        format=format,
        served_model_names=flags.served_model_name,
        chat_template_kwargs=flags.default_chat_template_kwargs,
        engine_flags=engine_flags,
        vllm_flags=[patience, *vllm_logging_flags(flags, engine_flags)],
    )


def _imported(name: str) -> Any:
    try:
        layer = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UsageError(f"--middleware {name} cannot be imported: {error}") from None
    if not (inspect.isclass(layer) or inspect.iscoroutinefunction(layer)):
        raise UsageError(f"--middleware {name} is neither a class nor an async function")
    return layer
