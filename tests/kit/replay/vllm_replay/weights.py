"""A worker that runs real weights on the CPU, greedily, under vLLM's own grammar masks.

With REPLAY_LOGITS=FOLDER it keeps the logits that follow each exact token sequence, so that a
second server that is asked the same questions computes only from where its tokens differ.
"""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import xgrammar
from transformers import AttentionInterface, AutoModelForCausalLM, AutoModelForImageTextToText
from vllm.lora.request import LoRARequest
from vllm.multimodal.inputs import MultiModalFeatureSpec
from vllm.v1.core.sched.output import NewRequestData

from vllm_replay.worker import ReplayWorker, Running


@dataclass
class Decoding:
    tokens: list[int]
    adapter: int = 0
    images: list[MultiModalFeatureSpec] = field(default_factory=list)
    computed: int = 0
    keys_and_values: dict[int, torch.Tensor] = field(default_factory=dict)  # By layer.

    def image_places(self) -> set[tuple[int, str]]:
        return {(image.mm_position.offset, image.identifier) for image in self.images}

    def borrow_start(self, other: "Decoding") -> None:
        limit = min(other.computed, len(self.tokens) - 1) if other.adapter == self.adapter else 0
        apart = self.image_places() ^ other.image_places()
        limit = min([limit, *(offset for offset, _ in apart)])
        differences = (at for at in range(limit) if other.tokens[at] != self.tokens[at])
        self.computed, self.keys_and_values = next(differences, limit), dict(other.keys_and_values)


def attend(module, queries, keys, values, attention_mask, *, batch, scaling, **_):
    """A batch lies in one row, so that the weights are read once. Each request sees its own."""
    sizes, outputs = [len(state.tokens) - state.computed for state in batch], []
    new = torch.cat([keys, values]).split(sizes, 2)
    for state, query, seen in zip(batch, queries.float().split(sizes, 2), new, strict=True):
        if state.computed:
            past = state.keys_and_values[module.layer_idx][:, :, : state.computed]
            seen = torch.cat([past, seen], 2)
        state.keys_and_values[module.layer_idx] = seen
        causal = torch.ones(query.shape[2], seen.shape[2], dtype=torch.bool).tril(state.computed)
        outputs.append(
            torch.nn.functional.scaled_dot_product_attention(
                query, *seen.float().split(1), causal, scale=scaling, enable_gqa=True
            )
        )
    return torch.cat(outputs, 2).transpose(1, 2).to(queries.dtype), None


class WidenedLinear(torch.nn.Linear):
    """Without bfloat16 instructions, several tokens are several times faster in float32."""

    def forward(self, states: torch.Tensor) -> torch.Tensor:
        if states.shape[-2] < 3 or self.bias is not None:
            return super().forward(states)
        wide = states.float()
        parts = [(wide @ rows.float().T).to(states.dtype) for rows in self.weight.split(1024)]
        return torch.cat(parts, -1)


