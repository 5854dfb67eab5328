"""Bytes as text, in whichever encoding they were saved."""

import io
from pathlib import Path
from typing import TextIO

from toolwire.agent.tools.calls import ToolError
from toolwire.parsers.text_encoding import encoding_of

__all__ = ["MAX_TEXT_BYTES", "decode", "encoding_of", "open_text", "text_encoding"]

MAX_TEXT_BYTES = 32 << 20


def text_encoding(data: bytes, name: str) -> str:
    if not (encoding := encoding_of(data)):
        raise ToolError("invalid_arguments", f"{name} is not text.")
    return encoding


def decode(data: bytes, name: str) -> str:
    """Text without a byte order mark, whose lines end in a newline."""
    return io.TextIOWrapper(io.BytesIO(data), text_encoding(data, name), "replace").read()


def open_text(file: Path) -> TextIO | None:
    """The same for a file of any size, or None if it is not text."""
    with file.open("rb") as stream:
        encoding = encoding_of(stream.read(min(file.stat().st_size, MAX_TEXT_BYTES)))
    return file.open(encoding=encoding, errors="replace") if encoding else None
