"""The log of `toolwire serve`: plain or JSON lines on standard error."""

import argparse
import json
import logging
import os
import re
from typing import Any

from toolwire.models.keyed_threads import current_model

_BARE = re.compile(r"[\w./:%+-]+", re.ASCII)


def start_logging(flags: argparse.Namespace) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(formatter(flags))
    uvicorn = {"trace": "debug"}.get(flags.uvicorn_log_level, flags.uvicorn_log_level)
    levels = {"toolwire": flags.log_level or "INFO", "uvicorn": uvicorn, "py.warnings": "WARNING"}
    for name, level in levels.items():
        source = logging.getLogger(name)
        source.addHandler(handler)
        source.setLevel(level.upper())
        source.propagate = False
    logging.captureWarnings(flags.log_format == "json")
    if flags.log_level:
        os.environ["VLLM_LOGGING_LEVEL"] = flags.log_level
    quiet = {path.strip() for path in flags.disable_access_log_for_endpoints.split(",")}
    requests = logging.getLogger("toolwire.requests")
    requests.addFilter(lambda record: _fields(record)["path"] not in quiet)
    if flags.disable_uvicorn_access_log:
        requests.setLevel(logging.ERROR)


def formatter(flags: argparse.Namespace) -> logging.Formatter:
    plain = _PlainLines("%(asctime)s %(levelname)s %(about)s%(message)s")
    return _JsonLines() if flags.log_format == "json" else plain


def vllm_logging_flags(flags: argparse.Namespace, engine_flags: list[str]) -> list[str]:
    is_configured = any(word.startswith("--logging-config") for word in engine_flags)
    wanted = flags.log_format == "json" and not is_configured
    return ["--logging-config.formatter=json"] if wanted else []


class _PlainLines(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        pairs = (f" {name}={_quoted(str(value))}" for name, value in _fields(record).items())
        is_named = "model" in _fields(record)
        record.about = f"[{model}] " if (model := current_model.get()) and not is_named else ""
        return super().formatMessage(record) + "".join(pairs)


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        """The first four keys are those of vLLM's JSON lines."""
        line = {
            "asctime": self.formatTime(record),
            "levelname": record.levelname,
            "name": record.name,
            "message": record.getMessage(),
        }
        if model := current_model.get():
            line["model"] = model
        if record.exc_info:
            line["exc_info"] = self.formatException(record.exc_info)
        return json.dumps(line | _fields(record))


def _fields(record: logging.LogRecord) -> dict[str, Any]:
    return getattr(record, "fields", {})


def _quoted(text: str) -> str:
    """A client's text cannot forge a field, begin a line or steer a terminal."""
    return text if _BARE.fullmatch(text) else json.dumps(text)
