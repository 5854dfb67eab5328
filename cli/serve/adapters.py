"""Read `--lora-modules`."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from toolwire.cli import UsageError

_FORMS = """NAME=PATH, or JSON such as '{"name": "sql", "path": "adapters/sql"}'"""
# vLLM only repeats `base_model_name` in its list of models.
_KEYS = {"name", "path", "base_model_name", "is_3d_lora_weight"}


def read_adapters(words: Sequence[str], engine_flags: Sequence[str]) -> tuple[tuple[str, str], ...]:
    """Each adapter's name and path."""
    adapters = tuple(adapter for word in words if word for adapter in _adapters_in(word))
    for name, count in Counter(name for name, _ in adapters).items():
        if count > 1:
            raise UsageError(f"--lora-modules: the name {name!r} is given twice")
    switches = [word for word in engine_flags if word in ("--enable-lora", "--no-enable-lora")]
    if adapters and switches[-1:] != ["--enable-lora"]:
        raise UsageError("--lora-modules needs --enable-lora")
    return adapters


def _adapters_in(word: str) -> Iterator[tuple[str, str]]:
    if word.lstrip().startswith(("{", "[")):
        try:
            value = json.loads(word)
        except (ValueError, RecursionError) as error:
            raise UsageError(f"--lora-modules: {word!r} is not JSON: {error}") from None
    else:
        name, _, path = word.partition("=")
        value = {"name": name, "path": path}
    for entry in value if isinstance(value, list) else [value]:
        given = [entry.get("name"), entry.get("path")] if isinstance(entry, dict) else [None]
        if not all(text and isinstance(text, str) for text in given):
            raise UsageError(f"--lora-modules takes {_FORMS}, not {word!r}")
        if unknown := sorted(entry.keys() - _KEYS):
            raise UsageError(f"--lora-modules: an adapter has a name and a path, no {unknown[0]!r}")
        if entry.get("is_3d_lora_weight"):
            raise UsageError(
                "--lora-modules: is_3d_lora_weight cannot be honoured; "
                "load that adapter through /v1/load_lora_adapter"
            )
        yield entry["name"], entry["path"]
