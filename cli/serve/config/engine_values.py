"""The kinds of value that vLLM's flags take. Asking vLLM would take ten seconds."""

import json
import re
from collections.abc import Callable, Sequence

from toolwire.cli import UsageError
from toolwire.cli.serve.engine_flag_names import ENGINE_FLAGS
from toolwire.cli.serve.vllm_flags import takes_value

COUNTS = """
block-size data-parallel-size decode-context-parallel-size max-cpu-loras max-lora-rank max-loras
max-num-seqs nnodes pipeline-parallel-size prefill-context-parallel-size stream-interval
tensor-parallel-size
"""
WHOLE = """
data-parallel-rank data-parallel-rpc-port data-parallel-size-local data-parallel-start-rank
long-prefill-token-threshold master-port max-cudagraph-capture-size max-logprobs max-num-queued-reqs
node-rank num-gpu-blocks-override prefix-cache-retention-interval seed spec-tokens
"""
SIZES = """
kv-cache-memory-bytes max-model-len max-num-batched-tokens max-num-queued-tokens
max-num-scheduled-tokens
"""
SHARES = "device-memory-utilization gpu-memory-utilization"
NUMBERS = "cpu-offload-gb kv-offloading-size mm-processor-cache-gb"
OBJECTS = """
kv-transfer-config limit-mm-per-prompt mm-processor-kwargs override-generation-config pooler-config
speculative-config structured-outputs-config
"""
CHOICES = {
    "convert": "auto classify embed none",
    "dtype": "auto bfloat16 float float16 float32 half",
    "kv-offloading-backend": "lmcache native",
    "lora-dtype": "auto bfloat16 float16",
    "performance-mode": "balanced interactivity throughput",
    "prefix-caching-hash-algo": "sha256 sha256_cbor xxhash xxhash_cbor",
    "runner": "auto draft generate pooling",
    "scheduling-policy": "fcfs priority",
}

_SIZE = re.compile(r"auto|-1|\d[\d_]*|\d+(\.\d+)?[kmgt]", re.IGNORECASE)
_KINDS: list[tuple[str, str, Callable[[str], object]]] = [
    (COUNTS, "a whole number above 0", lambda text: int(text) > 0),
    (WHOLE, "a whole number", lambda text: str(int(text))),
    (SIZES, "a whole number, or one such as 32k", _SIZE.fullmatch),
    (SHARES, "a number above 0 and at most 1", lambda text: 0 < float(text) <= 1),
    (NUMBERS, "a number", lambda text: str(float(text))),
    (OBJECTS, "a mapping", lambda text: isinstance(json.loads(text), dict)),
    *((name, f"one of {each}", each.split().__contains__) for name, each in CHOICES.items()),
]


def check_value(flag: str, words: Sequence[str]) -> None:
    """Takes a flag's words from the file. The rarer flags are left to the engine."""
    if flag not in ENGINE_FLAGS or not words:
        return
    given = [words[0].partition("=")[2]] if "=" in words[0] else words[1:]
    if given and not takes_value(flag):
        raise UsageError(f"{flag} takes true or false")
    for names, kind, is_right in _KINDS:
        if flag[2:] in names.split() and given != ["None"]:
            try:
                if len(given) == 1 and is_right(given[0]):
                    return
            except ValueError:
                pass
            raise UsageError(
                f"{flag} takes {kind}" + f", not {' '.join(given)!r:.80}" * bool(given)
            )
