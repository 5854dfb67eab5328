"""Give each name what its keys stored while they were bare. The store remembers it."""

import asyncio
from contextlib import suppress
from functools import partial

from toolwire.models.request.errors import RequestError
from toolwire.server.exchange import Holder
from toolwire.server.guards.keys import Keys
from toolwire.server.store.access import StoreAccess

_LOOK_SECONDS, _RETRY_SECONDS = 1, 10


class Inheritance:
    def __init__(self, keys: Keys, store: StoreAccess) -> None:
        self._keys, self._store, self._settled = keys, store, dict[str, tuple[str, ...]]()

    async def welcome(self, holder: Holder) -> None:
        """Before each request, which a store that fails must not hold up."""
        if not self._store.is_failing:
            await self._settle(holder)

    async def follow(self) -> None:
        """A key may be replaced before it has been used under its name."""
        while True:
            for holder in self._keys.ring.by_scope.values():
                if not await self._settle(holder):
                    await asyncio.sleep(_RETRY_SECONDS)
                    break
            await asyncio.sleep(_LOOK_SECONDS)

    async def _settle(self, holder: Holder) -> bool:
        if not holder.name or self._settled.get(holder.scope) == holder.digests:
            return True
        with suppress(RequestError):  # The store has logged it.
            await self._store.run(partial(self._store.adopt, holder.scope, holder.digests))
            self._settled[holder.scope] = holder.digests
            return True
        return False
