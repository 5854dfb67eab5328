"""The KV caches of recent sequences, so that conversations do not evict each other."""

from typing import Any

from toolwire.models.engines.base import Task
from toolwire.models.engines.transformers.kv_cache import CachedModel

MOST_CACHES, MOST_BYTES = 16, 2 << 30


class CachePool:
    def __init__(self, model: Any, is_on: bool) -> None:
        self._model, self._is_on = model, is_on
        self._idle: list[CachedModel] = []
        self._busy: set[CachedModel] = set()

    def best_for(self, task: Task, own: CachedModel | None = None) -> CachedModel:
        """The cache that holds most of its prompt, which may be the one that it has.

        Running tasks lend theirs too, so that those with one prompt compute it once between them.
        """
        asked = task.prompt, task.cache_salt, task.images
        offered = (
            [*self._idle, *(one for one in self._busy if one.can_branch)] if self._is_on else []
        )
        usable = {one: one.usable(*asked) for one in offered}
        found = max(usable, key=usable.__getitem__, default=None)
        if not found or usable[found] <= (own.length if own else 0):
            if own:
                return own
            found = CachedModel(self._model)
        elif found in self._idle and usable[found] == found.length:
            self._idle.remove(found)  # Its conversation goes on.
        else:
            found = found.branch()
        found.rewind(*asked)
        self._busy = (self._busy - {own}) | {found}
        return found

    def give_back(self, cache: CachedModel, is_sound: bool) -> None:
        """The latest stays, however large it is."""
        self._busy.discard(cache)
        if is_sound and self._is_on and cache.length:
            self._idle = [*self._idle, cache][-MOST_CACHES:]
        while self._idle[1:] and sum(one.size for one in self._idle) > MOST_BYTES:
            del self._idle[0]
