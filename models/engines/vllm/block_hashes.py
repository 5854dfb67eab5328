"""Hash a prompt's blocks for vLLM's prefix cache, each block once.

Sent no hashes, the engine computes those of the whole prompt again on every turn.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec
from vllm.utils.hashing import get_hash_fn_by_name
from vllm.v1.core.kv_cache_utils import hash_block_tokens
from vllm.v1.engine import EngineCoreReadyResponse, PrefixHashConfig
from vllm.v1.engine.core_client import MPClient

from toolwire.models.bounded_cache import BoundedCache
from toolwire.models.ids import Ids
from toolwire.models.metrics import CacheCounter

_RUN_TOKENS = 1024
_BYTES_PER_HASH, _ENTRY_OVERHEAD = 80, 400
_COUNTER = CacheCounter("block")


class BlockHashes:
    def __init__(self, config: PrefixHashConfig, cache_bytes: int) -> None:
        self._config, self._function = config, get_hash_fn_by_name(config.hash_algo)
        self._run_blocks = max(1, _RUN_TOKENS // config.hash_block_size)
        self._run_tokens = self._run_blocks * config.hash_block_size
        run_bytes = 4 * self._run_tokens + self._run_blocks * _BYTES_PER_HASH + _ENTRY_OVERHEAD
        self._runs: BoundedCache[tuple[bytes, str | None, bytes], list[bytes]] = BoundedCache(
            cache_bytes // run_bytes
        )
        self._lock = threading.Lock()

    def of(self, prompt: Ids, salt: str | None) -> list[bytes]:
        """Each hash covers the one before it, so a salt in the first sets all of them apart."""
        hashes: list[bytes] = []
        reach, known = self._run_tokens + self._config.num_lookahead_tokens, 0
        for start in range(0, len(prompt), self._run_tokens):
            parent, own_salt = (hashes[-1], None) if hashes else (self._config.none_hash, salt)
            ids = prompt[start : start + reach]
            key = parent, own_salt, ids.tobytes()
            with self._lock:
                run = self._runs.get(key)
            if run:
                known += len(run)
            else:
                run = list(self._computed(parent, own_salt, ids))
                if len(ids) == reach:
                    with self._lock:
                        self._runs[key] = run
            hashes += run
        _COUNTER.hits.inc(known)
        _COUNTER.misses.inc(len(hashes) - known)
        return hashes

    def _computed(self, parent: bytes, salt: str | None, ids: Sequence[int]) -> Iterator[bytes]:
        size, ahead = self._config.hash_block_size, self._config.num_lookahead_tokens
        for end in range(size, len(ids) - ahead + 1, size):
            extra: Any = (("cache_salt", salt),) if salt and end == size else None
            if ahead:  # A draft model's cache depends on the tokens after the block too.
                extra = (extra, *ids[end : end + ahead])
            parent = hash_block_tokens(self._function, parent, ids[end - size : end], extra)
            yield parent


@contextmanager
def announced_configs() -> Iterator[list[PrefixHashConfig | None]]:
    """How each engine that starts in this block hashes. vLLM's own client drops that part."""
    configs: list[PrefixHashConfig | None] = []
    apply = MPClient._apply_ready_response

    def note(client: MPClient, payload: bytes) -> None:
        ready = payload and msgspec.msgpack.decode(payload, type=EngineCoreReadyResponse)
        configs.append(ready.prefix_hash_config if ready else None)
        apply(client, payload)

    MPClient._apply_ready_response = note
    try:
        yield configs
    finally:
        MPClient._apply_ready_response = apply
