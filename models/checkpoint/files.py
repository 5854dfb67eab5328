"""Load what describes a model, short of its weights: the tokenizer and the chat template."""

import argparse
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from huggingface_hub.errors import GatedRepoError, HFValidationError, RepositoryNotFoundError
from huggingface_hub.utils.tqdm import tqdm

from toolwire.models.checkpoint import names, renderers
from toolwire.models.checkpoint.auto_tokenizer import load_tokenizer
from toolwire.models.checkpoint.dotted_flags import take_json_flag
from toolwire.models.checkpoint.hub_files import hub_options as hub_options
from toolwire.models.checkpoint.hub_files import read_source_flags as read_source_flags
from toolwire.models.checkpoint.hub_files import source_flags as source_flags
from toolwire.models.prompt.template import JinjaTemplate, Template
from toolwire.models.request.errors import LoadError, first_line
from toolwire.models.vocabulary import Vocabulary


@dataclass(frozen=True)
class Checkpoint:
    name: str
    vocabulary: Vocabulary
    template: Template | None
    further_stops: tuple[str, ...] = ()
    """The tokens at which its generation settings end a turn."""
    processor_template: Template | None = None
    """The processor's own, where the tokenizer has another. Conversations with images use it."""

    @property
    def stops(self) -> tuple[str, ...]:
        return tuple(filter(None, [self.vocabulary.tokenizer.eos_token, *self.further_stops]))

    @property
    def response_template(self) -> Any:
        """The checkpoint's own description of how its output is read, if it has one."""
        return getattr(self.vocabulary.tokenizer, "response_template", None)


def load_checkpoint(
    name: str,
    chat_template: str | None = None,
    engine_flags: Sequence[str] = (),
    ask_vllm: Callable[[], tuple[str, str | None] | None] = lambda: None,
) -> Checkpoint:
    """`ask_vllm` gives the source and revision of vLLM's tokenizer, but takes many seconds."""
    flags, others = read_source_flags(engine_flags)
    source = flags.tokenizer or name
    options = hub_options(flags) | {"revision": flags.tokenizer_revision or flags.revision}
    given = renderers.given_template(chat_template) if chat_template else None
    names.check_name(source)
    renderers.tokenizer_mode(flags.tokenizer_mode, {})  # Before anything is downloaded.
    try:
        source, options, folder = _located(source, options, ask_vllm)
        config = _json(folder / "config.json") | take_json_flag(others, "--hf-overrides")[0]
        mode = renderers.tokenizer_mode(flags.tokenizer_mode, config)
        vocabulary, template = _vocabulary(source, folder, options, flags)
        tokenizer, for_images = vocabulary.tokenizer, None
        if chat_template:
            text = given or renderers.named_template(chat_template, tokenizer)
            template = JinjaTemplate(text, tokenizer.special_tokens_map)
        elif not template:
            apart = _json(folder / "chat_template.json").get("chat_template")
            template = renderers.own_template(vocabulary, config, apart, mode)
            is_jinja = isinstance(template, JinjaTemplate)
            if is_jinja and apart and tokenizer.chat_template not in (None, "", apart):
                for_images = JinjaTemplate(apart, tokenizer.special_tokens_map)
        stops = _further_stops(folder, vocabulary)
        return Checkpoint(name, vocabulary, template, stops, for_images)
    except LoadError:
        raise
    except Exception as error:
        raise LoadError(_why_not_loaded(source, error)) from error


def _located(
    source: str, options: dict[str, Any], ask_vllm: Callable[[], tuple[str, str | None] | None]
) -> tuple[str, dict[str, Any], Path]:
    """A speculators checkpoint holds only a drafter, and names the model that it drafts for."""
    is_stored = names.is_in_object_store(source)
    is_elsewhere = is_stored or (names.uses_modelscope() and not Path(source).is_dir())
    if not (found := ask_vllm() if is_elsewhere else None):
        folder = None if is_stored else _small_files(source, options)
        if folder and "speculators_config" not in _json(folder / "config.json"):
            return source, options, folder
        if not (found := ask_vllm()):
            kind = "in an object store" if is_stored else "a speculators checkpoint"
            raise LoadError(
                f"{source} is {kind}, which only a vLLM that runs here resolves; "
                "give the model's folder or Hugging Face id instead, or as --tokenizer"
            )
    source, options = found[0], options | {"revision": found[1]}
    return source, options, _small_files(source, options)


def _vocabulary(
    source: str, folder: Path, options: dict[str, Any], flags: argparse.Namespace
) -> tuple[Vocabulary, Template | None]:
    """Mistral's tokenizer brings its own renderer."""
    if path := renderers.mistral_file(folder, flags.tokenizer_mode):
        from toolwire.models.checkpoint.vendors import mistral

        vocabulary = Vocabulary(mistral.load_tokenizer(path))
        return vocabulary, mistral.MistralRenderer(path, vocabulary)
    options = options | {"trust_remote_code": flags.trust_remote_code, "mistral_format": False}
    return Vocabulary(load_tokenizer(source, **options)), None


def _small_files(source: str, options: dict[str, Any]) -> Path:
    """A folder with the files that say how a model's prompts are made."""
    if Path(source).is_dir():
        return Path(source)
    wanted = [
        *renderers.MISTRAL_FILES,
        "params.json",
        "config.json",
        "generation_config.json",
        "tokenizer_config.json",
        "chat_template.json",
    ]
    return fetched(source, wanted, options)


def fetched(source: str, wanted: list[str], options: dict[str, Any]) -> Path:
    """The folder of a hub's model, with the files that match."""
    return Path(snapshot_download(source, allow_patterns=wanted, tqdm_class=_NoProgress, **options))


def _further_stops(folder: Path, vocabulary: Vocabulary) -> tuple[str, ...]:
    given = _json(folder / "generation_config.json").get("eos_token_id")
    ids = given if isinstance(given, list) else [given]
    return tuple(marker for marker, token_id in vocabulary.control.items() if token_id in ids)


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}


class _NoProgress(tqdm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs | {"disable": True})  # type: ignore[no-untyped-call]


def _why_not_loaded(source: str, error: BaseException) -> str:
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, GatedRepoError):
            return f"{source} is gated: accept its terms on Hugging Face, then set HF_TOKEN"
        if isinstance(cause, RepositoryNotFoundError | HFValidationError):
            return names.not_found(source)
        cause = cause.__cause__ or cause.__context__
    if "trust_remote_code" in str(error):
        return f"{source} needs to run its own code; pass --trust-remote-code to allow that"
    return f"cannot load the tokenizer of {source}: {first_line(error)}"
