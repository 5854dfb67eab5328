"""A model's own stop ids and sampling defaults, which no route of vLLM reports."""

import json
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError, HFValidationError, RepositoryNotFoundError

from toolwire.models.engines.base import eos_ids
from toolwire.models.loading.checkpoint import Checkpoint, hub_options, read_source_flags
from toolwire.models.request.errors import LoadError, first_line
from toolwire.models.request.sampling import NEUTRAL

logger = logging.getLogger(__name__)


def stops_and_defaults(
    checkpoint: Checkpoint, engine_flags: Sequence[str]
) -> tuple[frozenset[int], dict[str, Any]]:
    config = _config(checkpoint.name, engine_flags)
    config["max_tokens"] = config.get("max_new_tokens")
    known = (name for name in [*NEUTRAL, "max_tokens"] if config.get(name) is not None)
    stops = eos_ids(config.get("eos_token_id"), checkpoint.vocabulary.tokenizer.eos_token_id)
    return stops, {name: config[name] for name in known}


def _config(model: str, engine_flags: Sequence[str]) -> dict[str, Any]:
    flags, _ = read_source_flags(engine_flags)
    sources = [(model, hub_options(flags))]
    if flags.tokenizer:  # The model may then be no more than a name.
        sources.append(
            (flags.tokenizer, hub_options(flags) | {"revision": flags.tokenizer_revision})
        )
    for source, options in sources:
        for name in "generation_config.json", "config.json":
            if (config := _read(source, name, options)) is not None:
                return (config.get("text_config") or {}) | config
    logger.warning("%s has no generation_config.json, so sampling defaults are neutral", model)
    return {}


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
