"""The hostile clients' part in the soak. Each has an API key of its own."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator

import aiohttp

from benchmarks.hostile.clients import RESPONSES, Caller, HangingHost, Hostile
from benchmarks.soak.clients import Clients
from tests.kit.client import Client

LEAVERS = "clients that leave early"
PAUSES = {
    "nested_repeats": 1,
    "long_repeats": 0.5,
    "foreign_id": 1,
    "recursive_union": 3,
    "slow_pattern": 10,
    "hanging_images": 0,
    "huge_image": 10,
    "many_tools": 5,
    "small_tool": 0,
    "wide_tool": 0,
    "huge_history": 5,
    "large_response": 0.5,
    "long_conversation": 0,
}
"""Seconds between a client's requests, so that two cores can serve them all."""
KEYS = {name: f"dummy-{name}" for name in (*PAUSES, "keeper")}
_PATIENCE = {"slow_pattern": 15}
"""Its 16 checks take 32 s of a core that has nothing better to do."""


def crowd(
    clients: Clients, server: Client, session: aiohttp.ClientSession, host: HangingHost
) -> Iterator[Awaitable[None]]:
    for name, pause in PAUSES.items():
        client = Hostile(server, session, KEYS[name], host)
        if name == "wide_tool":  # Its masks get only their key's share of a full engine.
            client.timeout = aiohttp.ClientTimeout(total=600)
        act = getattr(client, name)
        yield clients.repeat(_counted(act, _PATIENCE.get(name)), pause=pause)
    yield clients.repeat(_Keeper(server, session, KEYS["keeper"]).kept_response, pause=5)


def _counted(
    act: Callable[[], Awaitable[None]], patience: float | None
) -> Callable[[], Awaitable[str]]:
    async def counted() -> str:
        task = asyncio.ensure_future(act())
        await asyncio.wait([task], timeout=patience)
        if task.cancel():
            return LEAVERS
        await task
        return f"hostile {act.__name__}"

    counted.__name__ = act.__name__
    return counted


class _Keeper(Caller):
    _kept: str | None = None

    async def kept_response(self) -> str:
        """Other keys fill the store many times over, and this response must stay."""
        if self._kept:
            await self.send(f"{RESPONSES}/{self._kept}")
        else:
            self._kept = await self.stored("Keep this.")
        return "responses that another key has kept"
