"""A worker that pools with real weights on the CPU.

transformers computes the hidden states. Which pooling is used, the dense layers, the activations
and the tokens' types are what vLLM has made of the checkpoint and the request.
"""

import torch
from transformers import AutoModel, AutoModelForSequenceClassification
from vllm.model_executor.layers.pooler.activations import PoolerNormalize, get_act_fn
from vllm.model_executor.models.adapters import _load_st_projector
from vllm.v1.core.sched.output import NewRequestData, SchedulerOutput
from vllm.v1.kv_cache_interface import KVCacheLayerConfig
from vllm.v1.outputs import ModelRunnerOutput

from vllm_replay.worker import ReplayWorker

POOLINGS = {"CLS": lambda rows: rows[0], "LAST": lambda rows: rows[-1], "MEAN": lambda r: r.mean(0)}


class PoolingWorker(ReplayWorker):
    def load_model(self, *, load_dummy_weights: bool = False) -> None:
        config = self.model_config
        self.classifies = config.architecture.endswith("ForSequenceClassification")
        kind = AutoModelForSequenceClassification if self.classifies else AutoModel
        self.model = kind.from_pretrained(config.model, dtype=torch.float32)
        self.activation = get_act_fn(config.hf_config) if self.classifies else PoolerNormalize()
        self.projector = _load_st_projector(config) or torch.nn.Identity()
        self.requests: dict[str, NewRequestData] = {}

    def get_kv_cache_layer_configs(self) -> dict[str, KVCacheLayerConfig]:
        layers = super().get_kv_cache_layer_configs()
        return layers if self.model_config.attn_type == "decoder" else {}

    def get_supported_tasks(self) -> tuple[str, ...]:
        return ("classify",) if self.classifies else ("embed",)

    def execute_model(self, scheduler_output: SchedulerOutput) -> ModelRunnerOutput:
        for request_id in scheduler_output.finished_req_ids:
            self.requests.pop(request_id, None)
        new, cached = scheduler_output.scheduled_new_reqs, scheduler_output.scheduled_cached_reqs
        self.requests |= {request.req_id: request for request in new}
        computed = dict(zip(cached.req_ids, cached.num_computed_tokens, strict=True))
        computed |= {request.req_id: request.num_computed_tokens for request in new}
        scheduled, pooled = scheduler_output.num_scheduled_tokens, []
        for request_id, count in scheduled.items():
            request = self.requests[request_id]
            is_whole = computed[request_id] + count >= len(request.prompt_token_ids)
            pooled.append(self._pooled(request) if is_whole else None)
        return ModelRunnerOutput(req_ids=list(scheduled), pooler_output=pooled)

    @torch.inference_mode()
    def _pooled(self, request: NewRequestData) -> torch.Tensor:
        ids, params = torch.tensor([list(request.prompt_token_ids)]), request.pooling_params
        given = {"input_ids": ids}
        if second := (params.extra_kwargs or {}).get("compressed_token_type_ids"):
            given["token_type_ids"] = torch.zeros_like(ids)
            given["token_type_ids"][0, slice(*second)] = 1
        output = self.model(**given)
        if self.classifies:
            row = output.logits[0]
        else:
            pooling = POOLINGS[self.model_config.pooler_config.seq_pooling_type]
            row = self.projector(pooling(output.last_hidden_state[0]))
        return self.activation(row) if params.use_activation else row
