"""Make a model's or a tool's text safe to show in a terminal."""

import re
import sys

# Controls but for tab and newline, the marks that reorder a line, and halves of characters.
_HARMFUL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    """Text that cannot move the cursor, retitle the window or hide other text."""
    return _HARMFUL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def remark(command: str, text: str) -> None:
    """Tell the user something that is no part of the command's output."""
    print(harmless(f"toolwire {command}: {text}"), file=sys.stderr, flush=True)


def print_exactly(text: str) -> None:
    """A file or a pipe gets every character as it is, and a terminal what is safe to show."""
    if sys.stdout.isatty():
        print(harmless(text), end="" if text.endswith("\n") else "\n", flush=True)
    else:
        sys.stdout.buffer.write(text.encode(errors="replace"))
        sys.stdout.buffer.flush()
