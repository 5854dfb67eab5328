"""A server with keys, CORS, a root path, and low limits."""

import json
import socket
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.kit.client import tool
from tests.kit.in_process import serving
from tests.server.helpers import (
    GENERATING,
    USER,
    asking,
    error_of,
    started,
    wait_until,
)

CHAT, BODY = GENERATING["chat"]
KEY, OTHER_KEY = {"Authorization": "Bearer dummy-one"}, {"x-api-key": "dummy-two"}
CONFIG = """\
api-key: [dummy-one, dummy-two]
allowed_origins: '["https://page.test"]'
root-path: /llm
enable-force-include-usage: true
max-body-mb: 1
max-nesting: 10
max-json-values: 1000
max-messages: 3
max-tools: 2
max-choices: 8
max-stops: 2
max-stop-length: 5
max-open-requests: 3
max-open-body-mb: 1
client-timeout: 1
"""


@pytest.fixture(scope="module")
def guarded(stand_in, tmp_path_factory):
    config = tmp_path_factory.mktemp("config") / "serve.yaml"
    config.write_text(CONFIG)
    with ExitStack() as stack:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("VLLM_API_KEY", "dummy-overridden")
            server = stack.enter_context(serving(stand_in("hermes"), "--config", config))
        yield server


@pytest.fixture
def server(guarded):
    wait_until(lambda: not guarded.metric("toolwire_open_requests"))
    return guarded


def test_every_route_needs_a_key_except_health_and_metrics(server):
    paths = json.load(server.send("GET", "/openapi.json", None, KEY))["paths"]
    routes = [(method.upper(), path) for path, methods in paths.items() for method in methods]
    routes += [(method, path.removeprefix("/v1")) for method, path in routes]
    routes += [("GET", path) for path in ("/openapi.json", "/none", "/health/../v1/models")]
    for root in "", "/llm":
        statuses = {path: server.send(method, root + path).status for method, path in routes}
        served = {path: status for path, status in statuses.items() if status != 401}
        assert served == dict.fromkeys(["/health", "/health/live", "/metrics"], 200)


def test_a_stored_response_belongs_to_its_key(server):
    made = json.load(server.send("POST", "/v1/responses", {"input": "Hi"}, KEY))["id"]
    path, again = f"/v1/responses/{made}", {"input": "And?", "previous_response_id": made}
    for key, status in (OTHER_KEY, 404), (KEY, 200):
        for request in (
            ("GET", path, None),
            ("POST", "/v1/responses", again),
            ("DELETE", path, None),
        ):
            with server.send(*request, key) as response:
                assert (response.status, bool(response.read())) == (status, True)


@pytest.mark.parametrize("dialect", GENERATING)
def test_either_key_works_in_either_header(server, dialect):
    path, body = GENERATING[dialect]
    placeholder_too = {"Authorization": "Bearer unused", **OTHER_KEY}
    for headers in KEY, OTHER_KEY, {"Authorization": "bearer dummy-two"}, placeholder_too:
        assert server.send("POST", path, body, headers).status == 200
    assert server.send("POST", f"/llm{path}", body, KEY).status == 200


@pytest.mark.parametrize("key", ["", "dummy-on", "dummy-one1", "dummy-overridden", "dummy-é"])
def test_a_wrong_key_is_refused_in_each_dialects_shape(server, key):
    response = server.send("POST", CHAT, BODY, {"Authorization": f"Bearer {key}"})
    assert (response.status, response.headers["WWW-Authenticate"]) == (401, "Bearer")
    assert error_of(response) == ("openai", "invalid_api_key")
    response = server.send("POST", *GENERATING["messages"], {"x-api-key": key})
    assert (response.status, error_of(response)) == (401, ("anthropic", "authentication_error"))


def test_keys_share_no_cache_and_no_stored_response(server):
    def cached(key):
        reply = server.chat(key, messages=[{"role": "user", "content": "mine alone " * 50}])
        return reply.usage["prompt_tokens_details"]["cached_tokens"]

    assert [cached(key) > 0 for key in (KEY, KEY, OTHER_KEY)] == [False, True, False]
    stored = "/v1/responses/" + json.load(server.send("POST", *GENERATING["responses"], KEY))["id"]
    assert [server.send("GET", stored, None, key).status for key in (KEY, OTHER_KEY)] == [200, 404]


def test_only_the_allowed_page_may_read_replies(server):
    asked = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "x-api-key"}
    for origin, allowed in ("https://page.test",) * 2, ("https://other.test", None):
        page = {"Origin": origin}
        replies = [server.send("POST", CHAT, BODY, page | key) for key in (KEY, {})]
        replies.append(server.send("OPTIONS", CHAT, None, page | asked))
        assert [reply.status for reply in replies] == [200, 401, 200 if allowed else 400]
        assert {reply.headers["Access-Control-Allow-Origin"] for reply in replies} == {allowed}


def nested(levels):
    return json.loads("[" * levels + "]" * levels)


def functions(count):
    return [{"type": "function", "name": f"f{index}"} for index in range(count)]


