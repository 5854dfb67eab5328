"""Say in a user's words why TOML or a key's type was refused."""

import difflib
import re
import tomllib
from collections.abc import Collection, Mapping
from typing import Any

_RULES = {
    "missing": "is missing",
    "string_type": "must be a string in quotes",
    "string_too_short": "must not be empty",
    "string_pattern_mismatch": "must be one word of letters, digits, _, - and .",
    "bool_type": "must be true or false, without quotes",
    "int_type": "must be a whole number, without quotes",
    "list_type": "must be a list in square brackets",
    "dict_type": "must be a table, such as {string = 'str'}",
    "model_type": "must be a table under a [[dialects]] heading",
    "too_short": "needs at least two strings that may replace one another",
}
_MOST_SHOWN = 80


def explain_key(fault: Mapping[str, Any], known: Collection[str]) -> str:
    """`fault` is one of pydantic's."""
    kind, key = fault["type"], str(fault["loc"][-1])
    if kind == "extra_forbidden":
        close = difflib.get_close_matches(key, known, 1)
        cause = f"unknown key, did you mean {close[0]}?" if close else "unknown key"
        cause = "belongs above the first [[dialects]]" if close == [key] else cause
    elif kind == "literal_error":
        cause = f"must be {fault['ctx']['expected']}, not {_shown(fault['input'])}"
    elif (kind, key) == ("list_type", "dialects"):
        cause = "each dialect needs the heading [[dialects]], with double brackets"
    else:
        cause = _RULES.get(kind, fault["msg"])
    return f"{'.'.join(str(step) for step in fault['loc'] if step != '[key]')}: {cause}"


def explain_toml(error: tomllib.TOMLDecodeError, text: str) -> str:
    """With the line at fault, in which an invisible character shows as an escape."""
    found = re.search(r"at line (\d+)", str(error))
    line = f": {_shown(text.split(chr(10))[int(found[1]) - 1])}" if found else ""
    return f"is not TOML: {error}{line}"


def _shown(value: object) -> str:
    text = repr(value)
    return text if len(text) <= _MOST_SHOWN else f"{text[:_MOST_SHOWN]}..."
