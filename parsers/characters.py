"""Sets of characters, and how they are read from EBNF and from regular expressions."""

import re

Ranges = list[tuple[int, int]]
"""Of code points, with both ends."""

LAST = 0x10FFFF
ESCAPE = r"\\x\{\w+\}|\\x..|\\u....|\\U.{8}|\\."
_ESCAPED = re.compile(ESCAPE, re.DOTALL)
_SET_ITEM = re.compile(rf"({ESCAPE}|.)(?:-({ESCAPE}|.))?", re.DOTALL)
_CONTROLS = dict(zip("0abefnrtv", "\0\a\b\x1b\f\n\r\t\v", strict=True))


def others(ranges: Ranges) -> Ranges:
    found, start = [], 0
    for low, high in sorted(ranges):
        if start < low:
            found.append((start, low - 1))
        start = max(start, high + 1)
    return found + [(start, LAST)] * (start <= LAST)


def merged(ranges: Ranges) -> Ranges:
    """In order, and without overlaps."""
    return others(others(ranges))


_SPACES = [(9, 13), (0x2000, 0x200A), (0x2028, 0x2029)]
_SPACES += [(code, code) for code in (32, 0xA0, 0x1680, 0x202F, 0x205F, 0x3000, 0xFEFF)]
CLASSES = {
    r"\d": [(48, 57)],
    r"\w": [(48, 57), (65, 90), (95, 95), (97, 122)],
    r"\s": merged(_SPACES),
}
"""As in ECMA-262."""
CLASSES |= {name.upper(): others(ranges) for name, ranges in CLASSES.items()}


def unescaped(written: str) -> str:
    def character(found: re.Match[str]) -> str:
        kind, digits = found[0][1], found[0][2:].strip("{}")
        return chr(int(digits, 16)) if digits else _CONTROLS.get(kind, kind)

    return _ESCAPED.sub(character, written) if "\\" in written else written


def read_set(written: str) -> Ranges:
    """What stands between the brackets of `[^a-z]`. Raises ValueError."""
    ranges: Ranges = []
    for first, last in _SET_ITEM.findall(written.removeprefix("^")):
        ranges += CLASSES.get(first) or [(ord(unescaped(first)), ord(unescaped(last or first)))]
    if any(low > high for low, high in ranges):
        raise ValueError("a range of characters runs backwards")
    return others(ranges) if written.startswith("^") else merged(ranges)
