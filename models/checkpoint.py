"""Load what describes a model, short of its weights: the tokenizer and the chat template."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub.errors import GatedRepoError, HFValidationError, RepositoryNotFoundError
from transformers import AutoTokenizer
from transformers.utils import cached_file

from toolwire.models.errors import LoadError, first_line
from toolwire.models.prompt.template import JinjaTemplate, Template
from toolwire.models.vocabulary import Vocabulary


@dataclass(frozen=True)
class Checkpoint:
    name: str
    vocabulary: Vocabulary
    template: Template | None


def source_flags() -> argparse.ArgumentParser:
    """vLLM's flags that say where a model's files come from."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for flag in "--tokenizer", "--revision", "--tokenizer-revision", "--download-dir":
        parser.add_argument(flag)
    parser.add_argument("--hf-token", nargs="?", const=True)
    parser.add_argument("--trust-remote-code", action=argparse.BooleanOptionalAction, default=False)
    return parser


def hub_options(flags: argparse.Namespace) -> dict[str, Any]:
    return {"revision": flags.revision, "cache_dir": flags.download_dir, "token": flags.hf_token}


def load_checkpoint(
    name: str, chat_template: str | None = None, engine_flags: Sequence[str] = ()
) -> Checkpoint:
    try:
        flags, _ = source_flags().parse_known_args(engine_flags)
    except argparse.ArgumentError as error:
        raise LoadError(str(error)) from None
    source = flags.tokenizer or name
    options = hub_options(flags) | {"revision": flags.tokenizer_revision or flags.revision}
    try:
        tokenizer = AutoTokenizer.from_pretrained(
            source, trust_remote_code=flags.trust_remote_code, **options
        )
    except Exception as error:
        raise LoadError(_why_not_loaded(source, error)) from error
    sources = _given_template(chat_template) if chat_template else tokenizer.chat_template
    sources = sources or _processor_template(source, options)
    template = JinjaTemplate(sources, tokenizer.special_tokens_map) if sources else None
    return Checkpoint(name, Vocabulary(tokenizer), template)


def _given_template(given: str) -> str:
    """`--chat-template` is a file or, as in vLLM, the template itself."""
    if "{{" in given or "{%" in given:
        return given
    try:
        return Path(given).read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise LoadError(f"--chat-template cannot be read as UTF-8 text: {error}") from None


def _processor_template(source: str, options: dict[str, Any]) -> str | None:
    """Older multimodal models keep their template apart from the tokenizer."""
    try:
        path = cached_file(source, "chat_template.json", **options)
    except OSError:
        return None
    return json.loads(Path(path).read_bytes())["chat_template"] if path else None


def _why_not_loaded(source: str, error: BaseException) -> str:
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, GatedRepoError):
            return f"{source} is gated: accept its terms on Hugging Face, then set HF_TOKEN"
        if isinstance(cause, RepositoryNotFoundError | HFValidationError):
            return (
                f"{source} is neither a folder nor a model on Hugging Face (private? set HF_TOKEN)"
            )
        cause = cause.__cause__ or cause.__context__
    if "trust_remote_code" in str(error):
        return f"{source} needs to run its own code; pass --trust-remote-code to allow that"
    return f"cannot load the tokenizer of {source}: {first_line(error)}"
