"""vLLM's configuration of a model: where its files are, and the defaults that differ here."""

import logging
from collections.abc import Sequence
from typing import Any

from vllm.tokenizers.registry import tokenizer_args_from_config
from vllm.usage.usage_lib import UsageContext

from toolwire.models.request.errors import LoadError, first_line

logger = logging.getLogger("vllm.toolwire")  # The launcher's log is vLLM's.

_RETENTION = "--prefix-cache-retention-interval"
_CORPUS_OPTIONS = "suffix_decoding_corpus_tokens", "suffix_decoding_max_cached_requests"


def adjust(arguments: Any) -> None:
    """What the flags alone decide."""
    structured = arguments.structured_outputs_config
    if structured.backend not in ("auto", "xgrammar"):
        raise LoadError("--structured-outputs-config: only the xgrammar backend can be used")
    structured.backend = "xgrammar"
    if arguments.mm_processor_cache_type == "shm":  # vLLM's own front end would make the segment.
        logger.info("--mm-processor-cache-type shm is served as lru: the launcher sends the images")
        arguments.mm_processor_cache_type = "lru"
    given = {name.replace("-", "_"): v for name, v in (arguments.speculative_config or {}).items()}
    is_suffix = "suffix" in (arguments.spec_method, given.get("method"))
    if is_suffix and given.keys().isdisjoint(_CORPUS_OPTIONS):
        # The corpus ignores keys and salts, and any request may bring a salt.
        logger.info("Suffix decoding drafts from no other request (%s)", _CORPUS_OPTIONS[0])
        arguments.speculative_config = given | {_CORPUS_OPTIONS[0]: 0}


def configure(arguments: Any, flags: Sequence[str]) -> Any:
    """This fetches a model's small files, and may set signal handlers: use the main thread."""
    # The default context would give every GPU the batch sizes of a small one.
    config = arguments.create_engine_config(UsageContext.OPENAI_API_SERVER)
    if keeps_every_window(config.model_config, flags):
        config.cache_config.prefix_cache_retention_interval = None
    return config


def keeps_every_window(model: Any, flags: Sequence[str]) -> bool:
    """By default vLLM drops the windows of a generated turn, so the next prefills it again.

    Mamba layers keep that turn's last state anyway, and all their states would be far too many.
    """
    names = (word.partition("=")[0].replace("_", "-") for word in flags)
    if any(name.startswith("--prefix-cache-r") and _RETENTION.startswith(name) for name in names):
        return False
    layers = getattr(model.hf_text_config, "layer_types", None) or ()
    has_windows = bool(model.get_sliding_window()) or "sliding_attention" in layers
    return has_windows and not (model.is_hybrid or model.is_attention_free)


def tokenizer_source(model: Any) -> tuple[str, str | None]:
    """The folder or Hugging Face id that vLLM reads the tokenizer from, and its revision."""
    return str(tokenizer_args_from_config(model)[1]), model.tokenizer_revision


def sampling_defaults(model: Any) -> dict[str, Any]:
    """A checkpoint's own `max_new_tokens` is a default. An operator's is also a cap."""
    defaults: dict[str, Any] = model.get_diff_sampling_param()
    is_operators = model.generation_config not in ("auto", "vllm")
    if is_operators or "max_new_tokens" in model.override_generation_config:
        return defaults | {"most_tokens": defaults.get("max_tokens")}
    return defaults


def cause(error: Exception) -> str:
    """pydantic wraps what is wrong with a configuration in several lines."""
    listed = getattr(error, "errors", None)
    return " ".join(listed()[0]["msg"].split()) if callable(listed) else first_line(error)
