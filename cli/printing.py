"""Make a model's or a tool's text safe to show in a terminal."""

import re

# Controls but for tab and newline, the marks that reorder a line, and halves of characters.
_HARMFUL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    """Text that cannot move the cursor, retitle the window or hide other text."""
    return _HARMFUL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))
