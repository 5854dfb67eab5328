"""Rules for the numbers in a range."""

from decimal import Decimal
from typing import NamedTuple

from toolwire.parsers.grammar.rules import EMPTY, either, literal, optional
from toolwire.parsers.schema.shapes import Bound

_LARGEST_POWER, _SMALLEST_POWER = 308, 324


class Digits(NamedTuple):
    """The most that may stand before the point, and after it."""

    whole: int | None = None
    places: int | None = None


ANY_DIGITS = Digits()
_ZERO = Bound(Decimal(0), False)
_Edge = tuple[str, bool] | None
"""What is left of a bound's digits after the point, and whether it is exclusive."""


def numbers(low: Bound | None, high: Bound | None, digits: Digits = ANY_DIGITS) -> str:
    def mirrored(bound: Bound | None) -> Bound | None:
        return bound and Bound(bound.value.copy_negate(), bound.exclusive)

    positive = _sizes(low, high, digits)
    negative = _sizes(mirrored(high), mirrored(low), digits)
    branches = [*positive, *(f'"-" {size}' for size in negative)]
    return either(*branches) if branches else numbers(None, None)


def _sizes(low: Bound | None, high: Bound | None, digits: Digits) -> list[str]:
    """The numbers in a range that are written without a sign."""
    low, fraction = max(_ZERO, low or _ZERO), f'("." {_run("[0-9]", 1, digits.places)})?'
    if high is None and low == _ZERO:
        whole = f'("0" | [1-9] {_run("[0-9]", 0, digits.whole and digits.whole - 1)})'
        return [f"{whole} {fraction} ([eE] [-+]? [0-9]{{1,3}})?"]
    if high and high.value < low.value:
        return []
    first, last = int(low.value), high and int(high.value)
    branches = []
    for whole_part in filter(lambda part: part is not None, dict.fromkeys([first, last])):
        edges = _edge(low, whole_part), _edge(high, whole_part)
        may_end, rests = _places(*edges, digits.places)
        if ways := [EMPTY] * may_end + [f'"." {rest}' for rest in rests]:
            branches.append(f'"{whole_part}" {either(*ways)}')
    if last is None or last - first > 1:
        branches.append(f"{_naturals(first + 1, last and last - 1, digits.whole)} {fraction}")
    if branches and (exponents := _exponents(low.value, high and high.value)):
        branches.append(f"[1-9] {fraction} [eE] {either(*exponents)}")
    return [either(*branches)] if branches else []


def _edge(bound: Bound | None, whole_part: int | None) -> _Edge:
    if bound is None or int(bound.value) != whole_part:
        return None
    return f"{bound.value:f}".partition(".")[2].rstrip("0"), bound.exclusive


def _places(low: _Edge, high: _Edge, room: int | None) -> tuple[bool, list[str]]:
    """Whether the digits after the point may end here, and the ways for them to go on."""
    low = None if low == ("", False) else low
    if high and not high[0] and (low or high[1]):
        return False, []
    if room == 0:
        return not low, []
    less = room and room - 1
    if high and not high[0]:
        return True, [_run('"0"', 1, room)]
    if not (low or high):
        return True, [_run("[0-9]", 1, room)]
    if low and not (low[0] or high):
        zeros = _run('"0"', 0, less)
        return False, [f"{zeros} [1-9] {_run('[0-9]', 0, less)}"]
    first, last = int(low[0][:1] or 0) if low else -1, int(high[0][0]) if high else 10
    ways = [f"[{first + 1}-{last - 1}] {_run('[0-9]', 0, less)}"] if last - first > 1 else []
    for digit in sorted({first, last} - {-1, 10}):
        above = (low[0][1:], low[1]) if low and digit == first else None
        below = (high[0][1:], high[1]) if high and digit == last else None
        may_end, rests = _places(above, below, less)
        if rests:
            ways.append(f'"{digit}" {optional(either(*rests)) if may_end else either(*rests)}')
        elif may_end:
            ways.append(f'"{digit}"')
    return not low, ways


def _run(digit: str, least: int, most: int | None) -> str:
    if most is None:
        return digit + "*+"[least]
    return f"{digit}{{{least},{most}}}" if most else EMPTY


def _exponents(low: Decimal, high: Decimal | None) -> list[str]:
    """For small and large numbers. They are held to the range's powers of ten."""
    smallest = low.adjusted() if low else -_SMALLEST_POWER
    largest = _LARGEST_POWER if high is None else high.adjusted() if high else smallest - 1
    exponents = []
    if smallest <= min(largest, -1):
        exponents.append(f'"-" "0"? {_naturals(max(-largest, 1), -smallest)}')
    if largest >= 3:
        exponents.append(f'"+"? "0"? {_naturals(max(smallest, 0), largest)}')
    return exponents


def integers(low: int | None, high: int | None, digits: Digits = ANY_DIGITS) -> str:
    if low is not None and high is not None and low > high:
        low = high = None
    branches = []
    if high is None or high >= 0:
        branches.append(_naturals(max(low or 0, 0), high, digits.whole))
    if low is None or low < 0:
        nearest = 1 if high is None else max(-high, 1)
        branches.append(f'"-" {_naturals(nearest, None if low is None else -low, digits.whole)}')
    return either(*branches)


def _naturals(low: int, high: int | None, most_digits: int | None = None) -> str:
    if high is None:
        width = len(str(low))
        more = _run("[0-9]", 0, most_digits and most_digits - width - 1)
        return either(_naturals(low, 10**width - 1), f"[1-9] {'[0-9] ' * width}{more}")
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
