"""A local engine that dies in mid-reply. remote/test_failover.py has the same for servers."""

import asyncio
import json
import time
from contextlib import aclosing

import pytest

from tests.kit.client import tool
from tests.kit.in_process import serving
from tests.kit.pictures import chat_part, plain, text_part
from tests.kit.scripted import ScriptedEngine
from tests.server.dialects.kit import call
from toolwire.models.request.errors import EngineUnavailableError, TaskLostError

TOOLS, GIVEN = [tool("note", text="string")], {"text": "日本語 🦉"}
WRITTEN = json.dumps({"name": "note", "arguments": GIVEN}, ensure_ascii=False)
CALL = f"<tool_call>\n{WRITTEN}\n</tool_call>"


class Mortal(ScriptedEngine):
    """It is lost after so many steps as each of its `lives` says, for `pause` seconds."""

    lives, pause, back_at, delay = (), 0.0, 0.0, 0.0

    def health(self):
        return "frozen" if time.monotonic() < self.back_at else "ready"

    async def generate(self, task):
        if self.health() != "ready":
            raise EngineUnavailableError("it has stopped")
        self.tasks.append(task)
        await asyncio.sleep(self.delay)
        left, *self.lives = self.lives or [-1]
        async with aclosing(super().generate(task)) as steps:
            async for step in steps:
                if (left := left - 1) == -1:
                    self.back_at = time.monotonic() + self.pause
                    raise TaskLostError("it has stopped")
                yield step


@pytest.fixture(scope="module")
def restarted(stand_in):
    with serving(stand_in("hermes"), scripted=Mortal, restarts=True, restart_wait=1) as server:
        yield server


def ask(server, script, *lives, pause=0.0, shown=(), **fields):
    engine = server._engine
    engine.lives, engine.pause, engine.back_at, engine.tasks = lives, pause, 0, []
    content = [*shown, text_part(server.cue(script, goes_on=True))]
    return server.chat(messages=[{"role": "user", "content": content}], **fields), engine.tasks


def test_a_call_goes_on_from_any_token_also_within_a_character(restarted):
    count = ask(restarted, CALL, tools=TOOLS)[0].usage["completion_tokens"]
    for cut in range(count):
        reply, (first, second) = ask(restarted, CALL, cut, tools=TOOLS, stream=True)
        assert [json.loads(made["arguments"]) for made in reply.calls] == [GIVEN]
        assert (reply.usage["completion_tokens"], second.written) == (count, cut)
        assert reply.usage["prompt_tokens"] == len(first.prompt)


def test_the_grammar_holds_the_rest(restarted):
    reply, tasks = ask(restarted, call("note", text=1), 10, tools=TOOLS)
    assert "rejected the script" in reply.error["message"] and len(tasks) == 2


def test_limits_count_what_was_written_before(restarted):
    reply, tasks = ask(restarted, "a b c d e f g h i j", 2, 3, max_tokens=8, min_tokens=4)
    assert [(t.sampling.max_tokens, t.sampling.min_tokens) for t in tasks] == [
        (8, 4),
        (6, 2),
        (3, 0),
    ]
    assert (reply.content, reply.finish) == ("a b c d e f g h", "length")


def test_the_replys_own_tokens_are_not_counted_as_a_cached_prompt(restarted):
    usage = ask(restarted, "word " * 300, 250)[0].usage
    assert usage["prompt_tokens_details"]["cached_tokens"] <= usage["prompt_tokens"]


def test_a_turn_waits_for_a_restart_but_not_for_ever(restarted):
    assert ask(restarted, "a b c", 1, pause=0.3)[0].content == "a b c"
    before = restarted.metric("toolwire_failovers_total", outcome="lost")
    assert ask(restarted, "a b c", 1, pause=600)[0].status == 503
    assert restarted.metric("toolwire_failovers_total", outcome="lost") == before + 1


def test_a_long_turn_outlives_any_number_of_deaths_that_lie_apart(stand_in):
    story = " ".join(map(str, range(200)))
    with serving(stand_in("hermes"), scripted=Mortal, restarts=True, restart_wait=600) as server:
        assert ask(server, story, 100, 100, 100, 100, 100)[0].content == story
        assert ask(server, story, 100, 99, 99)[0].status == 503
        assert ask(server, story, 1, 0)[0].status == 503


def test_a_turn_that_only_waited_is_excused_twice(stand_in):
    with serving(stand_in("hermes"), scripted=Mortal, restarts=True, restart_wait=0.1) as server:
        server._engine.delay = 0.05
        assert ask(server, "a b c", 1, 0, 0)[0].content == "a b c"
        assert ask(server, "a b c", 1, 0, 0, 0)[0].status == 503


def test_an_engine_that_nobody_restarts_is_not_waited_for(stand_in):
    with serving(stand_in("hermes"), scripted=Mortal, restart_wait=600) as server:
        assert ask(server, "a b c", 1, pause=600)[0].status == 503


def test_images_go_along(seeing_stand_in):
    with serving(seeing_stand_in("qwen"), scripted=Mortal, max_length=4096) as server:
        reply, (first, second) = ask(server, "It is red.", 2, shown=[chat_part(plain())])
        assert "It is red." in reply.reasoning + reply.content
        assert second.images == first.images != () and second.prompt[:-2] == first.prompt