LIMITS = [
    ("chat", "--max-nesting", 10, lambda n: {"x": nested(n - 1)}),
    ("chat", "--max-messages", 3, lambda n: {"messages": USER * n}),
    ("messages", "--max-messages", 3, lambda n: {"messages": USER * n}),
    ("responses", "--max-messages", 3, lambda n: {"input": USER * n}),
    ("chat", "--max-tools", 2, lambda n: {"tools": [tool(f"f{i}") for i in range(n)]}),
    ("chat", "--max-tools", 2, lambda n: {"functions": functions(n)}),
    (
        "responses",
        "--max-tools",
        2,
        lambda n: {"tools": [{"type": "namespace", "name": "all", "tools": functions(n)}]},
    ),
    ("chat", "--max-choices", 8, lambda n: {"n": n}),
    ("chat", "--max-choices", 8, lambda n: {"n": str(n)}),
    ("completions", "--max-choices", 4, lambda n: {"prompt": ["a"] * n, "n": 2}),
    ("chat", "--max-stops", 2, lambda n: {"stop": ["x"] * n}),
    ("messages", "--max-stops", 2, lambda n: {"stop_sequences": ["x"] * n}),
    ("completions", "--max-stop-length", 5, lambda n: {"stop": "x" * n}),
    ("chat", "--max-json-values", 9, lambda n: {"x": [0] * 100 * n}),
]


@pytest.mark.parametrize(("dialect", "flag", "most", "fields"), LIMITS)
def test_a_limit_admits_its_value_and_names_its_flag_above(server, dialect, flag, most, fields):
    assert server.send("POST", *asking(dialect, "Hi", **fields(most)), KEY).status == 200
    response = server.send("POST", *asking(dialect, "Hi", **fields(most + 1)), KEY)
    assert response.status == 400
    assert flag in json.load(response)["error"]["message"]


def test_a_body_of_unstated_size_is_bounded_too(server):
    with closing(started(server, "/health", None)) as connection:
        connection.getresponse().read()
        connection.request("POST", "/v1/messages", (b" " * 65536 for _ in range(20)), KEY)
        response = connection.getresponse()
        assert (response.status, error_of(response)) == (413, ("anthropic", "request_too_large"))


@pytest.mark.parametrize(("count", "padding"), [(3, 0), (1, 600_000)], ids=["requests", "bytes"])
def test_a_full_queue_says_when_to_come_back(server, count, padding):
    before = server.metric("toolwire_requests_total", outcome="overloaded")
    body = BODY | {"x": " " * padding}
    with ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(closing(started(server, CHAT, body | {"ignore_eos": True}, KEY)))
        wait_until(lambda: server.running_requests() == count)
        response = server.send("POST", CHAT, body, KEY)
        assert (response.status, error_of(response)) == (503, ("openai", "overloaded"))
        assert int(response.headers["Retry-After"]) > 0
        assert server.send("GET", "/health").status == 200
        other = BODY | {"x": " " * (padding * 5 // 6)}  # With it, the bodies pass the limit.
        assert server.send("POST", CHAT, other, OTHER_KEY).status == 200
    wait_until(lambda: not server.metric("toolwire_open_requests"))
    wait_until(lambda: not server.running_requests())
    assert server.metric("toolwire_requests_total", outcome="overloaded") == before + 1
    assert server.send("POST", CHAT, body, KEY).status == 200


def test_a_client_that_stops_reading_is_dropped(server):
    vocabulary = json.loads(Path(server.model, "tokenizer.json").read_bytes())["model"]["vocab"]
    longest = vocabulary[max(filter(str.isascii, vocabulary), key=len)]
    cue = server.cue(tokens=[longest] * 100_000, per_step=500)
    before = server.metric("toolwire_requests_total", outcome="disconnected")
    with closing(started(server, *asking("chat", cue, stream=True, n=8), KEY)):
        wait_until(
            lambda: server.metric("toolwire_requests_total", outcome="disconnected") > before
        )
        wait_until(lambda: not server.running_requests())


@pytest.mark.parametrize("sent", [b"", b"POST /v1", b"Content-Length: 99\r\n\r\n{"], ids=len)
def test_a_client_that_stops_sending_is_dropped(server, sent):
    head = b"POST /v1/messages HTTP/1.1\r\nx-api-key: dummy-one\r\n" if b"{" in sent else b""
    with socket.create_connection(("127.0.0.1", server.port), timeout=120) as connection:
        connection.sendall(head + sent)
        assert connection.recv(100) == b""
    wait_until(lambda: not server.metric("toolwire_open_requests"))


def test_a_client_may_wait_for_longer_than_it_may_stall(server):
    with closing(started(server, CHAT, BODY | {"ignore_eos": True}, KEY)):
        with socket.create_connection(("127.0.0.1", server.port), timeout=120) as idle:
            assert idle.recv(1) == b""
        assert server.metric("toolwire_open_requests") == 1


def test_every_stream_can_be_made_to_end_with_its_usage(server):
    assert server.chat(KEY, messages=USER, stream=True, stream_options={}).usage["total_tokens"]
