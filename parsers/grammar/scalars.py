"""Expressions for numbers, and for the patterns that are simple enough to enforce."""

import math
import re

from toolwire.parsers.grammar.rules import either, literal

FRACTION = '("." [0-9]+)? ([eE] [-+]? [0-9]{1,3})?'
NATURAL = '("0" | [1-9] [0-9]*)'

# Such a pattern matches only characters that every family writes as they are.
_PLAIN_PATTERN = re.compile(
    r"""\^(?:
        (?: [A-Za-z0-9_@:/\ #%=,~-] | \\[dw.+/-] | \)
          | \[ (?: [A-Z]-[A-Z] | [a-z]-[a-z] | [0-9]-[0-9] | [A-Za-z0-9_.+@:/\ %\#]
                 | \\[dw.+/-] | -(?=\]) )++ \] )
        (?: [*+?] | \{[0-9]{1,2}(?:,[0-9]{0,2})?\} )?
        | \((?:\?:)? | \|
    )++\$""",
    re.VERBOSE,
)


def pattern_size(pattern: str) -> int | None:
    """Roughly how many states a pattern needs, or None if it is left to the final check."""
    if len(pattern) > 200 or not _PLAIN_PATTERN.fullmatch(pattern):
        return None
    try:
        re.compile(pattern)
    except re.error:
        return None
    outside_groups = pattern
    while "(" in outside_groups:
        outside_groups = re.sub(r"\([^()]*\)", "x", outside_groups)
    if "|" in outside_groups:  # Each side would have only one anchor.
        return None
    counts = [(group, int(n)) for group, n in re.findall(r"(\)?)\{(?:\d+,)?(\d+),?\}", pattern)]
    repeats = math.prod(n or 1 for group, n in counts if group)
    return repeats * (len(pattern) // 4 + sum(n for group, n in counts if not group))


def integers(low: int | None, high: int | None) -> str:
    if low is not None and high is not None and low > high:
        low = high = None
    branches = []
    if high is None or high >= 0:
        branches.append(_naturals(max(low or 0, 0), high))
    if low is None or low < 0:
        nearest = 1 if high is None else max(-high, 1)
        branches.append(f'"-" {_naturals(nearest, None if low is None else -low)}')
    return either(*branches)


def _naturals(low: int, high: int | None) -> str:
    if high is None:
        width = len(str(low))
        return either(_naturals(low, 10**width - 1), f"[1-9] {'[0-9] ' * width}[0-9]*")
    widths = range(len(str(low)), len(str(high)) + 1)
    spans = ((max(low, 10 ** (w - 1) if w > 1 else 0), min(high, 10**w - 1)) for w in widths)
    return either(*(_between(str(first), str(last)) for first, last in spans))


def _between(low: str, high: str) -> str:
    """The digit strings from one to the other, which are equally long."""
    rest = len(low) - 1
    if low[1:] == "0" * rest and high[1:] == "9" * rest:
        return f"[{low[0]}-{high[0]}]{' [0-9]' * rest}"
    if low[0] == high[0]:
        return f"{literal(low[0])} {_between(low[1:], high[1:])}"
    branches = [_between(low, low[0] + "9" * rest), _between(high[0] + "0" * rest, high)]
    if int(high[0]) - int(low[0]) > 1:
        branches.append(f"[{int(low[0]) + 1}-{int(high[0]) - 1}]{' [0-9]' * rest}")
    return either(*branches)
