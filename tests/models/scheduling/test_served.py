"""What a client and an operator see of a held turn."""

import json
import re
from contextlib import closing, contextmanager

import pytest

from tests.kit.in_process import serving
from tests.server.helpers import GENERATING, asking, started, wait_until

SMALL_CACHE = "--num-gpu-blocks-override", "100", "--sse-keep-alive-interval", "0.05"


def long(name):
    return f"{name}:" + " word" * 4000


@pytest.fixture(scope="module")
def server(stand_in):
    with serving(stand_in("hermes"), *SMALL_CACHE) as client:
        yield client


@contextmanager
def filled(server, name):
    wait_until(lambda: not server.running_requests())
    with closing(started(server, *asking("chat", long(name), ignore_eos=True))) as connection:
        wait_until(lambda: server.running_requests() == 1)
        yield connection


@contextmanager
def held(server, dialect, name, **fields):
    """Its response, which has begun with nothing but keep-alives."""
    path, body = asking(dialect, long(name) + server.cue("Hello."), stream=True, **fields)
    connection = started(server, path, body, {"X-Request-Id": name})
    with closing(connection), closing(connection.getresponse()) as response:
        assert (response.status, server.running_requests()) == (200, 1)
        yield response


def logged(server, name):
    return wait_until(lambda: re.search(f"request_id={name} .*", server.log()))[0]


@pytest.mark.parametrize("dialect", GENERATING)
def test_a_held_stream_is_kept_alive_and_then_served(server, dialect):
    before = server.metric("toolwire_held_seconds_count")
    with filled(server, f"before {dialect}") as blocker, held(server, dialect, dialect) as response:
        assert all(b"Hello" not in response.readline() for _ in range(12))
        short = server.chat(messages=[{"role": "user", "content": server.cue("At once.")}])
        assert (short.content, server.running_requests()) == ("At once.", 1)
        blocker.close()
        assert b"Hello" in response.read()
    assert re.search(r"outcome=ok .*held_seconds=\d", logged(server, dialect))
    assert server.metric("toolwire_held_seconds_count") > before


def test_a_client_that_leaves_frees_its_place(server):
    with filled(server, "stays"):
        with held(server, "chat", "leaves"):
            pass
        assert "outcome=disconnected" in logged(server, "leaves")
        # It would not fit behind the one that has left.
        beside = server.chat(messages=[{"role": "user", "content": " other" * 1000}])
        assert beside.finish == "stop"


def test_a_turn_and_all_its_choices_start_after_the_longest_hold(stand_in):
    with serving(stand_in("hermes"), *SMALL_CACHE, "--max-hold", "0.3") as server:
        with filled(server, "stays"):
            body = asking("chat", long("waits"), n=3)
            reply = json.load(server.send("POST", *body, {"X-Request-Id": "waits"}))
        assert len(reply["choices"]) == 3
        assert float(re.search(r"held_seconds=(\S+)", logged(server, "waits"))[1]) >= 0.3


def told_size(server):
    return int(re.search(r"The KV cache holds (\d+) tokens", server.log())[1])


def test_the_size_of_vllms_cache_is_known(on_vllm):
    assert told_size(on_vllm) == pytest.approx(4_000_000, rel=0.01)


def test_so_is_that_of_a_remote_one(on_remote):
    assert told_size(on_remote) == pytest.approx(4_000_000, rel=0.01)
