"""Which of a list's shared flags hold for an embedder. Only its files tell that it is one."""

import re
from collections.abc import Collection, Sequence
from contextlib import suppress

from toolwire.models.checkpoint.recipe import Recipe
from toolwire.models.engines.remote.flags import given_flags
from toolwire.models.options import token_count

_ANYWHERE = "--convert --download-dir --dtype --hf-token --revision --runner --trust-remote-code"
# The GPUs were shared out by these.
_ON_VLLM = re.compile(
    r"--(.*parallel.*|.*-memory-utilization|device-ids|distributed-executor-backend"
    r"|enforce-eager|pooler-config)|-(tp|pp|dp.?|pcp)"
)


def pooling_flags(
    recipe: Recipe, words: Sequence[str], inherited: Collection[str], on_vllm: bool
) -> list[str]:
    """Without the `inherited` engine flags that are meant for the models that generate."""

    def holds(flag: str) -> bool:
        name = flag.partition(".")[0].replace("--no-", "--", 1)
        if name == "--max-model-len":
            return _shortens(recipe, dict(given_flags(words, name))[name])
        return name in _ANYWHERE.split() or bool(on_vllm and _ON_VLLM.fullmatch(name))

    kept, is_kept = [], True
    for word in words:
        if re.match(r"--?[A-Za-z]", word):
            flag = word.partition("=")[0]
            is_kept = flag not in inherited or holds(flag)
        kept += [word] * is_kept
    return kept


def _shortens(recipe: Recipe, length: str) -> bool:
    own = recipe.encoder.get("max_seq_length") or recipe.config.get("max_position_embeddings")
    with suppress(ValueError):
        return 0 < (token_count(length) or 0) < (own or 0)
    return True  # The engine will name it.
