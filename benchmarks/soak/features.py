"""Clients that leave more to the server than one generation: context, state and tools."""

import asyncio
import json
import random
from collections.abc import Awaitable, Callable

import aiohttp

from benchmarks.hostile.clients import RESPONSES, WrongReplyError
from benchmarks.soak.clients import words
from benchmarks.soak.dialects import events
from benchmarks.soak.models import HELPER, HELPER_CONTEXT, Model
from tests.kit.client import Client, Json
from tests.kit.long_loops import ASKS_FOR_SUMMARY
from tests.kit.mcp_server import Mock
from tests.kit.searxng import PAGES

KEY = "dummy-features"


class Features:
    """One client. Where a model should have been shown something, its script depends on that."""

    def __init__(
        self,
        model: Model,
        scripts: Client,
        session: aiohttp.ClientSession,
        shop: Mock,
        searches: list[str],
        seed: int,
    ) -> None:
        self._model, self._scripts, self._session = model, scripts, session
        self._shop, self._searches, self._random = shop, searches, random.Random(seed)

    def acts(self) -> list[Callable[[], Awaitable[str]]]:
        acts = [self.compaction, self.conversation, self.background, self.mcp_call, self.web_search]
        return acts + [self.truncation] * (self._model is HELPER)

    async def truncation(self) -> str:
        answer, cue = self._answer()
        history = [*self._history(HELPER_CONTEXT * 3 // 2), {"role": "user", "content": cue}]
        reply = await self._respond(input=history, truncation="auto", store=False)
        _check(_text(reply), answer)
        _check(HELPER_CONTEXT // 8 < reply["usage"]["input_tokens"] < HELPER_CONTEXT, True)
        return "truncated histories"

    async def compaction(self) -> str:
        summary = words(self._random)
        answer, cue = self._answer(instead={ASKS_FOR_SUMMARY: self._script(summary)})
        edit = {"type": "compact_20260112", "trigger": {"type": "input_tokens", "value": 3000}}
        body = {"model": self._model.name, "max_tokens": 1024}
        body["messages"] = [*self._history(4000), {"role": "user", "content": cue}]
        body["context_management"] = {"edits": [edit]}
        reply = json.loads(await self._send("POST", "/v1/messages", body))
        first, *_, last = reply["content"]
        _check((first.get("content"), last.get("text")), (summary, answer))
        _check(reply["stop_reason"], "end_turn")
        return "compactions"

    async def conversation(self) -> str:
        """Only the first turn has the cue, so the second is right only with what was stored."""
        second = words(self._random)
        first, cue = self._answer(instead={"And then?": self._script(second)})
        name = json.loads(await self._send("POST", "/v1/conversations", {}))["id"]
        for said, answer in (cue, first), ("And then?", second):
            _check(_text(await self._respond(input=said, conversation=name, store=False)), answer)
        path = f"/v1/conversations/{name}"
        items = json.loads(await self._send("GET", f"{path}/items?order=asc"))["data"]
        texts = [item["content"][0]["text"] for item in items if item["type"] == "message"]
        _check(texts, [cue, first, "And then?", second])
        await self._send("DELETE", path)
        return "conversations"

    async def background(self) -> str:
        answer, cue = self._answer()
        path = f"{RESPONSES}/{(await self._respond(input=cue, background=True))['id']}"
        await asyncio.sleep(self._random.random())
        streamed = events(await self._send("GET", f"{path}?stream=true"))
        deltas = [each["delta"] for each in streamed if each["type"].endswith("output_text.delta")]
        _check(_text(json.loads(await self._send("GET", path))), answer)
        _check("".join(deltas), answer)
        await self._send("DELETE", path)
        return "background responses"

    async def mcp_call(self) -> str:
        item = f"{self._random.random()}"
        shop = {"type": "mcp", "server_label": "shop", "server_url": self._shop.url}
        shop["require_approval"] = "never"
        await self._use(shop, "shop__stock", {"item": item}, f"{item}: 4173 in stock")
        _check(self._shop.calls.count(("stock", item)), 1)
        return "MCP calls"

    async def web_search(self) -> str:
        query = f"tide {self._random.random()}"
        await self._use({"type": "web_search"}, "web_search", {"query": query}, PAGES[0]["content"])
        _check(self._searches.count(query), 1)
        return "web searches"

    async def _use(self, tool: Json, name: str, arguments: Json, result: str) -> None:
        before, after = words(self._random), words(self._random)
        call = self._script(before + self._model.call(name, arguments))
        cue = self._scripts.cue(call, instead={result: self._script(after)})
        _check(_text(await self._respond(input=cue, tools=[tool], store=False)), before + after)

    def _script(self, text: str) -> str:
        return self._model.script(words(self._random), text)

    def _answer(self, **options: object) -> tuple[str, str]:
        answer = words(self._random)
        return answer, self._scripts.cue(self._script(answer), **options)

    def _history(self, tokens: int) -> list[Json]:
        turn = f"{self._random.random()}{' river' * 230}"
        return [{"role": role, "content": turn} for role in ["user", "assistant"] * (tokens // 500)]

    async def _respond(self, **fields: object) -> Json:
        return json.loads(
            await self._send("POST", RESPONSES, {"model": self._model.name, **fields})
        )

    async def _send(self, method: str, path: str, body: Json | None = None) -> bytes:
        headers = {"Authorization": f"Bearer {KEY}"}
        async with self._session.request(method, path, json=body, headers=headers) as reply:
            if reply.status != 200:
                raise WrongReplyError(f"status {reply.status}: {await reply.text():.300}")
            return await reply.read()


def _text(response: Json) -> str:
    _check((response["status"], response["error"]), ("completed", None))
    messages = [item for item in response["output"] if item["type"] == "message"]
    return "".join(part["text"] for message in messages for part in message["content"])


def _check(given: object, due: object) -> None:
    if given != due:
        raise WrongReplyError(f"{given!r:.150} where {due!r:.150} was due")
