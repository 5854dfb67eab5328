"""The patterns and formats of strings that every family writes without escapes."""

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

_DAYS = "(0[1-9]|[12][0-9]"
_DATE = f"[0-9]{{4}}-((0[13578]|1[02])-{_DAYS}|3[01])|(0[469]|11)-{_DAYS}|30)|02-{_DAYS}))"
_CLOCK = "([01][0-9]|2[0-3]):[0-5][0-9]"
_TIME = rf"{_CLOCK}:([0-5][0-9]|60)(\.[0-9]{{1,12}})?([Zz]|[+-]{_CLOCK})"
_BYTE, _HEX = "(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])", "[0-9a-fA-F]"
_LABEL = "[A-Za-z0-9]([A-Za-z0-9-]*[A-Za-z0-9])?"
_HOST = rf"{_LABEL}(\.{_LABEL})*"
_ATOM = "[A-Za-z0-9!#$%&'*+/=?_`{|}~^-]+"
_HOURS = "T([0-9]+H([0-9]+M)?([0-9]+S)?|[0-9]+M([0-9]+S)?|[0-9]+S)"
_YEARS = "([0-9]+Y([0-9]+M)?([0-9]+D)?|[0-9]+M([0-9]+D)?|[0-9]+D)"
FORMATS = {
    "date": _DATE,
    "time": _TIME,
    "date-time": f"{_DATE}[Tt]{_TIME}",
    "duration": f"P({_YEARS}({_HOURS})?|{_HOURS}|[0-9]+W)",
    "email": rf"{_ATOM}(\.{_ATOM})*@{_HOST}",
    "hostname": _HOST,
    "ipv4": rf"{_BYTE}(\.{_BYTE}){{3}}",
    "ipv6": rf"({_HEX}{{0,4}}:){{2,8}}({_HEX}{{0,4}}|{_BYTE}(\.{_BYTE}){{3}})",
    "uuid": f"{_HEX}{{8}}(-{_HEX}{{4}}){{3}}-{_HEX}{{12}}",
}
"""Leap years and the like are left to the check."""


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
    repeats <<= len(re.findall(r"\)(?:\+|\{\d+,\})", pattern))  # xgrammar copies such a group.
    return repeats * (len(pattern) // 4 + sum(n for group, n in counts if not group))
