"""What the catalog needs of a model, whatever it can do."""

from collections.abc import Collection, Mapping
from typing import Literal, Protocol

from toolwire.models.engines.base import Running
from toolwire.models.request.request import Adapter

Ability = Literal["generate", "embed", "rerank"]


class Served(Protocol):
    """Opened from its files, which tell its abilities. The rest is known once it has loaded."""

    name: str

    @property
    def abilities(self) -> Collection[Ability]: ...

    @property
    def engine(self) -> Running: ...

    @property
    def max_length(self) -> int: ...

    def load(self) -> None:
        """This blocks, often for minutes. Raises LoadError."""

    def adapters(self) -> Mapping[str, Adapter] | None:
        """By name. None until there has been one."""
