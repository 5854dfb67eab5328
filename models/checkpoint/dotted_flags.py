"""Read a flag that holds a JSON object, which vLLM also takes as `--flag.key VALUE`."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from toolwire.models.request.errors import LoadError


def take_json_flag(
    words: Sequence[str], flag: str, given: Mapping[str, Any] | None = None
) -> tuple[dict[str, Any], list[str]]:
    """All that the words set for this flag, on top of what is `given`, and the other words."""
    options, others, remaining = dict(given or {}), [], iter(words)
    for word in remaining:
        written, equals, text = word.partition("=")
        name, *path = written.split(".")
        if name.replace("_", "-") != flag:
            others.append(word)
            continue
        if not equals and (text := next(remaining, "--")).startswith("--"):
            raise LoadError(f"{written} needs a value")
        value: Any = text
        with suppress(ValueError):
            value = json.loads(text.lower() if text in ("True", "False") else text)
        for key in reversed(path):
            value = {key: value}
        if not isinstance(value, dict):
            raise LoadError(f"{flag} takes a JSON object")
        options = _merged(options, value)
    return options, others


def _merged(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    return old | {
        key: _merged(old[key], value) if type(old.get(key)) is type(value) is dict else value
        for key, value in new.items()
    }
