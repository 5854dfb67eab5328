"""Whether a server runs our model. A card has the name that it serves, and what it has loaded."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from toolwire.models.request.errors import LoadError

_IN_THE_HUBS_CACHE = re.compile(r".*/models--([^/]+?)--([^/]+)/snapshots/[^/]+")
_ADVICE = "If it is the same model, name it with --engine-model"


class Card(NamedTuple):
    name: str
    root: str
    max_length: int
    is_adapter: bool


class Identity:
    """A served name proves little, since any model can be given it. So the roots must agree too."""

    def __init__(self, model: str, served: Sequence[str], vouched: Sequence[str]) -> None:
        self._model, self._vouched = model, vouched
        self._names = [*vouched, *served, model]
        self._roots = {_plain(name) for name in (model, *vouched)}
        self._first: dict[str, Card] = {}

    def choose(self, url: str, cards: Sequence[Card]) -> Card:
        named = [card for name in self._names for card in cards if card.name == name]
        if fitting := named or [card for card in cards if self._is_ours(card)]:
            return fitting[0]
        listed = ", ".join(dict.fromkeys(_described(card) for card in cards))
        raise LoadError(f"{url} does not list {self._model}, but {listed:.300}. {_ADVICE}")

    def keep(self, url: str, card: Card) -> None:
        """Hold it against the other servers, and against what this one has served before."""
        for other_url, other in self._first.items():
            is_same = card.root == other.root or (self._is_ours(card) and self._is_ours(other))
            is_vouched = card.name in self._vouched or other.name in self._vouched
            if not is_same and (other_url == url or not is_vouched):
                whose = "it served before" if other_url == url else f"{other_url} serves"
                raise LoadError(
                    f"{url} serves {_described(card)}, and {whose} {_described(other)}. {_ADVICE}"
                )
        self._first.setdefault(url, card)

    def _is_ours(self, card: Card) -> bool:
        return _plain(card.root) in self._roots


def _plain(source: str) -> str:
    """Offline, vLLM names the folder in the hub's cache and not the model's id."""
    source = os.path.realpath(source) if os.path.isdir(source) else source.rstrip("/")  # noqa: PTH112
    cached = _IN_THE_HUBS_CACHE.fullmatch(source)
    return "/".join(cached.groups()) if cached else source


def _described(card: Card) -> str:
    text = card.name if card.root == card.name else f"{card.root} as {card.name}"
    return text if text.isprintable() else ascii(text)
