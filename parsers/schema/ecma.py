"""A schema's patterns, with their ECMA-262 meaning, for an engine that runs in linear time.

What ECMA-262 refuses but people write with one meaning is read too: `(?i)`, `(?P<name>`, `\\Z`,
`[\\w-.]`, a needless escape or a stray brace.
"""

import functools
import re
from dataclasses import dataclass
from typing import Any

import re2

from toolwire.parsers.characters import CLASSES, LAST

QUICK_LENGTH = 1000
QUICK_BYTES = 256 << 10
QUICK_STEPS = 500_000

_FLAGS = re.compile(r"(?:\(\?([ims]+)\))?")
_ESCAPE = r"""\\(?: u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2} | u[0-9a-fA-F]{4}
    | u\{[0-9a-fA-F]{1,6}\} | x[0-9a-fA-F]{2} | [pP]\{[\w=]+\} | c[a-zA-Z] | . )"""
_MEMBER = re.compile(rf"{_ESCAPE} | \[:[a-z]+:\] | .", re.DOTALL | re.VERBOSE)
_PIECE = re.compile(
    rf"""(?P<set> \[\^? ) (?P<members> (?:{_MEMBER.pattern.removesuffix(".")} [^\]] )*+ ) \]
    | \[.* | {_ESCAPE} | \(\?(?:[:=!]|<[=!]|P?<\w+>)
    | (?: [*+?] | \{{(?:[0-9]+,?|,[0-9])[0-9]*+\}} ) \?? | .""",
    re.DOTALL | re.VERBOSE,
)
_RANGES = {name: CLASSES[name] for name in (r"\s", r"\S")}
_SYNONYMS = {r"\A": "^", r"\Z": "$", r"\z": "$", "{": r"\{", "}": r"\}", "]": r"\]"}
_CLASS = re.compile(r"\\[dDwWsSpP]")
# RE2 takes some back-references for octal, and finds a `\B` between the bytes of a character.
_MISREAD = re.compile(r"\\[1-9B]")


def respell(pattern: str, code_point: str) -> tuple[str, list[str]]:
    """The flags and the pieces, as both RE2 and ECMA-262's Unicode mode read them.

    `code_point` is the letter in which the two differ: `\\x{e9}` against `\\u{e9}`.
    """

    def point(code: int) -> str:
        return f"\\{code_point}{{{code:x}}}"

    def member(text: str) -> str:
        if text in _RANGES:
            return "".join(f"{point(low)}-{point(high)}" for low, high in _RANGES[text])
        return text if (code := _code_of(text)) is None else point(code)

    def members(text: str) -> str:
        found = _MEMBER.findall(text)
        spelt = [{r"\b": point(8), "[": r"\["}.get(each) or member(each) for each in found]
        for index, each in enumerate(found):
            if each == "-" and any(map(_CLASS.match, found[max(index - 1, 0) : index + 2])):
                spelt[index] = point(ord("-"))
        return "".join(spelt)

    def piece(found: re.Match[str]) -> str:
        if found["members"]:
            return f"{found['set']}{members(found['members'])}]"
        if found["set"]:
            return f"[{'^' * (found['set'] == '[')}{point(0)}-{point(LAST)}]"
        if (text := found[0]) == "." and "s" not in flags:
            return f"[^\\n\\r{point(0x2028)}{point(0x2029)}]"
        if text in _RANGES:
            return f"[{member(text)}]"
        return _SYNONYMS.get(text) or member(text).replace("{,", "{0,").replace("(?P<", "(?<")

    start = _FLAGS.match(pattern)
    assert start
    flags = start[1] or ""
    return flags, [*map(piece, _PIECE.finditer(pattern, start.end()))]


def _code_of(text: str) -> int | None:
    """The character that an escape stands for, unless both engines know that escape."""
    if len(text) == 1:
        return None if text.isascii() else ord(text)
    if text.startswith(r"\u") and len(text) > 2:
        first, *low = (int(digits.strip("{}"), 16) for digits in text.split(r"\u")[1:])
        return 0x10000 + (first - 0xD800 << 10) + low[0] - 0xDC00 if low else first
    if text.startswith(r"\c") and len(text) > 2:
        return ord(text[2]) % 32
    return ord(text[1]) if text[0] == "\\" and not text[1].isalnum() else None


@dataclass(frozen=True)
class Linear:
    programs: list[tuple[Any, bool]]
    """Each with whether it has to match or must not."""
    size: int

    def matches(self, text: str) -> bool:
        data = text.encode(errors="replace")
        return all(bool(program.search(data)) is wanted for program, wanted in self.programs)


def linear(pattern: str, max_bytes: int) -> Linear | None:
    """None for a pattern that is malformed, needs more memory, or needs backtracking."""
    flags, pieces = respell(pattern, "x")
    if any(map(_MISREAD.match, pieces)):
        return None
    demands = [(pieces, True)] if "m" in flags else _demands(pieces)
    options = re2.Options()
    options.max_mem, options.log_errors = max_bytes // len(demands), False
    options.never_capture = True
    try:
        programs = [
            (re2.compile(f"(?{flags}-U){''.join(part)}".encode(), options), wanted)
            for part, wanted in demands
        ]
    except (re2.error, UnicodeEncodeError):
        return None
    return Linear(programs, sum(program.programsize for program, _ in programs))


def _demands(pieces: list[str]) -> list[tuple[list[str], bool]]:
    """Look-aheads right after `^`, as in zod's e-mail, are patterns in their own right."""
    demands, start, depth = [], 1, 0
    for index, piece in enumerate(pieces):
        depth += piece.startswith("(") - (piece == ")")
        if pieces[0] != "^" or depth < 0 or (piece == "|" and not depth):
            return [(pieces, True)]
        if piece == ")" and not depth and pieces[start] in ("(?=", "(?!"):
            demands.append((["^(?:", *pieces[start + 1 : index + 1]], pieces[start] == "(?="))
            start = index + 1
    return [*demands, (["^(?:", *pieces[start:], ")"], True)] if demands else [(pieces, True)]


@functools.lru_cache(maxsize=256)  # At most 64 MiB, and a miss costs milliseconds at worst.
def _quick(pattern: str) -> Linear | None:
    return linear(pattern, QUICK_BYTES)


def quick_match(pattern: str, text: str) -> bool | None:
    """For the event loop. None where a few milliseconds may not be enough to tell."""
    found = _quick(pattern) if len(pattern) <= QUICK_LENGTH else None
    return found.matches(text) if found and found.size * len(text) <= QUICK_STEPS else None
