"""Bytes as text, in whichever encoding they were saved."""

import io
import re
from pathlib import Path
from typing import TextIO

import chardet

from toolwire.agent.tools.calls import ToolError

MAX_TEXT_BYTES = 32 << 20
SURE = 0.2  # Less sure than this, chardet takes a few Western accents for Thai or Czech.


def encoding_of(data: bytes) -> str | None:
    """The name of a codec, or None for what is not text."""
    valid = data.decode(errors="ignore")
    size = len(valid.encode())
    # chardet calls a coloured log binary, and one stray byte among many accents a code page.
    if b"\0" not in data and 4 * (len(data) - size) <= size - len(valid):
        return "utf-8-sig" if valid.startswith("\ufeff") else "utf-8"
    era = chardet.EncodingEra.MODERN_WEB
    guess = chardet.detect(data, encoding_era=era, max_bytes=len(data), compat_names=False)
    if guess["encoding"] and (guess["confidence"] < SURE or guess["encoding"] == "cp1252"):
        # Windows-1252 only where the text shows it, so that no euro sign gets into Latin-1.
        return "cp1252" if re.search(rb"[\x80-\x9f]", data) else "latin-1"
    return "utf-8" if guess["encoding"] == "ascii" else guess["encoding"]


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
