"""Match a schema's regular expressions within a time limit."""

import functools
import logging

import regex

logger = logging.getLogger(__name__)

MAX_EXPANDED_LENGTH = 100_000
"""The library compiles `a{9}` as nine copies."""
_PROBE_SECONDS = 0.1
_PIECES = regex.compile(r"\\.|\[(?:\\.|[^\]\\])*+\]?|\{(\d+)(?:,\d*)?\}|.", regex.DOTALL)


def matches(pattern: str, text: str, seconds: float) -> bool:
    """Raises TimeoutError. A pattern in a syntax that cannot be read matches everything."""
    compiled = _compile(pattern)
    return not compiled or bool(compiled.search(text, timeout=seconds, concurrent=True))


@functools.lru_cache(maxsize=1024)
def is_too_slow(pattern: str) -> bool:
    """Try the texts on which backtracking explodes: long repeats that fail at the very end."""
    if _expanded_length(pattern) > MAX_EXPANDED_LENGTH:
        return True
    words = regex.findall(r"(?<!\\)\w+", pattern)
    units = dict.fromkeys([*"aA0 .-/", *words, *"".join(words)])
    start = "".join(regex.findall(r"^\^([\w:/-]+)", pattern))
    try:
        for unit in list(units)[:40]:
            matches(pattern, f"{start}{unit[:8] * 48}\0\n!", _PROBE_SECONDS)
    except TimeoutError:
        return True
    return False


@functools.lru_cache(maxsize=256)
def _compile(pattern: str) -> regex.Pattern[str] | None:
    if _expanded_length(pattern) > MAX_EXPANDED_LENGTH:
        raise TimeoutError
    try:
        return regex.compile(pattern, cache_pattern=False)
    except (regex.error, ValueError, RecursionError, OverflowError):
        logger.warning("A schema holds a pattern that cannot be read; it is not checked")
        return None


def _expanded_length(pattern: str) -> int:
    groups, last = [0], 0
    for piece in _PIECES.finditer(pattern):
        if piece[0] == "(":
            groups.append(0)
        elif piece[1]:
            groups[-1] += last * max(int(piece[1][:10]) - 1, 0)
        else:
            last = groups.pop() if piece[0] == ")" and len(groups) > 1 else 1
            groups[-1] += last
        if groups[-1] > MAX_EXPANDED_LENGTH:
            break
    return sum(groups)
