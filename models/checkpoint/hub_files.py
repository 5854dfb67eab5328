"""Where a model's files come from, and how much of its weights has arrived. No transformers."""

import argparse
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from toolwire.models.checkpoint import names
from toolwire.models.request.errors import LoadError

_CHECK_SECONDS = 2


def source_flags() -> argparse.ArgumentParser:
    """vLLM's flags that say where a model's files come from."""
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False, exit_on_error=False)
    for flag in "--tokenizer", "--revision", "--tokenizer-revision", "--download-dir":
        parser.add_argument(flag)
    parser.add_argument("--tokenizer-mode", default="auto", type=str.lower)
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


def check_exists(model: str, flags: argparse.Namespace) -> None:
    """Only a clear no counts. Any other trouble is left to the download, which has patience."""
    if not _is_on_hugging_face(model) or _cache_of(model, flags).exists():
        return
    from huggingface_hub import model_info
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    try:
        model_info(model, timeout=_CHECK_SECONDS, token=flags.hf_token)
    except Exception as error:
        if isinstance(error, RepositoryNotFoundError) and not isinstance(error, GatedRepoError):
            raise LoadError(names.not_found(model)) from None


class Weights:
    """The engine downloads them, in a process of its own. This watches the cache."""

    def __init__(self, model: str, flags: argparse.Namespace) -> None:
        self._sizes: dict[str, int] = {}
        if _is_on_hugging_face(model):
            self._blobs = _cache_of(model, flags) / "blobs"
            with suppress(Exception):  # Nothing but a display depends on it.
                self._sizes = _sizes_by_blob(model, flags)
        self.total = sum(self._sizes.values())
        """0 if that is not known."""

    def arrived(self) -> int:
        """An earlier download that was killed may have left a part too. The newest counts."""
        found: dict[str, tuple[bool, float, int]] = {}
        for path in self._blobs.glob("*") if self._sizes else ():
            if (blob := path.name.partition(".")[0]) in self._sizes:
                with suppress(FileNotFoundError):
                    facts = path.stat()
                    is_whole = path.name == blob
                    size = facts.st_size if is_whole else min(facts.st_size, 512 * facts.st_blocks)
                    state = is_whole, facts.st_mtime, size
                    found[blob] = max(found.get(blob, state), state)
        return sum(size for _, _, size in found.values())


def _is_on_hugging_face(model: str) -> bool:
    return not (names.is_in_object_store(model) or names.uses_modelscope() or Path(model).exists())


def _cache_of(model: str, flags: argparse.Namespace) -> Path:
    from huggingface_hub.constants import HF_HUB_CACHE

    return Path(flags.download_dir or HF_HUB_CACHE, "--".join(["models", *model.split("/")]))


def _sizes_by_blob(model: str, flags: argparse.Namespace) -> dict[str, int]:
    """A repository may hold the weights in several forms, of which an engine takes one."""
    from huggingface_hub import RepoFile, list_repo_tree

    listed = list_repo_tree(model, revision=flags.revision, token=flags.hf_token)
    files = [entry for entry in listed if isinstance(entry, RepoFile)]
    safe = [file for file in files if file.path.endswith(".safetensors")]
    chosen = (
        [file for file in safe if not file.path.startswith("consolidated")]
        or safe
        or [file for file in files if file.path.startswith("pytorch_model")]
    )
    return {file.lfs.sha256 if file.lfs else file.blob_id: file.size for file in chosen}
