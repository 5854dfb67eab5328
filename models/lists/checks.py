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

    @property
    def taken(self) -> dict[str, str]:
        """Each of its names, patterns and adapters, with the flag that gives it."""
        own = dict.fromkeys([*self.names, *self.options.name_patterns], "--served-model-name")
        return own | dict.fromkeys(dict(self.options.adapters), "--lora-modules")


class ListError(LoadError):
    def __init__(self, index: int, message: str) -> None:
        """`index` is that of the model at fault. Of two that clash, it is the later."""
        super().__init__(message)
        self.index = index


def check_names(models: Sequence[Listed]) -> None:
    owners: dict[str, int] = {}
    for index, model in enumerate(models):
        for name, flag in model.taken.items():
            if not (name.strip() and name.isprintable()):
                raise ListError(index, f"{flag}: {name!r} cannot be a name")
            if (first := owners.setdefault(name, index)) != index:
                other = f"model {first + 1}, {models[first].source}"
                raise ListError(index, f"{flag}: the name {name!r} is taken by {other}")
