"""Whether the models of a list go together. This imports nothing that takes time."""

from collections.abc import Sequence
from typing import NamedTuple

from toolwire.models.options import ModelOptions
from toolwire.models.request.errors import LoadError


class Listed(NamedTuple):
    source: str
    """A hub id or a folder."""
    options: ModelOptions

    @property
    def names(self) -> Sequence[str]:
        return self.options.served_model_names or [self.source]

    @property
    def name(self) -> str:
        return self.names[0]


class ListError(LoadError):
    def __init__(self, index: int, message: str) -> None:
        """`index` is that of the model at fault. Of two that clash, it is the later."""
        super().__init__(message)
        self.index = index


def check_names(models: Sequence[Listed]) -> None:
    owners: dict[str, int] = {}
    for index, model in enumerate(models):
        options = model.options
        own = [("--served-model-name", name) for name in (*model.names, *options.name_patterns)]
        for flag, name in [*own, *(("--lora-modules", name) for name, _ in options.adapters)]:
            if not (name.strip() and name.isprintable()):
                raise ListError(index, f"{flag}: {name!r} cannot be a name")
            if (first := owners.setdefault(name, index)) != index:
                other = f"model {first + 1}, {models[first].source}"
                raise ListError(index, f"{flag}: the name {name!r} is taken by {other}")
