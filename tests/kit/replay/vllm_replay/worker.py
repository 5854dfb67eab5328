"""A worker that emits scripted tokens. Scheduler, prefix cache and grammars stay vLLM's own."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

import numpy
import torch
from transformers import AutoTokenizer
from vllm.lora.request import LoRARequest
from vllm.v1.core.sched.output import GrammarOutput, NewRequestData, SchedulerOutput
from vllm.v1.core.single_type_kv_cache_manager import FullAttentionManager, SlidingWindowManager
from vllm.v1.kv_cache_interface import AttentionSpec, KVCacheLayerConfig, ManagerConfig
from vllm.v1.outputs import AsyncModelRunnerOutput, DraftTokenIds, LogprobsLists, ModelRunnerOutput
from vllm.v1.worker.worker_base import CompilationTimes, WorkerBase

from vllm_replay import drafts, steps, suffix
from vllm_replay.costs import Meter
from vllm_replay.masks import at_random, obeying
from vllm_replay.scripts import Scripts

CACHE_TOKENS = int(os.environ.get("REPLAY_CACHE_TOKENS", "4000000"))


@dataclass
class Running:
    state: Any
    prompt_length: int
    logprobs: int | None
    drafts: Sequence[int] = ()
    history: str = ""
    """Its tokens so far, if `suffix` drafts from them."""


@dataclass
class Computing(AsyncModelRunnerOutput):
    """As on a GPU, the engine goes on while a step runs, until it needs the step's tokens."""

    output: ModelRunnerOutput
    ready_at: float

    def get_output(self) -> ModelRunnerOutput:
        if (left := self.ready_at - time.monotonic()) > 0:
            time.sleep(left)
        return self.output

    def get_kv_connector_output(self) -> None:
        pass


class ReplayWorker(WorkerBase):
    def init_device(self) -> None:
        rank = self.parallel_config.data_parallel_index
        self.meter = Meter(Path(os.environ["REPLAY_DIR"], f"ledger-{rank}"))
        self.running: dict[str, Running] = {}
        self.size = self.model_config.get_vocab_size()
        self.adapters: set[int] = set()
        self.most_drafts = self.vllm_config.num_speculative_tokens
        self.drafter = drafts.drafter(self.vllm_config)

    def load_model(self, *, load_dummy_weights: bool = False) -> None:
        if self.most_drafts and os.environ.get("REPLAY_DRAFTS") == "refuse":
            raise RuntimeError("this device cannot draft")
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

    def get_kv_connector_handshake_metadata(self) -> None:
        """Its offloading is bookkeeping only."""

    def execute_dummy_batch(self) -> None:
        """Idle data-parallel ranks have nothing to keep in step."""

    @steps.logged
    def execute_model(self, scheduler_output: SchedulerOutput) -> ModelRunnerOutput | None:
        for request_id in scheduler_output.finished_req_ids:
            self.running.pop(request_id, None)
        cached, lacking = scheduler_output.scheduled_cached_reqs, {}
        computed = dict(zip(cached.req_ids, cached.num_computed_tokens, strict=True))
        for each, generated in zip(cached.req_ids, cached.num_output_tokens, strict=True):
            lacking[each] = self.running[each].prompt_length + generated - computed[each]
        for new in scheduler_output.scheduled_new_reqs:
            if new.req_id in self.running:
                self._resume(self.running[new.req_id], new.prefill_token_ids)
            else:
                self.running[new.req_id] = Running(
                    self._start(new), len(new.prompt_token_ids), new.sampling_params.logprobs
                )
            lacking[new.req_id] = len(new.prefill_token_ids) - new.num_computed_tokens
            computed[new.req_id] = new.num_computed_tokens
            if self.drafter == "suffix":
                self.running[new.req_id].history = suffix.spelled(new.prefill_token_ids)
        self.meter.forward(scheduler_output, computed)
        self.scheduled = scheduled = scheduler_output.num_scheduled_tokens
        if not scheduled:
            return ModelRunnerOutput(req_ids=[], sampled_token_ids=[])
        self.due = [each for each, count in scheduled.items() if count >= lacking[each]]
        self.drafted = scheduler_output.scheduled_spec_decode_tokens
        self.draft_length = scheduler_output.num_spec_tokens_to_schedule
        return None

    def sample_tokens(self, grammar_output: GrammarOutput | None) -> AsyncModelRunnerOutput:
        ready_at = self.meter.sample()
        masked = grammar_output.structured_output_request_ids if grammar_output else []
        rows = self.most_drafts + 1
        masks = {
            request_id: grammar_output.grammar_bitmask[at * rows : (at + 1) * rows]
            for at, request_id in enumerate(masked)
        }
        by_request = dict(zip(self.due, self._sample(masks), strict=True))
        sampled = [by_request.get(request_id, []) for request_id in self.scheduled]
        output = ModelRunnerOutput(
            req_ids=list(self.scheduled),
            sampled_token_ids=sampled,
            logprobs=self._logprobs(sampled),
        )
        return Computing(output, ready_at)

    def take_draft_token_ids(self) -> DraftTokenIds:
        return DraftTokenIds([*self.running], [[*each.drafts] for each in self.running.values()])

    def _start(self, request: NewRequestData) -> Any:
        return self.scripts.start(list(request.prompt_token_ids))

    def _resume(self, running: Running, tokens: list[int]) -> None:
        """After a preemption, which may have dropped what it sampled last."""
        running.state.position, running.drafts = len(tokens) - running.prompt_length, ()

    def _sample(self, masks: Mapping[str, Any]) -> list[list[int]]:
        """For each request whose prefill is over."""
        return [self._play(request_id, masks.get(request_id)) for request_id in self.due]

    def _play(self, request_id: str, masks: Any) -> list[int]:
        running = self.running[request_id]
        playback, mask = running.state, None if masks is None else masks[0]
        if self.drafter:
            # With async scheduling, the scheduler only says how many there are.
            drafted = running.drafts[: len(self.drafted.get(request_id, ()))]
            tokens = drafts.verify(playback, drafted, masks, self.size, self.drafter == "script")
            if self.drafter == "suffix":
                running.history += suffix.spelled(tokens)
                running.drafts = suffix.draft(running.history, self.draft_length)
            else:
                running.drafts = drafts.propose(playback, self.draft_length)
            return tokens
        if playback.chance:
            return [at_random(playback, mask, self.size)]
        first, *rest = playback.advance()
        return [obeying(first, mask, self.size), *rest]

    def _logprobs(self, sampled: list[list[int]]) -> LogprobsLists | None:
        """A token's rivals are the ids after it. The logprob of each is its id over -2 ** 20."""
        wanted = [self.running[request_id].logprobs for request_id in self.scheduled]
        if all(count is None for count in wanted):
            return None
        tokens = numpy.array([*chain.from_iterable(sampled)], numpy.int32)
        offsets = numpy.array([0, *range(max(count or 0 for count in wanted))], numpy.int32)
        ids = (tokens[:, None] + offsets) % self.size
        starts = [*accumulate(map(len, sampled), initial=0)]
        if any(getattr(self.running[each].state, "is_garbled", False) for each in self.due):
            ids = tokens
        return LogprobsLists(ids, ids.astype("float32") / -(2**20), numpy.ones_like(tokens), starts)
