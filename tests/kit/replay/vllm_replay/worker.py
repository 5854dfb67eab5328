"""A worker that emits scripted tokens. Scheduler, prefix cache and grammars stay vLLM's own."""

import os
import time
from pathlib import Path

import torch
from transformers import AutoTokenizer
from vllm.lora.request import LoRARequest
from vllm.v1.core.sched.output import GrammarOutput, NewRequestData, SchedulerOutput
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager, SlidingWindowManager
from vllm.v1.kv_cache_interface import AttentionSpec, KVCacheLayerConfig, ManagerConfig
from vllm.v1.outputs import DraftTokenIds, ModelRunnerOutput
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase

from vllm_replay import drafts
from vllm_replay.scripts import Playback, Scripts

CACHE_TOKENS = 4_000_000


class ReplayWorker(WorkerBase):
    def init_device(self) -> None:
        self.step_seconds = float(os.environ.get("REPLAY_STEP_MS", "0")) / 1000
        self.playing: dict[str, Playback] = {}
        self.adapters: set[int] = set()
        self.draft_length = self.vllm_config.num_speculative_tokens

    def load_model(self, *, load_dummy_weights: bool = False) -> None:
        tokenizer = AutoTokenizer.from_pretrained(self.model_config.tokenizer)
        self.scripts = Scripts(Path(os.environ["REPLAY_DIR"]), tokenizer)

    def get_kv_cache_layer_configs(self) -> dict[str, KVCacheLayerConfig]:
        self.spec = AttentionSpec(
            block_size=self.cache_config.block_size, num_kv_heads=1, head_size=8, dtype=torch.half
        )
        manager = ManagerConfig(FullAttentionManager, FullAttentionManager.Params())
        layers = {"layers.0.attn": KVCacheLayerConfig(manager, self.spec)}
        if window := self.model_config.get_sliding_window():
            manager = ManagerConfig(SlidingWindowManager, SlidingWindowManager.Params(window))
            layers["layers.1.attn"] = KVCacheLayerConfig(manager, self.spec)
        return layers

    def get_supported_kv_cache_layouts(self) -> list[str]:
        return ["LBNHC"]

    def determine_available_memory(self) -> int:
        return CACHE_TOKENS // self.spec.block_size * self.spec.page_size_bytes

    def initialize_from_config(self, kv_cache_config: object) -> None:
        """The cache is bookkeeping only."""

    def compile_or_warm_up_model(self) -> CompilationTimes:
        return CompilationTimes(0.0, 0.0)

    def get_supported_tasks(self) -> tuple[str, ...]:
        return ("generate",)

    def add_lora(self, lora_request: LoRARequest) -> bool:
        """An adapter changes the cache's keys, but no script."""
        if not Path(lora_request.lora_path).is_dir():
            raise FileNotFoundError(f"No adapter found for {lora_request.lora_path}")
        is_new = lora_request.lora_int_id not in self.adapters
        self.adapters.add(lora_request.lora_int_id)
        return is_new

    def remove_lora(self, lora_id: int) -> bool:
        was_loaded = lora_id in self.adapters
        self.adapters.discard(lora_id)
        return was_loaded

    def pin_lora(self, lora_id: int) -> bool:
        return lora_id in self.adapters

    def list_loras(self) -> set[int]:
        return set(self.adapters)

    def execute_dummy_batch(self) -> None:
        """Idle data-parallel ranks have nothing to keep in step."""

    def execute_model(self, scheduler_output: SchedulerOutput) -> ModelRunnerOutput | None:
        for request_id in scheduler_output.finished_req_ids:
            self.playing.pop(request_id, None)
        cached = scheduler_output.scheduled_cached_reqs
        computed = dict(zip(cached.req_ids, cached.num_computed_tokens, strict=True))
        for request in scheduler_output.scheduled_new_reqs:
            if request.req_id not in self.playing:
                self.playing[request.req_id] = self._start(request)
            computed[request.req_id] = request.num_computed_tokens
        scheduled = scheduler_output.num_scheduled_tokens
        self.drafted = scheduler_output.scheduled_spec_decode_tokens
        self.output = ModelRunnerOutput(
            req_ids=list(scheduled),
            sampled_token_ids=[
                self._advance(self.playing[request_id], computed[request_id] + count)
                for request_id, count in scheduled.items()
            ],
        )
        if not scheduled:
            return self.output
        time.sleep(self.step_seconds)
        return None

    def sample_tokens(self, grammar_output: GrammarOutput | None) -> ModelRunnerOutput:
        """Only speculation reads the masks. Otherwise a script that its grammar refuses fails."""
        if self.draft_length:
            self._verify(grammar_output)
        return self.output

    def take_draft_token_ids(self) -> DraftTokenIds:
        ids = self.output.req_ids
        return DraftTokenIds(ids, [drafts.propose(self.playing[i], self.draft_length) for i in ids])

    def _verify(self, grammar_output: GrammarOutput | None) -> None:
        masks, rows = {}, self.draft_length + 1
        if grammar_output:
            for at, request_id in enumerate(grammar_output.structured_output_request_ids):
                masks[request_id] = grammar_output.grammar_bitmask[at * rows : (at + 1) * rows]
        places = zip(self.output.req_ids, self.output.sampled_token_ids, strict=True)
        for request_id, sampled in places:
            if sampled:
                playback, drafted = self.playing[request_id], self.drafted.get(request_id, ())
                sampled[:] = drafts.verify(playback, drafted, masks.get(request_id))

    def _start(self, request: NewRequestData) -> Playback:
        return self.scripts.start(list(request.prompt_token_ids))

    def _advance(self, playback: Playback, computed: int) -> list[int]:
        if computed < playback.prompt_length + playback.position:
            return []  # Still in prefill.
        return [0] if self.draft_length else playback.advance()  # `_verify` fills that place.
