"""Text that is piped to a command."""

import io
import os
import stat
import sys

from toolwire.cli import UsageError
from toolwire.cli.agent import terminal


def is_piped() -> bool:
    """Whether standard input is a pipe, socket or file. It is not read, since that may block."""
    try:
        return sys.stdin is not None and not stat.S_ISCHR(os.fstat(sys.stdin.fileno()).st_mode)
    except (OSError, ValueError):
        return False


def read_piped() -> str:
    if terminal.has_terminal():
        terminal.say("Reading standard input. Ctrl-D ends it.")
    data = sys.stdin.buffer.read() if sys.stdin else b""
    try:
        text = io.TextIOWrapper(io.BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise UsageError(f"line {line} of standard input is not UTF-8; iconv converts it") from None
    if "\0" in text:
        raise UsageError("standard input is not UTF-8 text: it holds NUL bytes")
    if not text.strip():
        raise UsageError("--stdin was given, but standard input is empty")
    return text
