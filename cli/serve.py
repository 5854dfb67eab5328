"""`toolwire serve`."""

import argparse
import logging
import os
import socket
from typing import Any

from toolwire.cli import UsageError
from toolwire.cli.serve_flags import read_flags

logger = logging.getLogger(__name__)


def main(argv: list[str]) -> int:
    flags, engine_flags = read_flags(argv)
    _log_to_stderr()
    # A busy port should show now, and not after minutes of loading.
    with _listen(flags.host, flags.port) as listener:
        from toolwire.models.errors import LoadError
        from toolwire.server import create_app
        from toolwire.server.run import run

        try:
            app = create_app(flags.model, engine_flags=engine_flags, **_model_options(flags))
            host = f"[{flags.host}]" if ":" in flags.host else flags.host
            logger.info("Loading the model for http://%s:%d/v1", host, listener.getsockname()[1])
            run(app, listener)
        except LoadError as error:
            raise UsageError(str(error)) from None
    return 0


def _model_options(flags: argparse.Namespace) -> dict[str, Any]:
    from toolwire.models.detection import format_for_vllm_name

    format = flags.format
    if flags.tool_call_parser:
        if format:
            raise UsageError("--format and --tool-call-parser set the same thing; give one")
        format = format_for_vllm_name(flags.tool_call_parser, "--tool-call-parser")
    same = ["engine", "chat_template", "reasoning_parser", "tool_strict_level"]
    same += ["encoding_cache_mb", "turn_cache_mb"]
    return {name: getattr(flags, name) for name in same} | {
        "format": format,
        "served_model_names": flags.served_model_name,
        "chat_template_kwargs": flags.default_chat_template_kwargs,
    }


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError) as error:
        number = getattr(error, "errno", None) or 0
        cause = os.strerror(number) if number > 0 else error
        raise UsageError(
            f"cannot listen on {host}:{port}: {cause}; see --host and --port"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
    return listener


def _log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    for name, level in ("toolwire", logging.INFO), ("uvicorn", logging.WARNING):
        source = logging.getLogger(name)
        source.addHandler(handler)
        source.setLevel(level)
        source.propagate = False
