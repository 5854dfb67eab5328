"""Turn the YAML file of `--config` into flags."""

import json
from collections import Counter
from pathlib import Path

import yaml

from toolwire.cli import UsageError


def read_config(path: Path) -> dict[str, list[str]]:
    """Each flag's words, by the flag."""
    try:
        loader = yaml.SafeLoader(path.read_bytes())
        root = loader.get_single_node()
        entries = list(root.value) if isinstance(root, yaml.MappingNode) else []
        config = root and loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        # The error's own text quotes the line, which may hold a key.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UsageError(f"--config {path}, line {line}: {error.problem}") from None
    except (OSError, ValueError, yaml.YAMLError, RecursionError) as error:
        raise UsageError(f"--config cannot be read: {' '.join(str(error).split())}") from None
    if not isinstance(config, dict | None):
        raise UsageError(f"--config {path} must map flags to their values, as in `port: 8000`")
    for flag, count in Counter(_flag(key.value) for key, _ in entries).items():
        if count > 1 or flag == "--config":
            raise UsageError(f"--config {path}: {flag} is given twice")
    # As YAML reads them, a key 0123 would become 83, and a revision 1.10 would become 1.1.
    written = {key.value: _as_written(node) for key, node in entries}
    return {
        _flag(key): _words(_flag(key), value, written.get(key))
        for key, value in (config or {}).items()
    }


def _flag(key: object) -> str:
    name, dot, part = str(key).strip().lstrip("-").partition(".")
    return f"--{name.replace('_', '-')}{dot}{part}"


def _as_written(node: yaml.Node) -> list[str] | None:
    items = node.value if isinstance(node, yaml.SequenceNode) else [node]
    is_flat = all(isinstance(item, yaml.ScalarNode) for item in items)
    return [item.value for item in items] if is_flat else None


def _words(flag: str, value: object, written: list[str] | None) -> list[str]:
    if value is None or value == []:
        if flag == "--api-key":
            raise UsageError("--config: api-key is empty; give a key or remove the line")
        return []
    if isinstance(value, bool):
        if "." in flag:
            return [f"{flag}={json.dumps(value)}"]
        return [flag if value else f"--no-{flag[2:]}"]
    items = value if isinstance(value, list) else [value]
    texts = written or [i if isinstance(i, str) else json.dumps(i, default=str) for i in items]
    return [flag, *texts] if isinstance(value, list) else [f"{flag}={texts[0]}"]
