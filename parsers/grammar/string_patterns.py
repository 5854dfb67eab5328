"""The patterns of strings that are simple enough to enforce."""

import math
import re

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