class WeightsWorker(ReplayWorker):
    def load_model(self, *, load_dummy_weights: bool = False) -> None:
        AttentionInterface.register("side_by_side", attend)
        if self.model_config.is_multimodal_model:
            self.model = AutoModelForImageTextToText.from_pretrained(
                self.model_config.model,
                dtype=torch.float32,  # Its vision tower would crawl in bfloat16.
                attn_implementation={"text_config": "side_by_side"},
            )
        else:
            self.model = AutoModelForCausalLM.from_pretrained(
                self.model_config.model, dtype=torch.bfloat16, attn_implementation="side_by_side"
            )
        self.seen: dict[str, torch.Tensor] = {}
        self.latest = Decoding([])
        if not any(has for name, has in torch.cpu.get_capabilities().items() if "bf16" in name):
            for module in self.model.modules():
                if type(module) is torch.nn.Linear:
                    module.__class__ = WidenedLinear

    def add_lora(self, lora_request: LoRARequest) -> bool:
        self.model.load_adapter(lora_request.lora_path, f"adapter{lora_request.lora_int_id}")
        return super().add_lora(lora_request)

    @torch.inference_mode()
    def _sample(self, masks: Mapping[str, Any]) -> list[list[int]]:
        batch = [self.running[request_id].state for request_id in self.due]
        for request_id, state, row in zip(self.due, batch, self._kept_logits(batch), strict=True):
            logits = row[None].float()
            if request_id in masks:
                xgrammar.apply_token_bitmask_inplace(logits, torch.tensor(masks[request_id]))
            state.tokens.append(int(logits.argmax()))
        return [state.tokens[-1:] for state in batch]

    def _kept_logits(self, batch: list[Decoding]) -> list[torch.Tensor]:
        if not (folder := os.environ.get("REPLAY_LOGITS")) or self.adapters or self.seen:
            return self._logits(batch)
        keys = [repr((self.model_config.model, state.tokens)).encode() for state in batch]
        paths = [Path(folder, hashlib.sha256(key).hexdigest()) for key in keys]
        new = {path: state for path, state in zip(paths, batch, strict=True) if not path.exists()}
        for path, logits in zip(new, self._logits(list(new.values())), strict=True):
            # A run that is stopped here must not leave half a file for the next.
            torch.save(logits.clone(), partial := path.with_suffix(f".{os.getpid()}"))
            partial.replace(path)
        return [torch.load(path) for path in paths]

    def _logits(self, batch: list[Decoding]) -> list[torch.Tensor]:
        if not batch:
            return []
        if len({state.adapter for state in batch}) > 1:
            return [self._logits([state])[0] for state in batch]
        if batch[0].adapter:
            self.model.enable_adapters()
            self.model.set_adapter(f"adapter{batch[0].adapter}")
        elif self.adapters:
            self.model.disable_adapters()
        tokens, positions, ends = [], [], []
        for state in batch:
            if not state.computed:
                state.borrow_start(self.latest)
            tokens += state.tokens[state.computed :]
            positions += range(state.computed, len(state.tokens))
            ends.append(len(tokens) - 1)
        embeddings = self.model.get_input_embeddings()(torch.tensor([tokens]))
        for state, end in zip(batch, ends, strict=True):
            self._paint(state, embeddings[0, : end + 1])
        output = self.model(
            inputs_embeds=embeddings,
            position_ids=torch.tensor([positions]),
            logits_to_keep=torch.tensor(ends),
            use_cache=False,
            batch=batch,
        )
        for state in batch:
            state.computed = len(state.tokens)
        self.latest = batch[-1]
        return list(output.logits[0])

    def _paint(self, state: Decoding, rows: torch.Tensor) -> None:
        """Put the images' embeddings into `rows`, which end with this request's new tokens."""
        for image in state.images:
            place = image.mm_position
            places = torch.arange(place.offset, place.offset + place.length)
            places = places if place.is_embed is None else places[place.is_embed]
            new = places >= state.computed
            rows[places[new] - len(state.tokens)] = self.seen[image.identifier][new]

    @torch.inference_mode()
    def _look(self, image: MultiModalFeatureSpec) -> None:
        """For models of SmolVLM's kind. vLLM leaves out an image whose KV cache it holds."""
        if image.identifier not in self.seen:
            given = image.data.get_data()
            pixels = (given[name][None] for name in ("pixel_values", "pixel_attention_mask"))
            [self.seen[image.identifier]] = self.model.get_image_features(*pixels).pooler_output

    def _resume(self, running: Running, tokens: list[int]) -> None:
        state = running.state
        state.tokens, state.computed = list(tokens), min(state.computed, len(tokens) - 1)

    def _start(self, request: NewRequestData) -> Decoding:
        for image in request.mm_features:
            self._look(image)
        adapter = request.lora_request.lora_int_id if request.lora_request else 0
        return Decoding(list(request.prompt_token_ids or []), adapter, request.mm_features)
