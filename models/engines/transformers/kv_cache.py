"""Run a transformers model, keeping the KV cache of the last sequence for the next."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import DynamicCache, DynamicLayer


class CachedModel:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._salt: str | None = None
        self.clear()

    def clear(self) -> None:
        self._ids: list[int] = []
        self._cache = DynamicCache(config=self._model.config)

    def rewind(self, prompt: Sequence[int], salt: str | None) -> int:
        """Keep what the prompt shares with the last sequence, and say how much that is."""
        limit = min(len(self._ids), len(prompt) - 1) if salt == self._salt else 0
        shared = next((at for at in range(limit) if self._ids[at] != prompt[at]), limit)
        surplus, self._salt = len(self._ids) - shared, salt
        # Sliding windows and recurrent layers have forgotten their earlier states.
        can_crop = all(type(layer) is DynamicLayer for layer in self._cache.layers)
        if surplus and shared and can_crop:
            self._cache.crop(-surplus)
            del self._ids[shared:]
        elif surplus:
            self.clear()
        return len(self._ids)

    def extend(self, ids: Sequence[int]) -> torch.Tensor:
        """The logits that follow these further tokens."""
        given = torch.tensor([ids], device=self._model.device)
        output = self._model(given, past_key_values=self._cache, use_cache=True, logits_to_keep=1)
        self._ids += ids
        logits: torch.Tensor = output.logits[0, -1].float().cpu()
        return logits
