"""How a notation spells, in a string, one character of a set."""

from toolwire.parsers.characters import LAST, Ranges, others
from toolwire.parsers.grammar.rules import any_literal, literal
from toolwire.parsers.grammar.values.notations import Json, Python

_SHORT_ESCAPES = dict(zip("\b\f\n\r\t\\\"'", "bfnrt\\\"'", strict=True))
_HEX = "[0-9a-fA-F]"
BEYOND_ASCII = (
    rf'"\\u" ("00" [89a-fA-F] | "0" [1-9a-fA-F] {_HEX} | [1-9a-fA-F] {_HEX} {_HEX}) {_HEX}'
)


def escaped(notation: Json, quote: str, ranges: Ranges) -> list[str]:
    """The ways to write one of these characters between quotes."""
    forbidden, is_python = notation.forbidden + quote, isinstance(notation, Python)

    def has(character: str) -> bool:
        return any(low <= ord(character) <= high for low, high in ranges)

    barred = [(ord(character), ord(character)) for character in forbidden]
    plain = others(others(ranges) + barred)
    options = [written(plain)] if plain else []
    escapable = (c for c in _SHORT_ESCAPES if c != "'" or is_python)
    if letters := [ord(_SHORT_ESCAPES[c]) for c in escapable if has(c)]:
        options.append(f'"\\\\" {written([(code, code) for code in letters])}')
    if controls := [c for c in forbidden if c not in _SHORT_ESCAPES and has(c)]:
        digits = any_literal(f"{ord(character):02x}" for character in controls)
        options += [f"{literal(start)} {digits}" for start in ["\\u00", "\\x"][: 1 + is_python]]
    if any(low <= 0x80 and high == LAST for low, high in ranges):
        options.append(BEYOND_ASCII)
    return options


def written(ranges: Ranges) -> str:
    if len(ranges) == 1 and ranges[0][0] == ranges[0][1] > 0:
        return literal(chr(ranges[0][0]))
    return "[" + "".join(f"\\U{low:08x}-\\U{high:08x}" for low, high in ranges) + "]"
