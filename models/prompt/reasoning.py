"""Where a prompt leaves the model's reasoning."""

import functools
import re

from toolwire.parsers import Format
from toolwire.parsers.formats.patterns import write_pattern

_TAIL = 200


def opening(format: Format, prompt: str) -> str:
    """The reasoning markup with which a prompt begins the model's turn: open, closed or none."""
    found = _opening_finder(format).search(prompt[-_TAIL:])
    return found[0] if found else ""


def is_open(format: Format, turn: str) -> bool:
    """Whether the start of a turn ends inside a reasoning block."""
    return any(
        turn.rfind(opener) > turn.rfind(closer) if opener else closer not in turn
        for opener, closer in markers(format)
    )


def markers(format: Format) -> list[tuple[str, str]]:
    """An opener is empty where every turn begins inside reasoning."""
    return [(write_pattern(block.open), write_pattern(block.close)) for block in format.reasoning]


@functools.lru_cache(maxsize=64)
def _opening_finder(format: Format) -> re.Pattern[str]:
    pairs = [(re.escape(opener), re.escape(closer)) for opener, closer in markers(format)]
    options = [rf"{opener}\s*(?:{closer}\s*)?" for opener, closer in pairs if opener]
    options += [rf"{closer}\s*" for _, closer in pairs]
    return re.compile(rf"(?:{'|'.join(options) or '(?!)'})\Z")
