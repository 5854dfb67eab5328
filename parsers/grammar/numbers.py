"""Expressions for the numbers in a range."""

from typing import NamedTuple

from toolwire.parsers.grammar.rules import either, literal

_FRACTION = '("." [0-9]+)?'
_ZERO_FRACTION = '("." "0"+)?'
_SOME_FRACTION = '"." "0"* [1-9] [0-9]*'
_ANY_SIZE = f'("0" | [1-9] [0-9]*) {_FRACTION} ([eE] [-+]? [0-9]{{1,3}})?'
_LARGEST_POWER = 308
_SMALLEST_POWER = 324


class Bound(NamedTuple):
    whole: int
    exclusive: bool


def numbers(low: Bound | None, high: Bound | None) -> str:
    def mirrored(bound: Bound | None) -> Bound | None:
        return bound and Bound(-bound.whole, bound.exclusive)

    positive = _sizes(low, high)
    negative = _sizes(mirrored(high), mirrored(low))
    branches = [*positive, *(f'"-" {size}' for size in negative)]
    return either(*branches) if branches else numbers(None, None)


def _sizes(low: Bound | None, high: Bound | None) -> list[str]:
    """The numbers in a range that are written without a sign."""
    low = max(low or Bound(0, False), Bound(0, False))
    if high is None and low == Bound(0, False):
        return [_ANY_SIZE]
    if high and high.whole <= low.whole:
        if high != low or high.exclusive:
            return []
        scientific = _scientific(low.whole, low.whole) if low.whole else []
        return [f'"{low.whole}" {_ZERO_FRACTION}', *scientific]
    last = high.whole - 1 if high else None
    branches = [f'"{low.whole}" {_SOME_FRACTION if low.exclusive else _FRACTION}']
    if last != low.whole:
        branches.append(f"{_naturals(low.whole + 1, last)} {_FRACTION}")
    if high and not high.exclusive:
        branches.append(f'"{high.whole}" {_ZERO_FRACTION}')
    return [either(*branches, *_scientific(low.whole, high.whole if high else None))]


def _scientific(low: int, high: int | None) -> list[str]:
    """Small and large numbers with an exponent, which is held to the range's powers of ten."""
    exponents = [f'"-" "0"? {_naturals(1, _SMALLEST_POWER)}'] if low == 0 else []
    if high is None or high >= 1000:
        largest = _LARGEST_POWER if high is None else len(str(high)) - 1
        exponents.append(f'"+"? "0"? {_naturals(len(str(low)) - 1, largest)}')
    return [f"[1-9] {_FRACTION} [eE] {either(*exponents)}"] if exponents else []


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
