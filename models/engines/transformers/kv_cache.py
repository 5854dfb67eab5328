"""Run a transformers model on one sequence, whose KV cache a later prompt can go on from."""

import copy
import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from transformers import BatchFeature, DynamicCache, DynamicLayer

from toolwire.models.engines.transformers.processor import ImageInputs
from toolwire.models.prompt.images.expansion import Placed, Span, first_difference


class CachedModel:
    def __init__(self, model: Any) -> None:
        self._model = model
        self._salt: str | None = None
        # Qwen-VL's kind places an image's tokens on a grid, and on its own only in a first step.
        self._rope_index: Any = getattr(model.base_model, "get_rope_index", None)
        # transformers has renamed it. Older releases and models' own code have the former name.
        is_renamed = "cache" in inspect.signature(model.forward).parameters
        self._cache_name = "cache" if is_renamed else "past_key_values"
        self.clear()

    def clear(self) -> None:
        self._ids: list[int] = []
        self._images: dict[Span, int] = {}
        """For each, by how much its tokens outnumber the positions that it takes."""
        self._cache = DynamicCache(config=self._model.config)

    @property
    def length(self) -> int:
        return len(self._ids)

    @property
    def size(self) -> int:
        """In bytes."""
        held = (value for layer in self._cache.layers for value in vars(layer).values())
        return sum(value.nbytes for value in held if isinstance(value, torch.Tensor))

    @property
    def can_branch(self) -> bool:
        """Sliding windows and recurrent layers have forgotten their earlier states."""
        return all(type(layer) is DynamicLayer for layer in self._cache.layers)

    def branch(self) -> "CachedModel":
        """The two share their tensors, which such layers replace and never change."""
        other = copy.copy(self)
        other._ids, other._images = self._ids.copy(), self._images.copy()
        other._cache = copy.copy(self._cache)
        other._cache.layers = [copy.copy(layer) for layer in self._cache.layers]
        return other

    def usable(self, prompt: Sequence[int], salt: str | None, images: Sequence[Placed]) -> int:
        """How many of the prompt's tokens need not be computed again."""
        limit = min(len(self._ids), len(prompt) - 1) if salt == self._salt else 0
        spans = [Span(placed.picture.id, placed.offset, placed.end) for placed in images]
        limit = min(limit, first_difference(spans, list(self._images)))
        shared = next((at for at in range(limit) if self._ids[at] != prompt[at]), limit)
        shared = next((span.start for span in spans if span.start < shared < span.end), shared)
        return shared if shared == len(self._ids) or self.can_branch else 0

    def rewind(self, prompt: Sequence[int], salt: str | None, images: Sequence[Placed] = ()) -> int:
        """Keep what is usable, and say how much that is."""
        shared, self._salt = self.usable(prompt, salt, images), salt
        if not shared:
            self.clear()
        elif surplus := len(self._ids) - shared:
            self._cache.crop(-surplus)
            del self._ids[shared:]
            self._images = {span: n for span, n in self._images.items() if span.end <= shared}
        return shared

    def extend(self, ids: Sequence[int]) -> torch.Tensor:
        """The logits that follow these further tokens."""
        if not self._rope_index:
            return self._forward(ids, {})
        positions = torch.arange(len(ids)).expand(3, 1, -1) + self._next_position()
        return self._forward(ids, {"position_ids": positions})

    def extend_with_image(self, ids: Sequence[int], name: str, image: ImageInputs) -> torch.Tensor:
        """Takes all the tokens of one image."""
        start, inputs, saved = len(self._ids), dict(image.tensors), 0
        if self._rope_index:
            inputs |= image.types_of(ids)
            wanted = inspect.signature(self._rope_index).parameters.keys() & inputs.keys()
            positions, _ = self._rope_index(torch.tensor([ids]), **{n: inputs[n] for n in wanted})
            inputs["position_ids"] = positions + self._next_position()
            saved = len(ids) - 1 - int(positions.max())
        else:  # Masks look a token's type up by its place in the whole sequence.
            inputs |= image.types_of(ids, start)
        logits = self._forward(ids, inputs)
        self._images[Span(name, start, len(self._ids))] = saved
        return logits

    def _next_position(self) -> int:
        return len(self._ids) - sum(self._images.values())

    def _forward(self, ids: Sequence[int], inputs: Mapping[str, Any]) -> torch.Tensor:
        model = self._model
        given = BatchFeature({**inputs, "input_ids": torch.tensor([ids])})
        given = given.to(model.device, dtype=model.dtype)
        output = model(**given, **{self._cache_name: self._cache}, use_cache=True, logits_to_keep=1)
        self._ids += ids
        logits: torch.Tensor = output.logits[0, -1].float().cpu()
        return logits
