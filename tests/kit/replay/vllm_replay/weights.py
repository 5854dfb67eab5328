"""A worker that runs real weights on the CPU, greedily, under vLLM's own grammar masks."""

from dataclasses import dataclass, field

import torch
import xgrammar
from transformers import AutoModelForCausalLM, DynamicCache
from vllm.v1.core.sched.output import GrammarOutput, NewRequestData
from vllm.v1.outputs import ModelRunnerOutput

from vllm_replay.worker import ReplayWorker


@dataclass
class Decoding:
    tokens: list[int]
    cache: DynamicCache = field(default_factory=DynamicCache)


class WeightsWorker(ReplayWorker):
    def load_model(self, *, load_dummy_weights: bool = False) -> None:
        # Without bfloat16 instructions, prefill in that type is slower than in float32.
        native = any(has for name, has in torch.cpu.get_capabilities().items() if "bf16" in name)
        dtype = torch.bfloat16 if native else torch.float32
        self.model = AutoModelForCausalLM.from_pretrained(self.model_config.model, dtype=dtype)

    @torch.inference_mode()
    def sample_tokens(self, grammar_output: GrammarOutput | None) -> ModelRunnerOutput:
        masked = grammar_output.structured_output_request_ids if grammar_output else []
        for request_id, sampled in zip(
            self.output.req_ids, self.output.sampled_token_ids, strict=True
        ):
            if not sampled:
                continue
            state = self.playing[request_id]
            unseen = torch.tensor([state.tokens[state.cache.get_seq_length() :]])
            output = self.model(unseen, past_key_values=state.cache, logits_to_keep=1)
            logits = output.logits[0].float()
            if request_id in masked:
                mask = grammar_output.grammar_bitmask[masked.index(request_id)]
                xgrammar.apply_token_bitmask_inplace(logits, torch.tensor(mask)[None])
            sampled[0] = int(logits.argmax())
            state.tokens += sampled
        return self.output

    def _start(self, request: NewRequestData) -> Decoding:
        return Decoding(list(request.prompt_token_ids or []))

    @staticmethod
    def _advance(playback: Decoding, computed: int) -> list[int]:
        """Once prefill is over, a place for `sample_tokens` to fill."""
        return [0] if computed >= len(playback.tokens) else []
