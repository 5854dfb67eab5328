"""Fit a format to a checkpoint whose tags carry a suffix of its own, as in `<tool_call:ab12>`."""

import re
from collections.abc import Iterable
from typing import Any

from toolwire.parsers.formats.dump import format_keys
from toolwire.parsers.formats.format_file import THINK, compile_format
from toolwire.parsers.formats.spec import Format

_TAG = re.compile(r"(</?\w+)>")


def fit_to_tokens(format: Format, tokens: Iterable[str]) -> Format:
    """The format with the suffix that these tokens give its opener, if it is `suffixed`."""
    if not format.suffixed:
        return format
    openers = "|".join(re.escape(one.removesuffix(">")) for one in format.call_openers)
    with_suffix = re.compile(rf"(?:{openers})(:[\w.-]+)>")
    suffixes = sorted(found[1] for token in tokens if (found := with_suffix.fullmatch(token)))
    if not suffixes:
        return format

    def suffixed(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: suffixed(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(suffixed, value))
        return _TAG.sub(rf"\1{suffixes[0]}>", value) if isinstance(value, str) else value

    return compile_format(suffixed({"reasoning": THINK} | format_keys(format)))
