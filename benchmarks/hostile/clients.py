"""Each method of `Hostile` makes one request, and checks its reply."""

import asyncio
import itertools
import json
import random
import string
import uuid
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from functools import cache

import aiohttp
from PIL import Image

from benchmarks import unseen
from tests.kit.client import Client, Json
from tests.kit.pictures import chat_part, saved, text_part

CHAT, RESPONSES = "/v1/chat/completions", "/v1/responses"
CONVERSATION_TURNS = 80
_STRING = {"type": "string"}


class WrongReplyError(Exception):
    pass


class HangingHost:
    """It takes connections on loopback, and never answers."""

    url: str
    open = 0

    @asynccontextmanager
    async def listening(self) -> AsyncIterator["HangingHost"]:
        with closing(await asyncio.start_server(self._hang, "127.0.0.1", 0, backlog=512)) as host:
            self.url = f"http://127.0.0.1:{host.sockets[0].getsockname()[1]}"
            yield self

    async def _hang(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self.open += 1
        with suppress(OSError, asyncio.CancelledError):
            await reader.read()
        self.open -= 1
        writer.close()


class Caller:
    """One API key's requests to a scripted model that writes `hermes` calls."""

    def __init__(self, server: Client, session: aiohttp.ClientSession, key: str) -> None:
        self._server, self._session = server, session
        self._headers = {"Authorization": f"Bearer {key}"}
        self._hello, self.timeout = server.cue("Hello."), session.timeout

    async def send(self, path: str, body: Json | None = None, status: int = 200) -> Json:
        method, url = "POST" if body else "GET", self._server.url + path
        options = {"json": body, "headers": self._headers, "timeout": self.timeout}
        async with self._session.request(method, url, **options) as reply:
            if reply.status != status:
                raise WrongReplyError(f"status {reply.status}: {await reply.text():.300}")
            return await reply.json()

    async def greeted(self, *images: bytes, past: list[Json] | None = None, **fields) -> None:
        asked = {"role": "user", "content": [*map(chat_part, images), text_part(self._hello)]}
        reply = await self.send(CHAT, {"messages": [*(past or []), asked], **fields})
        if reply["choices"][0]["message"]["content"] != "Hello.":
            raise WrongReplyError(f"a reply differs from its script: {reply!r:.300}")

    async def called(
        self, tools: list[Json], name: str, arguments: Json, per_step: int = 1, n: int = 1
    ) -> None:
        call = json.dumps({"name": name, "arguments": arguments})
        cue = self._server.cue(f"<tool_call>\n{call}\n</tool_call>", per_step=per_step)
        body = {"messages": [{"role": "user", "content": cue}], "tools": tools, "n": n}
        choices = (await self.send(CHAT, body))["choices"]
        made = [c["function"] for one in choices for c in one["message"].get("tool_calls") or []]
        if [(c["name"], json.loads(c["arguments"])) for c in made] != [(name, arguments)] * n:
            raise WrongReplyError(f"a call differs from its script: {choices!r:.300}")

    async def stored(self, text: str, **fields) -> str:
        reply = await self.send(RESPONSES, {"input": f"{text} {self._hello}", **fields})
        if reply["status"] != "completed" or not reply["store"]:
            raise WrongReplyError(f"a response was not completed and stored: {reply!r:.300}")
        return reply["id"]


class Hostile(Caller):
    def __init__(
        self, server: Client, session: aiohttp.ClientSession, key: str, host: HangingHost
    ) -> None:
        super().__init__(server, session, key)
        self._host, self._numbers, self._last = host, itertools.count(), None

    async def nested_repeats(self) -> None:
        letters = "".join(random.choices(string.ascii_lowercase, k=30))
        closer = random.choice([")+", "){1,}", "){1,2}"])
        pattern = f"^({'('.join(letters)}{closer * len(letters)}$"
        await self._call_new({"text": _STRING | {"pattern": pattern}}, {"text": letters}, True)

    async def long_repeats(self) -> None:
        pattern = f"^[a-z]{{{99_000 + next(self._numbers)}}}$"
        await self.greeted(tools=[_tool("t", {"text": _STRING | {"pattern": pattern}}, True)])

    async def foreign_id(self) -> None:
        beyond = random.choice([random.randrange(50_000, 1 << 20), (1 << 31) - 1, 1 << 40])
        await self.send("/v1/completions", {"prompt": [1, beyond]}, status=400)

    async def recursive_union(self) -> None:
        """A check that tries each branch at each level takes twice as long with each."""
        lists = {"type": "array", "items": {"$ref": "#/properties/tree"}}
        union = {"anyOf": [lists | {"contains": {"const": "leaf"}}, lists]}
        await self._call_new({"tree": union}, {"tree": json.loads("[" * 90 + "]" * 90)}, n=16)

    async def slow_pattern(self) -> None:
        """Only backtracking can match a back-reference, so each check runs out of its time."""
        text = _STRING | {"pattern": r"^(a|a?)+\1$"}
        await self._call_new({"text": text}, {"text": "a" * 60 + "!"}, n=16)

    async def hanging_images(self) -> None:
        images = [chat_part(f"{self._host.url}/{number}.png") for number in range(32)]
        await self.send(CHAT, {"messages": [{"role": "user", "content": images}]}, status=400)

    async def huge_image(self) -> None:
        await self.greeted(unseen.image(huge_png()))

    async def many_tools(self) -> None:
        tools = unseen.tools(500)
        await self.called(tools, *unseen.call_to(tools[-1]), per_step=8)

    async def small_tool(self) -> None:
        await self._fill_new_keys(4)

    async def wide_tool(self) -> None:
        await self._fill_new_keys(300, per_step=4)

    async def huge_history(self) -> None:
        mark, roles = _mark(), itertools.cycle(["user", "assistant"])
        await self.greeted(
            past=[{"role": next(roles), "content": f"{mark} {n}"} for n in range(4000)]
        )

    async def large_response(self) -> None:
        await self.stored(_mark(), metadata={"filler": " " * (512 << 10)})

    async def long_conversation(self) -> None:
        """One at a time. If each response were charged for its history, it would fill the store."""
        last = self._last if next(self._numbers) % CONVERSATION_TURNS else None
        self._last = await self.stored(" understanding" * 600, previous_response_id=last)

    async def _fill_new_keys(self, count: int, per_step: int = 1) -> None:
        mark = _mark()
        arguments = {f"{mark}_{n}": "v" for n in range(count)}
        await self._call_new(dict.fromkeys(arguments, _STRING), arguments, per_step=per_step)

    async def _call_new(
        self, properties: Json, arguments: Json, strict: bool = False, **options: int
    ) -> None:
        name = f"t{_mark()}"
        await self.called([_tool(name, properties, strict)], name, arguments, **options)


@cache
def huge_png() -> bytes:
    return saved(Image.new("1", (8900, 8900)))


def _tool(name: str, properties: Json, strict: bool) -> Json:
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return {"type": "function", "function": {"name": name, "parameters": schema, "strict": strict}}


def _mark() -> str:
    return uuid.uuid4().hex[:6]
