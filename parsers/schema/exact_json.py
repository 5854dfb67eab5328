"""Read JSON with its numbers as written, and refuse what clients would read in different ways."""

import json
import math
import re
from collections import Counter
from decimal import Decimal
from typing import Any

MAX_DIGITS = 1000
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_ZERO = re.compile(r"[-0.]+(?:[eE].*)?")


class Number(Decimal):
    def __repr__(self) -> str:
        return str(self)


def read_exactly(text: str) -> Any:
    """Raises ValueError."""
    try:
        value = _DECODER.decode(text)
        if _SURROGATE.search(text):
            json.dumps(value, ensure_ascii=False, default=str).encode()
    except json.JSONDecodeError as error:
        raise ValueError(f"it is not JSON: {error}") from None
    except UnicodeEncodeError:
        raise ValueError("a string holds half of a surrogate pair") from None
    return value


def _number(text: str) -> Number:
    if len(text) > MAX_DIGITS:
        raise ValueError(f"a number has more than {MAX_DIGITS} digits")
    if _ZERO.fullmatch(text):
        return Number(0)
    if not 0 < abs(float(text)) < math.inf:
        raise ValueError(f"{text:.40} is beyond the range of a float")
    return Number(text)


def _integer(text: str) -> int:
    return int(text if len(text) < 300 else _number(text))


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(value := dict(pairs)) < len(pairs):
        [(key, _)] = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"the key {key!r:.200} is repeated")
    return value


_DECODER = json.JSONDecoder(
    parse_float=_number, parse_int=_integer, parse_constant=_number, object_pairs_hook=_object
)
