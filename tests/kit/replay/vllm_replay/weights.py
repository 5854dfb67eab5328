"""A worker that runs real weights on the CPU, greedily, under vLLM's own grammar masks.

With REPLAY_LOGITS=FOLDER it keeps the logits that follow each exact token sequence, so that a
second server that is asked the same questions computes only from where its tokens differ.
"""

import copy
import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

import torch
import xgrammar
from transformers import AutoModelForCausalLM, DynamicCache
from vllm.v1.core.sched.output import GrammarOutput, NewRequestData
from vllm.v1.outputs import ModelRunnerOutput

from vllm_replay.worker import ReplayWorker


@dataclass
class Decoding:
    tokens: list[int]
    cache: DynamicCache | None = None


class WidenedLinear(torch.nn.Linear):
    """Without bfloat16 instructions, prefill is six times faster in float32."""

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        if states.shape[-2] < 8 or self.bias is not None:
            return super().forward(states)
        parts = [states.float() @ rows.float().T for rows in self.weight.split(1024)]
        return torch.cat(parts, -1).to(states.dtype)


class WeightsWorker(ReplayWorker):
    def load_model(self, *, load_dummy_weights: bool = False) -> None:
        name = self.model_config.model
        self.model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.bfloat16)
        self.latest = Decoding([])
        if not any(has for name, has in torch.cpu.get_capabilities().items() if "bf16" in name):
            for module in self.model.modules():
                if type(module) is torch.nn.Linear:
                    module.__class__ = WidenedLinear

    @torch.inference_mode()
    def sample_tokens(self, grammar_output: GrammarOutput | None) -> ModelRunnerOutput:
        masked = grammar_output.structured_output_request_ids if grammar_output else []
        for request_id, sampled in zip(
            self.output.req_ids, self.output.sampled_token_ids, strict=True
        ):
            if not sampled:
                continue
            state = self.playing[request_id]
            logits = self._kept_logits(state).float()
            if request_id in masked:
                mask = grammar_output.grammar_bitmask[masked.index(request_id)]
                xgrammar.apply_token_bitmask_inplace(logits, torch.tensor(mask)[None])
            sampled[0] = int(logits.argmax())
            state.tokens += sampled
        return self.output

    def _kept_logits(self, state: Decoding) -> torch.Tensor:
        if not (folder := os.environ.get("REPLAY_LOGITS")):
            return self._logits(state)
        key = repr((self.model_config.model, state.tokens)).encode()
        path = Path(folder, hashlib.sha256(key).hexdigest())
        if not path.exists():
            torch.save(self._logits(state), path)
        return torch.load(path)

    def _logits(self, state: Decoding) -> torch.Tensor:
        if state.cache is None:
            state.cache, self.latest = self._shared_start(state.tokens), state
        unseen = torch.tensor([state.tokens[state.cache.get_seq_length() :]])
        return self.model(unseen, past_key_values=state.cache, logits_to_keep=1).logits[0]

    def _shared_start(self, tokens: list[int]) -> DynamicCache:
        """What the latest request has computed of these tokens."""
        cache = copy.deepcopy(self.latest.cache or DynamicCache())
        known = self.latest.tokens[: cache.get_seq_length()]
        limit = min(len(known), len(tokens) - 1)
        shared = next((at for at in range(limit) if known[at] != tokens[at]), limit)
        if surplus := len(known) - shared:
            cache.crop(-surplus)
        return cache

    def _start(self, request: NewRequestData) -> Decoding:
        return Decoding(list(request.prompt_token_ids or []))

    @staticmethod
    def _advance(playback: Decoding, computed: int) -> list[int]:
        """Once prefill is over, a place for `sample_tokens` to fill."""
        return [0] if computed >= len(playback.tokens) else []
