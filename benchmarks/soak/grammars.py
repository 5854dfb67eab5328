"""Clients that bring grammars which the server has not seen, some of them huge."""

import asyncio
import json
import random
from contextlib import suppress

import aiohttp

from benchmarks import unseen
from benchmarks.hostile.clients import CHAT, Caller, WrongReplyError
from benchmarks.soak.hostile import LEAVERS
from tests.kit.client import Client, Json


class GrammarClients(Caller):
    def __init__(self, server: Client, session: aiohttp.ClientSession, key: str, seed: int) -> None:
        super().__init__(server, session, key)
        self._random = random.Random(seed)

    async def new_tools(self) -> str:
        await self._call_one_of(self._random.randint(1, 10))
        return "new tool sets"

    async def many_tools(self) -> str:
        await self._call_one_of(self._random.randint(100, 500))
        return "new sets of hundreds of tools"

    async def huge_choice(self) -> str:
        labels = unseen.labels(self._random.randint(5_000, 50_000))
        await self._answer_one_of(labels, {"choice": labels})
        return "huge choices"

    async def slow_grammar(self) -> str:
        """One that the client wrote, which xgrammar has to compile."""
        labels = unseen.labels(self._random.randint(500, 3000))
        ebnf = f"root ::= {' | '.join(map(json.dumps, labels))}"
        forms = [{"regex": "|".join(labels)}, {"grammar": ebnf}]
        await self._answer_one_of(labels, self._random.choice(forms))
        return "large regexes and EBNF grammars"

    async def leave(self) -> str:
        act = self._random.choice([self.many_tools, self.huge_choice, self.slow_grammar])
        with suppress(TimeoutError):
            async with asyncio.timeout(self._random.uniform(0.1, 1.5)):
                return await act()
        return LEAVERS

    async def _call_one_of(self, count: int) -> None:
        tools = unseen.tools(count)
        await self.called(tools, *unseen.call_to(self._random.choice(tools)), per_step=8)

    async def _answer_one_of(self, labels: list[str], form: Json) -> None:
        cue = self._server.cue(label := self._random.choice(labels), per_step=8)
        body = {"messages": [{"role": "user", "content": cue}], "structured_outputs": form}
        (choice,) = (await self.send(CHAT, body))["choices"]
        if choice["message"]["content"] != label:
            raise WrongReplyError(f"an answer differs from its script: {choice}")
