"""Load what describes a model, short of its weights: the tokenizer and the chat template."""

import argparse
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from huggingface_hub.errors import GatedRepoError, HFValidationError, RepositoryNotFoundError
from huggingface_hub.utils.tqdm import tqdm

from toolwire.models.loading.auto_tokenizer import load_tokenizer
from toolwire.models.loading.vendors import deepseek
from toolwire.models.loading.vendors.own_code import OwnRenderer, renders_itself
from toolwire.models.prompt.template import JinjaTemplate, Template
from toolwire.models.request.errors import LoadError, first_line
from toolwire.models.vocabulary import Vocabulary

_MISTRAL_FILES = ("tekken.json", "tokenizer.model.v*")


@dataclass(frozen=True)
class Checkpoint:
    name: str
    vocabulary: Vocabulary
    template: Template | None
    further_stops: tuple[str, ...] = ()
    """The tokens at which its generation settings end a turn."""

    @property
    def stops(self) -> tuple[str, ...]:
        return tuple(filter(None, [self.vocabulary.tokenizer.eos_token, *self.further_stops]))

    @property
    def response_template(self) -> Any:
        """The checkpoint's own description of how its output is read, if it has one."""
        return getattr(self.vocabulary.tokenizer, "response_template", None)


def source_flags() -> argparse.ArgumentParser:
    """vLLM's flags that say where a model's files come from."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for flag in "--tokenizer", "--revision", "--tokenizer-revision", "--download-dir":
        parser.add_argument(flag)
    parser.add_argument("--hf-token", nargs="?", const=True)
    parser.add_argument("--trust-remote-code", action=argparse.BooleanOptionalAction, default=False)
    return parser


def read_source_flags(words: Sequence[str]) -> tuple[argparse.Namespace, list[str]]:
    try:
        return source_flags().parse_known_args(words)
    except argparse.ArgumentError as error:
        raise LoadError(str(error)) from None


def hub_options(flags: argparse.Namespace) -> dict[str, Any]:
    return {"revision": flags.revision, "cache_dir": flags.download_dir, "token": flags.hf_token}


def load_checkpoint(
    name: str, chat_template: str | None = None, engine_flags: Sequence[str] = ()
) -> Checkpoint:
    flags, _ = read_source_flags(engine_flags)
    source = flags.tokenizer or name
    options = hub_options(flags) | {"revision": flags.tokenizer_revision or flags.revision}
    given = _given_template(chat_template) if chat_template else None
    try:
        folder = _small_files(source, options)
        vocabulary, template = _load(source, folder, options, flags.trust_remote_code, given)
        return Checkpoint(name, vocabulary, template, _further_stops(folder, vocabulary))
    except LoadError:
        raise
    except Exception as error:
        raise LoadError(_why_not_loaded(source, error)) from error


def _load(
    source: str, folder: Path, options: dict[str, Any], trust_remote_code: bool, given: str | None
) -> tuple[Vocabulary, Template | None]:
    if path := _mistral_file(folder):
        from toolwire.models.loading.vendors import mistral

        vocabulary = Vocabulary(mistral.load_tokenizer(path))
        own: Template | None = mistral.MistralRenderer(path, vocabulary)
    else:
        tokenizer = load_tokenizer(
            source, trust_remote_code=trust_remote_code, mistral_format=False, **options
        )
        vocabulary = Vocabulary(tokenizer)
        own = None if given else _own_template(folder, vocabulary)
    if given:
        return vocabulary, JinjaTemplate(given, vocabulary.tokenizer.special_tokens_map)
    return vocabulary, own


def _small_files(source: str, options: dict[str, Any]) -> Path:
    """A folder with the files that say how a model's prompts are made."""
    if Path(source).is_dir():
        return Path(source)
    wanted = [
        *_MISTRAL_FILES,
        "params.json",
        "config.json",
        "generation_config.json",
        "tokenizer_config.json",
        "chat_template.json",
    ]
    return Path(snapshot_download(source, allow_patterns=wanted, tqdm_class=_NoProgress, **options))


def _further_stops(folder: Path, vocabulary: Vocabulary) -> tuple[str, ...]:
    given = _json(folder / "generation_config.json").get("eos_token_id")
    ids = given if isinstance(given, list) else [given]
    return tuple(marker for marker, token_id in vocabulary.control.items() if token_id in ids)


def _mistral_file(folder: Path) -> Path | None:
    """Fine-tunes keep Mistral's file beside a tokenizer of their own, but not its `params.json`."""
    if (folder / "tokenizer_config.json").exists() and not (folder / "params.json").exists():
        return None
    found = (path for name in _MISTRAL_FILES for path in sorted(folder.glob(name), reverse=True))
    return next(found, None)


def _own_template(folder: Path, vocabulary: Vocabulary) -> Template | None:
    tokenizer, config = vocabulary.tokenizer, _json(folder / "config.json")
    if config.get("model_type") == "gpt_oss":
        from toolwire.models.loading.vendors.harmony import HarmonyRenderer

        return HarmonyRenderer()
    if renders_itself(tokenizer):
        return OwnRenderer(vocabulary)
    # Older multimodal models keep their template apart from the tokenizer.
    sources = tokenizer.chat_template or _json(folder / "chat_template.json").get("chat_template")
    if sources:
        return JinjaTemplate(sources, tokenizer.special_tokens_map)
    for architecture in config.get("architectures") or ():
        if architecture in deepseek.VERSIONS:
            return deepseek.DeepSeekEncoder(deepseek.VERSIONS[architecture])
    return None


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}


class _NoProgress(tqdm):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs | {"disable": True})  # type: ignore[no-untyped-call]


def _given_template(given: str) -> str:
    """`--chat-template` is a file or, as in vLLM, the template itself."""
    if "{{" in given or "{%" in given:
        return given
    try:
        text = Path(given).read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise LoadError(f"--chat-template cannot be read as UTF-8 text: {error}") from None
    if not text:
        raise LoadError(f"--chat-template {given} is empty")
    return text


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
