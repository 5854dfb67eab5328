"""Let vLLM fetch a model that is neither a folder nor plainly on Hugging Face."""

from toolwire.models.engines.launcher.link import Link, while_loading


def tokenizer_source(link: Link | None) -> tuple[str, str | None] | None:
    """Where vLLM has the tokenizer, and its revision. None if no vLLM is started here."""
    if not link or while_loading(link, "choice")[0] != "vllm":
        return None
    source, revision = while_loading(link, "tokenizer_source")
    return source, revision
