"""`--kv-offloading-size` without memory: it only keeps which blocks the host would have.

Storing is free. A reload stalls the step for REPLAY_RELOAD_US a token, where vLLM's would overlap.
"""

from collections import OrderedDict
from dataclasses import dataclass
from itertools import takewhile

from vllm.distributed.kv_transfer.kv_connector.v1.base import (
    KVConnectorBase_V1,
    KVConnectorMetadata,
    SupportsHMA,
)

_TOKEN_BYTES = 1 << 18  # Qwen3-32B's


@dataclass
class Reloads(KVConnectorMetadata):
    tokens: int


class OffloadingConnector(KVConnectorBase_V1, SupportsHMA):
    def __init__(self, vllm_config, role, kv_cache_config):
        super().__init__(vllm_config, role, kv_cache_config)
        self._block = vllm_config.cache_config.block_size
        self._room = (
            vllm_config.cache_config.kv_offloading_size * 2**30 / _TOKEN_BYTES // self._block
        )
        self._stored, self._reloaded = OrderedDict(), 0

    def get_num_new_matched_tokens(self, request, num_computed_tokens):
        first, last = num_computed_tokens // self._block, (request.num_tokens - 1) // self._block
        found = takewhile(self._stored.__contains__, request.block_hashes[first:last])
        return self._block * len([*found]), False

    def update_state_after_alloc(self, request, blocks, num_external_tokens):
        self._reloaded += num_external_tokens

    def build_connector_meta(self, scheduler_output):
        reloads, self._reloaded = Reloads(self._reloaded), 0
        return reloads

    def request_finished_all_groups(self, request, block_ids):
        for block in reversed(request.block_hashes[: request.num_computed_tokens // self._block]):
            self._stored[block] = None
            self._stored.move_to_end(block)
        while len(self._stored) > self._room:
            self._stored.popitem(last=False)
        return False, None

    def _on_the_worker(self, *_, **__):
        """There is nothing to copy."""

    start_load_kv = wait_for_layer_load = save_kv_layer = wait_for_save = _on_the_worker
