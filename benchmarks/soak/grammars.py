"""Clients that bring grammars which the server has not seen, some of them huge."""

import asyncio
import json
import random
from contextlib import suppress

import aiohttp

from benchmarks import unseen
from benchmarks.soak.clients import WrongReplyError, check
from benchmarks.soak.dialects import CHAT, Answer, read_chat
from tests.kit.client import Json
from tests.kit.server import Server

LEAVERS = "clients that leave during a compile"


class GrammarClients:
    def __init__(self, server: Server, session: aiohttp.ClientSession, seed: int) -> None:
        self._server, self._session, self._random = server, session, random.Random(seed)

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
        name, arguments = unseen.call_to(self._random.choice(tools))
        call = json.dumps({"name": name, "arguments": arguments})
        answer = await self._ask(f"<tool_call>\n{call}\n</tool_call>", tools=tools)
        check(answer, Answer("", name, json.dumps(arguments), is_finished=True))

    async def _answer_one_of(self, labels: list[str], form: Json) -> None:
        label = self._random.choice(labels)
        answer = await self._ask(label, structured_outputs=form)
        if answer.text != label:
            raise WrongReplyError(f"an answer differs from its script: {answer}")

    async def _ask(self, output: str, **fields: object) -> Answer:
        cue = self._server.cue(text=output, per_step=8)
        body: Json = {"messages": [{"role": "user", "content": cue}], **fields}
        async with self._session.post(CHAT.path, json=body) as response:
            response.raise_for_status()
            return read_chat([await response.json()], "message")
