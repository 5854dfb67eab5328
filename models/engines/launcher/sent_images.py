"""Which images a replica has been sent, so that later turns only name them."""

from collections.abc import Iterable, Sequence

from toolwire.models.bounded_cache import BoundedCache
from toolwire.models.prompt.images.expansion import Picture, Placed

_REMEMBERED = 100_000


class SentImages:
    """Only a guess: a replica drops images as it likes, and then says so."""

    def __init__(self) -> None:
        self._sent: BoundedCache[tuple[object, str], bool] = BoundedCache(_REMEMBERED, int)

    def lacking(self, replica: object, images: Sequence[Placed], or_all: bool) -> list[Picture]:
        distinct = {placed.picture.id: placed.picture for placed in images}
        return [
            one for name, one in distinct.items() if or_all or not self._sent.get((replica, name))
        ]

    def add(self, replica: object, names: Iterable[str]) -> None:
        self._sent.update(((replica, name), True) for name in names)

    def discard(self, replica: object, names: Iterable[str]) -> None:
        for name in names:
            self._sent.pop((replica, name), None)
