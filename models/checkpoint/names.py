"""What can be told from a model's name alone. This imports nothing that takes time."""

import os
import re
from difflib import get_close_matches
from pathlib import Path

from toolwire.models.request.errors import LoadError

_EXAMPLE = "such as Qwen/Qwen3-8B"


def is_in_object_store(source: str) -> bool:
    return source.lower().startswith(("s3://", "gs://", "az://"))


def uses_modelscope() -> bool:
    return os.environ.get("VLLM_USE_MODELSCOPE", "").strip().lower() in ("1", "true")


def check_name(source: str) -> None:
    """Refuse what is neither a model's folder nor could be its name on a hub."""
    try:
        is_folder, is_file = Path(source).is_dir(), Path(source).is_file()
    except OSError as error:
        raise LoadError(f"{source:.200} cannot be read: {error.strerror}") from None
    if is_folder:
        _check_folder(Path(source))
    elif re.search(r"\.gguf$|-gguf(:\w+)?$", source, re.IGNORECASE):
        raise _is_gguf(source)
    elif is_file:
        raise LoadError(f"{source} is a file; give the model's folder, the one with config.json")
    elif page := re.match(r"(?:https?://)?(?:huggingface\.co|hf\.co)/([\w.-]+/[\w.-]+)", source):
        raise LoadError(f"{source} is a web address; give the model's id alone: {page[1]}")
    elif "://" in source:
        if not is_in_object_store(source):
            raise LoadError(f"{source} is no model; to use a vLLM that runs, see --engine-url")
    elif re.fullmatch(r"[\w./-]+:[\w.-]+", source):
        raise LoadError(
            f"{source} looks like an Ollama name; give a Hugging Face id, {_EXAMPLE}, or a folder"
        )
    elif not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", source):
        raise LoadError(f"the folder {source} does not exist{_similar_folder(source)}")


def not_found(source: str) -> str:
    """For a name that the hub does not know either."""
    start = f"{source} is neither a folder nor a model on Hugging Face"
    if similar := _similar_folder(source):
        return start + similar
    if "/" not in source:
        return f"{start}, whose ids begin with an owner, {_EXAMPLE}; Ollama's names do not work"
    return f"{start} (private? set HF_TOKEN)"


def _check_folder(folder: Path) -> None:
    if any(folder.glob("*.gguf")) and not any(folder.glob("tokenizer*")):
        raise _is_gguf(str(folder))


def _is_gguf(source: str) -> LoadError:
    return LoadError(
        f"{source} is in llama.cpp's GGUF format; give the model that it was made from, "
        f"{_EXAMPLE}, or an FP8 or AWQ version of that"
    )


def _similar_folder(source: str) -> str:
    parent, name = os.path.split(source.rstrip("/"))
    _, folders, _ = next(os.walk(parent or "."), ("", [], []))
    close = get_close_matches(name, folders, 1, cutoff=0.8)
    return f"; did you mean {Path(parent, close[0])}?" if close else ""
