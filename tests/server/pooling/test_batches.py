"""Requests share batches. The model is scripted: a vector holds its input's length."""

import json
import queue
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import numpy
import pytest

from tests.kit.embedders import MINILM, post, serving_pooled
from toolwire.models.engines.pooling.base import PoolerFacts
from toolwire.models.request.errors import EngineError

POISON = 103  # The id of [MASK].


class Stepped:
    """Shows each batch, and then waits to be let go."""

    name = "stepped"

    def __init__(self, *_):
        self.shown, self.allowed = queue.Queue(), queue.Queue()

    def load(self):
        return PoolerFacts(max_length=256, width=1, batch_tokens=120)

    def pool(self, inputs):
        self.shown.put([len(each.ids) for each in inputs])
        self.allowed.get(timeout=60)
        if any(POISON in each.ids for each in inputs):
            raise EngineError("it chokes")
        return numpy.array([[len(each.ids)] for each in inputs], numpy.float32)

    def next_batch(self):
        self.allowed.put(None)
        return self.shown.get(timeout=60)

    def health(self):
        return "ready"

    def close(self):
        pass


@pytest.fixture(scope="module")
def started():
    with serving_pooled(MINILM, "--api-key", "one", "two", engine=Stepped) as server:
        yield server


@pytest.fixture
def server(started):
    """Its engine is busy with a first request, so that the others gather."""
    with ThreadPoolExecutor(40) as started.threads:
        started.engine.allowed = queue.Queue()
        ask(started, "first")
        assert started.engine.shown.get(timeout=60) == [3]
        yield started
        started.engine.allowed.put(None)
    assert started.engine.shown.empty()


def ask(server, given, key="one"):
    headers, body = {"Authorization": f"Bearer {key}"}, {"input": given, "use_activation": False}
    return server.threads.submit(post, server, "/v1/embeddings", headers, **body)


def until_waiting(server, count):
    deadline = time.monotonic() + 60
    while server.embedder.batches.waiting != count:
        assert time.monotonic() < deadline
        time.sleep(0.005)


def lengths(asked):
    return [each["embedding"][0] for each in asked.result()[1]["data"]]


def test_requests_of_all_keys_share_a_batch(server):
    asked = [ask(server, "a " * (n % 2), ("one", "two")[n % 2]) for n in range(32)]
    until_waiting(server, 32)
    assert len(server.engine.next_batch()) == 32
    server.engine.allowed.put(None)
    assert [*map(lengths, asked)] == [[2], [3]] * 16


@pytest.mark.parametrize("key", ["one", "two"])
def test_one_text_does_not_wait_for_another_requests_many(server, key):
    many = ask(server, ["a", "a a"] * 100)
    until_waiting(server, 1)
    one = ask(server, "a a a", key)
    until_waiting(server, 2)
    assert sorted(set(server.engine.next_batch())) == [4, 5]
    server.engine.next_batch()
    assert (lengths(one), many.done()) == ([5], False)
    for _ in range(4):
        last = server.engine.next_batch()
    assert set(last) == {3}


def test_a_client_that_leaves_frees_its_work(server):
    body = json.dumps({"input": ["a"] * 2000}).encode()
    head = b"POST /v1/embeddings HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer one\r\n"
    with socket.create_connection(("127.0.0.1", server.port)) as line:
        line.sendall(head + b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        until_waiting(server, 1)
    until_waiting(server, 0)
    ask(server, "a a")
    until_waiting(server, 1)
    assert server.engine.next_batch() == [4]


def test_an_input_that_fails_the_engine_fails_only_its_request(server):
    bad = ask(server, ["a", "[MASK]"])
    until_waiting(server, 1)
    good = ask(server, "a a")
    until_waiting(server, 2)
    assert [sorted(server.engine.next_batch()) for _ in range(3)] == [[3, 3, 4], [3, 3], [4]]
    server.engine.allowed.put(None)
    assert (bad.result()[0], lengths(good)) == (500, [4])
