"""One key's grammars on a server that other keys use too."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.kit.client import tool
from tests.models.engines.remote.kit import GENERATE, Relay, in_front_of, say
from tests.server.dialects.kit import call
from tests.server.dialects.responses.kit import custom
from tests.server.helpers import wait_until

ONE, OTHER = ({"Authorization": f"Bearer dummy-{name}"} for name in "ab")
MANY = [tool(f"tool_{n}", **{f"key_{n}_{k}": "integer" for k in range(4)}) for n in range(300)]


@pytest.fixture(scope="module")
def shared(on_remote):
    with (
        Relay(on_remote.vllm) as relay,
        in_front_of(relay.vllm, relay.url, "--api-key", "dummy-a", "dummy-b") as server,
    ):
        yield server, relay


def call_to(number, value):
    return call(f"tool_{number}", **{f"key_{number}_{k}": value for k in range(4)})


def test_tools_beyond_the_limit_are_named_in_the_grammar_and_checked_here(shared):
    server, relay = shared
    assert say(server, call_to(299, 1), tools=MANY, headers=ONE).calls
    assert "key_299" not in json.dumps(relay.tasks[-1][1]["sampling_params"])
    assert say(server, call_to(299, "x"), tools=MANY, headers=ONE).status == 422
    assert say(server, call_to(0, "x"), tools=MANY, headers=ONE).status == 500
    assert say(server, call("rm_all"), tools=MANY, headers=ONE).status == 500


def test_strict_and_custom_tools_come_first(shared):
    server, _ = shared
    *tools, last = ({"type": "function"} | one["function"] for one in MANY)
    tools += [last | {"strict": True}, custom(r"\d+", "regex")]
    tools = [{"strict": False} | one if one["type"] == "function" else one for one in tools]
    for script in call_to(299, "x"), call("apply_patch", input="x"):
        body = {"input": server.cue(script), "tools": tools}
        assert server.send("POST", "/v1/responses", body, ONE).status == 500


def test_a_single_key_gets_its_whole_grammar(on_remote):
    assert say(on_remote, call_to(299, "x"), tools=MANY).status == 500


def test_a_key_has_one_new_grammar_under_way_and_holds_up_no_other(shared):
    server, relay = shared
    held, compiled = [], threading.Event()

    def compiling(path, body):
        if path == GENERATE and body["sampling_params"]["max_tokens"] == 77:
            held.append(body)
            compiled.wait(60)

    def bring(number):
        long = {"grammar": f'root ::= "Hello." # {number}{"x" * 900_000}'}  # So is its turn.
        return say(server, structured_outputs=long, max_tokens=77, headers=ONE).content

    relay.answer = compiling
    with ThreadPoolExecutor(3) as pool:
        replies = pool.map(bring, range(3))
        try:
            wait_until(lambda: held)
            assert say(server, tools=[tool("mine")], headers=OTHER).content == "Hello."
            assert len(held) == 1
        finally:
            compiled.set()
        assert list(replies) == ["Hello."] * 3
