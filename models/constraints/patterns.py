"""Match any pattern of a schema. Only for an isolated process: nothing else bounds this."""

import functools
from collections.abc import Callable

import regress

from toolwire.parsers.schema.ecma import linear, respell

_LINEAR_BYTES = 32 << 20


class UnreadablePatternError(Exception):
    pass


@functools.cache
def matcher(pattern: str) -> Callable[[str], bool]:
    if found := linear(pattern, _LINEAR_BYTES):
        return found.matches
    flags, pieces = respell(pattern, "u")
    try:
        backtracking = regress.Regex("".join(pieces), f"{flags}u")
    except (regress.RegressError, UnicodeEncodeError) as error:
        message = f"has a pattern that cannot be read ({error}): {pattern!r:.200}"
        raise UnreadablePatternError(message) from None
    return lambda text: backtracking.find(text) is not None
