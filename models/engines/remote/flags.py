"""Read the options that name the servers, and refuse those that only a local engine has."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from urllib.parse import urlsplit

from toolwire.models.checkpoint.hub_files import read_source_flags
from toolwire.models.options import ModelOptions
from toolwire.models.request.errors import LoadError

KEY_VARIABLE = "TOOLWIRE_ENGINE_API_KEY"


def refuse_local_flags(options: ModelOptions) -> None:
    if options.engine_socket:  # Our own child has been given them.
        return
    if options.engine != "auto":
        raise LoadError(f"--engine {options.engine} cannot be used with --engine-url; give one")
    _, others = read_source_flags(options.engine_flags)
    others += ["--lora-modules"] * bool(options.adapters)
    if others:
        named = [word.partition("=")[0] for word in others if re.match("--?[a-zA-Z]", word)]
        raise LoadError(
            f"{', '.join(named or others)} cannot be honoured with --engine-url, "
            "which starts no engine: give engine flags to `vllm serve`"
        )


def server_urls(given: Sequence[str]) -> list[str]:
    if isinstance(given, str):
        raise LoadError("engine_urls takes a list of URLs")
    urls = [_root(url) for url in given]
    if twice := [url for url in urls if urls.count(url) > 1]:
        raise LoadError(f"--engine-url names {twice[0]} twice")
    return urls


def refuse_remote_flags(options: ModelOptions) -> None:
    given = {
        "--engine-api-key": options.engine_api_key,
        "--engine-model": options.engine_models,
        "--trust-engine-tokenizer": options.trust_engine_tokenizer,
    }
    if flag := next(filter(given.get, given), None):
        raise LoadError(f"{flag} is for the servers of --engine-url, and there are none")


def given_flags(words: Sequence[str], *names: str) -> Iterator[tuple[str, str]]:
    """Each use of these engine flags, as it is spelt, with its value. `--flag.key` counts too."""
    for word, following in pairwise([*words, ""]):
        flag, equals, value = word.partition("=")
        if flag.partition(".")[0] in names:
            yield flag, value if equals else following


def server_key(options: ModelOptions) -> str:
    key = (options.engine_api_key or os.environ.get(KEY_VARIABLE, "")).strip()
    if not (key.isascii() and key.isprintable()):
        raise LoadError(f"--engine-api-key or ${KEY_VARIABLE} must be printable ASCII")
    return key


def _root(url: str) -> str:
    if re.search("[@?#]", url):  # The message leaves the URL out, since that part may be a secret.
        raise LoadError("--engine-url takes no user, password or query; see --engine-api-key")
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or re.search(r"[\s,]", url) or not url.isprintable():
        raise LoadError(f"--engine-url takes URLs such as http://host:8000, not {url!r}")
    return f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/').removesuffix('/v1')}"
