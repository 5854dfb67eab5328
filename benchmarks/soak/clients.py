"""What the clients do. Every reply is scripted with words of its own, and checked against them."""

import asyncio
import json
import random
import socket
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp

from benchmarks.hostile.clients import WrongReplyError
from benchmarks.soak.dialects import CHAT, DIALECTS, TOOL, Answer, Dialect, events, read_chat
from benchmarks.soak.models import CODER, Model
from tests.kit.client import Client, Json

CLIENT_TIMEOUT = 15
_WORDS = ["the", "build", "fails", '"main"', "café\\path", "数据", "🙂", "{a}", "[b]", "<c>", "42"]
_USER = [{"role": "user", "content": "Hi"}]
_FLOOD_CHOICES, _FLOOD_TOKENS = 16, 12_000
_BAD_REQUESTS: list[tuple[int, Json]] = [
    (400, {"data": b'{"messages": ['}),
    (400, {"data": b"[" * 100_000}),
    (400, {"json": {"messages": 3, "input": 3}}),
    (400, {"json": {"messages": [{}] * 30_000, "input": [{}] * 30_000}}),
    (400, {"json": {"messages": _USER, "input": _USER, "max_tokens": 9, "temperature": -1}}),
    (401, {"json": {}, "headers": {"Authorization": "Bearer wrong"}}),
    (413, {"data": b" " * (2 << 20)}),
]


def connector() -> aiohttp.TCPConnector:
    def fixed_buffer(address: aiohttp.AddrInfoType) -> socket.socket:
        """Linux would grow a busy connection's until it holds a whole flood, and no one stalls."""
        opened = socket.socket(*address[:3])
        opened.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 128 << 10)
        return opened

    return aiohttp.TCPConnector(
        limit=0, keepalive_timeout=CLIENT_TIMEOUT / 4, socket_factory=fixed_buffer
    )


class Clients:
    def __init__(
        self, server: Client, model: Path, session: aiohttp.ClientSession, seed: int
    ) -> None:
        self._server, self._session, self._random = server, session, random.Random(seed)
        tokenizer = json.loads((model / "tokenizer.json").read_bytes())
        vocabulary = tokenizer["model"]["vocab"]
        self._long_text = max(filter(str.isascii, vocabulary), key=len)
        self._long_token = vocabulary[self._long_text]
        self.done: Counter[str] = Counter()
        self.faults: Counter[str] = Counter()
        self.is_stopping = False

    async def repeat(
        self, act: Callable[..., Awaitable[str]], *arguments: object, pause: float = 0
    ) -> None:
        """Nothing is sent twice: an act that fails is a fault."""
        while not self.is_stopping:
            try:
                self.done[await act(*arguments)] += 1
            except Exception as error:  # An odd reply may break its reader in any way.
                self.faults[f"{act.__name__}: {error!r:.400}"] += 1
            await asyncio.sleep(pause)

    async def stream(self, model: Model) -> str:
        dialect = self._random.choice(DIALECTS)
        kind = self._random.choices(["streams", "slow readers", "disconnects"], [8, 1, 1])[0]
        async with self._call(model, dialect, stream=True) as (response, expected):
            if kind == "disconnects":
                await response.content.readexactly(self._random.randrange(1, 2000))
                response.close()
                return kind
            pieces = []
            async for piece in response.content.iter_any():
                pieces.append(piece)
                if kind == "slow readers":
                    await asyncio.sleep(self._random.uniform(0, 3))
            streamed = events(b"".join(pieces))
            _check(dialect.read(streamed), expected, streamed[-1:])
        return kind

    async def whole_reply(self, model: Model) -> str:
        async with self._call(model, CHAT, stream=False) as (response, expected):
            whole = [await response.json()]
            _check(read_chat(whole, "message"), expected, whole)
        return "whole replies"

    async def bad_request(self) -> str:
        status, content = self._random.choice(_BAD_REQUESTS)
        async with self._session.post(self._random.choice(DIALECTS).path, **content) as response:
            if response.status != status or "error" not in await response.json():
                raise WrongReplyError(f"status {response.status} where {status} was due")
        return "bad requests"

    async def fall_behind(self) -> str:
        async with self._flood() as response:
            await asyncio.sleep(CLIENT_TIMEOUT / 4)
            streamed = events(await response.read())
            choices = [choice for event in streamed for choice in event.get("choices", ())]
            text = "".join(choice["delta"].get("content", "") for choice in choices)
            if text != self._long_text * _FLOOD_TOKENS * _FLOOD_CHOICES:
                raise WrongReplyError(f"a long reply has {len(text)} characters: {streamed[-1:]}")
        return "readers that fall megabytes behind"

    async def stop_reading(self, is_up: Callable[[Model], bool]) -> str:
        async with self._flood() as response:
            stalled_seconds = 0
            while stalled_seconds < 3 * CLIENT_TIMEOUT:
                await asyncio.sleep(1)
                stalled_seconds += is_up(CODER)  # A reader stalls only if there is much to read.
                if self.is_stopping:
                    response.close()
                    return "disconnects"
            try:
                await response.read()
            except aiohttp.ClientError:
                return "stalled readers, dropped by the server"
        raise WrongReplyError("a stalled reader was not dropped")

    @asynccontextmanager
    async def _call(
        self, model: Model, dialect: Dialect, stream: bool
    ) -> AsyncIterator[tuple[aiohttp.ClientResponse, Answer]]:
        thought, text = words(self._random) * model.reasons, words(self._random)
        name = TOOL["function"]["name"]
        arguments = {"path": f"{self._random.random()}", "text": words(self._random)}
        script = {"text": model.script(thought, text + model.call(name, arguments))}
        async with self._scripted(dialect, script, model=model.name, stream=stream) as response:
            yield response, Answer(thought, text, name, json.dumps(arguments), is_finished=True)

    @asynccontextmanager
    async def _flood(self) -> AsyncIterator[aiohttp.ClientResponse]:
        """A stream that is longer than the sockets' buffers."""
        script = {"tokens": [self._long_token] * _FLOOD_TOKENS, "per_step": 1000}
        fields = {"stream": True, "n": _FLOOD_CHOICES, "max_tokens": _FLOOD_TOKENS, "tools": []}
        async with self._scripted(CHAT, script, **fields) as response:
            yield response

    @asynccontextmanager
    async def _scripted(
        self, dialect: Dialect, script: Json, **fields: object
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        cue = self._server.cue(**script)
        body = dialect.body([{"role": "user", "content": f"{words(self._random)} {cue}"}]) | fields
        async with self._session.post(dialect.path, json=body) as response:
            if response.status != 200:
                raise WrongReplyError(f"status {response.status}: {await response.text():.300}")
            yield response


def words(chance: random.Random) -> str:
    return " ".join(chance.choices(_WORDS, k=chance.randrange(10, 60)))


def _check(answer: Answer, expected: Answer, ending: list[Json]) -> None:
    if not answer.is_finished:
        raise WrongReplyError(f"a reply did not finish: {ending}")
    answer.arguments = json.dumps(json.loads(answer.arguments))
    if answer != expected:
        raise WrongReplyError(f"a reply differs from its script: {answer}")
