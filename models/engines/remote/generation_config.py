"""A model's stop ids, sampling defaults and number of tokens, from its files."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, HFValidationError, RepositoryNotFoundError

from toolwire.models.checkpoint.dotted_flags import take_json_flag
from toolwire.models.checkpoint.files import Checkpoint, hub_options, read_source_flags
from toolwire.models.engines.base import eos_ids
from toolwire.models.engines.remote.flags import given_flags
from toolwire.models.request.errors import LoadError, first_line
from toolwire.models.request.sampling import NEUTRAL

_SOURCE = "--generation-config"


def stops_and_defaults(
    checkpoint: Checkpoint, engine_flags: Sequence[str]
) -> tuple[frozenset[int], dict[str, Any]]:
    # Only a child has these two flags. Each task spells out every option, so they apply here.
    source = dict(given_flags(engine_flags, _SOURCE)).get(_SOURCE, "auto")
    overrides = take_json_flag(engine_flags, "--override-generation-config")[0]
    config = _config(checkpoint.name, engine_flags, "generation_config.json", "config.json") or {}
    stops = eos_ids(config.get("eos_token_id"), checkpoint.vocabulary.tokenizer.eos_token_id)
    if source != "auto":
        config = {} if source == "vllm" else _config(source, [], "generation_config.json") or {}
        overrides = config | overrides
    config |= overrides
    config["max_tokens"] = config.get("max_new_tokens")
    config["most_tokens"] = overrides.get("max_new_tokens")  # An operator's is also a cap.
    known = (n for n in [*NEUTRAL, "max_tokens", "most_tokens"] if config.get(n) is not None)
    return stops, {name: config[name] for name in known}


def left_to_servers(checkpoint: Checkpoint, engine_flags: Sequence[str]) -> dict[str, None]:
    """The defaults that stay open, because the servers may have a file that cannot be read here."""
    is_known = _config(checkpoint.name, engine_flags, "generation_config.json") is not None
    return {} if is_known else dict.fromkeys(NEUTRAL)


def embedded_ids(checkpoint: Checkpoint, engine_flags: Sequence[str]) -> int | None:
    """How many ids the model takes, if the tokenizer has more. An image's never get that far."""
    config = _config(checkpoint.name, engine_flags, "config.json") or {}
    size, sees = config.get("vocab_size"), any("vision" in key or "image" in key for key in config)
    return (
        size if isinstance(size, int) and size < checkpoint.vocabulary.size and not sees else None
    )


def _config(model: str, engine_flags: Sequence[str], *names: str) -> dict[str, Any] | None:
    flags, _ = read_source_flags(engine_flags)
    sources = [(model, hub_options(flags))]
    if flags.tokenizer:  # The model may then be no more than a name.
        sources.append(
            (flags.tokenizer, hub_options(flags) | {"revision": flags.tokenizer_revision})
        )
    for source, options in sources:
        for name in names:
            if (config := _read(source, name, options)) is not None:
                return (config.get("text_config") or {}) | config
    return None


def _read(source: str, name: str, options: dict[str, Any]) -> dict[str, Any] | None:
    try:
        path = Path(source, name)
        if not Path(source).is_dir():
            path = Path(hf_hub_download(source, name, **options))
        return {k: v for k, v in json.loads(path.read_bytes()).items() if v is not None}
    except (FileNotFoundError, EntryNotFoundError, HFValidationError, RepositoryNotFoundError):
        return None
    except Exception as error:
        raise LoadError(f"cannot read {name} of {source}: {first_line(error)}") from error
