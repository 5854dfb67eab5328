"""LoRA adapters on a transformers model, through peft."""

from contextlib import suppress
from typing import Any

from toolwire.models.request.errors import RequestError
from toolwire.models.request.request import Adapter


class PeftAdapters:
    def __init__(self, model: Any, max_rank: int) -> None:
        self._model, self._max_rank = model, max_rank
        self._loaded: set[Adapter] = set()
        self._in_use: list[Adapter | None] = []

    def add(self, adapter: Adapter) -> None:
        from peft import LoraConfig, PeftConfig

        config = PeftConfig.from_pretrained(adapter.path)
        if not isinstance(config, LoraConfig) or config.bias != "none":
            raise ValueError("only LoRA that leaves the model's own biases alone is served")
        if config.r > self._max_rank:
            raise ValueError(f"its rank of {config.r} is above --max-lora-rank {self._max_rank}")
        self._in_use = []  # Loading and deleting one change which is active.
        found = self._model.load_adapter(adapter.path, _name(adapter))
        if odd := [*found.missing_keys, *found.unexpected_keys]:  # transformers would only warn.
            raise ValueError(f"its weights do not fit this model, at {min(odd)}")
        self._loaded.add(adapter)

    def remove(self, adapter: Adapter) -> None:
        self._loaded.discard(adapter)
        self._in_use = []
        with suppress(ValueError):  # Its load failed before it changed the model.
            self._model.delete_adapter(_name(adapter))

    def use(self, adapter: Adapter | None) -> None:
        if self._in_use == [adapter]:
            return
        if adapter and adapter not in self._loaded:
            raise RequestError(f"the adapter {adapter.name!r:.200} has been unloaded", "model")
        if adapter:
            self._model.enable_adapters()
            self._model.set_adapter(_name(adapter))
        elif self._loaded:
            self._model.disable_adapters()
        self._in_use = [adapter]


def _name(adapter: Adapter) -> str:
    """It becomes part of modules' names, so the operator's own will not do."""
    return f"adapter{adapter.id}"
