"""A server that was started without flags: access, connections, metrics and the log."""

import json
import socket
import threading
import uuid

import pytest

from tests.kit.client import tool
from tests.kit.engines import also_on_vllm
from tests.kit.in_process import serving
from tests.kit.scripted import ScriptedEngine
from tests.server.helpers import (
    GENERATING,
    USER,
    asking,
    error_of,
    started,
    wait_until,
)

CHAT, BODY = GENERATING["chat"]


def raw_exchange(server, data):
    with socket.create_connection(("127.0.0.1", server.port), timeout=120) as connection:
        connection.sendall(data)
        return connection.recv(1 << 16)


@pytest.mark.parametrize("dialect", GENERATING)
@pytest.mark.parametrize("origin", ["https://page.test", "null", "http://127.0.0.1:1", "http://["])
def test_a_foreign_web_page_cannot_generate(hermes, dialect, origin):
    headers = {"Origin": origin, "Content-Type": "text/plain"}
    response = hermes.send("POST", *GENERATING[dialect], headers)
    assert response.status == 403
    assert "access-control-allow-origin" not in response.headers
    assert error_of(response)[0] == ("anthropic" if dialect == "messages" else "openai")


def test_only_an_address_counts_as_the_servers_own_origin(hermes):
    assert hermes.send("POST", CHAT, BODY, {"Origin": hermes.url}).status == 200
    renamed = {"Origin": "http://page.test:8000", "Host": "page.test:8000"}
    assert hermes.send("POST", CHAT, BODY, renamed).status == 403


@pytest.mark.parametrize("host", ["page.test:8000", "127.0.0.1.page.test", "localhost.test", "["])
def test_a_foreign_name_for_this_machine_is_refused_on_every_route(hermes, host):
    paths = [
        "/v1/models",
        "/v1/responses/resp_1",
        "/metrics",
        "/health",
        "/openapi.json",
        "/version",
    ]
    for method, path, body in [("POST", CHAT, BODY), *(("GET", path, None) for path in paths)]:
        response = hermes.send(method, path, body, {"Host": host})
        assert (response.status, error_of(response)) == (403, ("openai", "host_not_allowed"))


@pytest.mark.parametrize("host", ["LocalHost:1", "[::1]:1", "a.localhost", "host.docker.internal"])
def test_the_machines_own_names_are_served(hermes, host):
    assert hermes.send("GET", "/v1/models", None, {"Host": host}).status == 200


def test_a_form_from_curl_is_served(hermes):
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert hermes.send("POST", CHAT, BODY, form).status == 200


@also_on_vllm
def test_a_client_that_offers_http2_is_served(hermes):
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    assert hermes.chat(offer, messages=USER).finish == "stop"


def test_a_large_body_is_refused_before_it_is_sent(hermes):
    head = b"POST /v1/messages HTTP/1.1\r\nHost: [::1]\r\nContent-Length: 99000000000\r\n"
    assert raw_exchange(hermes, head + b"Expect: 100-continue\r\n\r\n").startswith(b"HTTP/1.1 413")


def test_a_client_that_sends_it_anyway_gets_the_refusal(hermes):
    response = hermes.send("POST", CHAT, b" " * (33 << 20))
    assert (response.status, error_of(response)) == (413, ("openai", "request_too_large"))


@pytest.mark.parametrize("headers", [b"X: " + b"a" * 70_000, b"X: a\r\n" * 300 + b"\r\n"], ids=len)
def test_headers_are_bounded(hermes, headers):
    assert raw_exchange(hermes, b"GET /health HTTP/1.1\r\n" + headers).startswith(b"HTTP/1.1 400")


@pytest.mark.parametrize(
    "fields",
    [
        {"logit_bias": dict.fromkeys(range(1025), 1)},
        {"stop_token_ids": list(range(128)), "min_tokens": 1, "ignore_eos": True},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_what_would_end_a_gpu_worker_is_refused(hermes, fields):
    reply = hermes.chat(messages=USER, max_tokens=2, **fields)
    assert (reply.status, reply.error["param"]) == (400, next(iter(fields)))


def test_the_most_stop_tokens_are_served(on_vllm):
    assert on_vllm.chat(messages=USER, stop_token_ids=list(range(40_000, 40_100))).finish == "stop"


def test_the_limits_sit_above_a_long_session(hermes):
    tools = [tool(f"tool_{index}", path="string") for index in range(300)]
    history = [*USER, {"role": "assistant", "content": "Go on."}] * 2000
    stops = [f"Observation {index}:" for index in range(32)]
    reply = hermes.chat(messages=[*history, *USER], tools=tools, tool_choice="none", stop=stops)
    assert reply.finish == "stop"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("dialect", GENERATING)
def test_requests_are_counted_by_dialect_and_outcome(hermes, dialect, stream):
    def counts():
        wait_until(lambda: not hermes.metric("toolwire_open_requests"))
        series = [("toolwire_first_output_seconds_count", {})]
        series += [("toolwire_request_seconds_count", {"outcome": "ok"})]
        series += [("toolwire_requests_total", {"outcome": o}) for o in ("ok", "client_error")]
        return [hermes.metric(name, dialect=dialect, **labels) for name, labels in series]

    before = counts()
    hermes.send("POST", *asking(dialect, "Hi", stream=stream)).read()
    hermes.send("POST", *asking(dialect, "Hi", stream=stream, temperature=9)).read()
    assert counts() == [count + 1 for count in before]


@pytest.mark.parametrize("is_sent_whole", [False, True])
def test_a_client_that_leaves_is_no_error(hermes, is_sent_whole):
    before = hermes.metric("toolwire_requests_total", outcome="disconnected")
    headers = {} if is_sent_whole else {"Content-Length": "9999"}
    connection = started(hermes, CHAT, BODY | {"ignore_eos": True}, headers)
    wait_until(lambda: hermes.metric("toolwire_open_requests") == 1)
    connection.close()
    wait_until(lambda: not hermes.metric("toolwire_open_requests"))
    assert hermes.metric("toolwire_requests_total", outcome="disconnected") == before + 1


def test_an_error_inside_a_stream_is_counted_as_one(hermes):
    before = hermes.metric("toolwire_requests_total", outcome="server_error")
    cue = hermes.cue('Well. <tool_call>\n{"name": "undeclared", "arguments": {}}\n</tool_call>')
    reply = hermes.chat(
        messages=[{"role": "user", "content": cue}], tools=[tool("ls")], stream=True
    )
    assert (reply.status, reply.error["code"]) == (200, "engine_error")
    wait_until(lambda: hermes.metric("toolwire_requests_total", outcome="server_error") > before)


def test_labels_hold_no_client_text(on_vllm):
    on_vllm.send("GET", "/v1/canary").read()
    on_vllm.send("GET", "/v1/models/canary").read()
    on_vllm.chat(messages=USER, model="canary", tools=[tool("canary")])
    page = on_vllm.send("GET", "/metrics").read().decode()
    assert "canary" not in page
    for name in "vllm:num_requests_running", "toolwire_grammar_seconds", "toolwire_cache_lookups":
        assert name in page


@also_on_vllm
def test_a_request_has_one_log_line_without_its_text(hermes):
    messages = [{"role": "user", "content": f"private words {hermes.cue('secret answer')}"}]
    mine = f"mine-{uuid.uuid4()}"
    response = hermes.send("POST", CHAT, {"messages": messages}, {"X-Request-Id": mine})
    assert response.headers["X-Request-Id"] == mine
    usage = json.load(response)["usage"]
    hermes.chat(messages=messages, tools=[tool("private words")])
    [line] = wait_until(lambda: [x for x in hermes.log().splitlines() if mine in x])
    assert f"path={CHAT} status=200 outcome=ok" in line
    assert f"completion_tokens={usage['completion_tokens']}" in line
    assert "private words" not in hermes.log()
    assert "secret answer" not in hermes.log()


def test_client_text_cannot_forge_a_log_line(hermes):
    response = hermes.send("GET", "/a%0Aforged%1B[2J?key=in-query", None, {"X-Request-Id": "a b=c"})
    given = response.headers["X-Request-Id"]
    assert given.startswith("req_")
    [line] = wait_until(lambda: [x for x in hermes.log().splitlines() if given in x])
    assert "path=/a%0Aforged%1B%5B2J status=404" in line


def test_a_prompt_is_not_prepared_further_once_its_client_has_left(stand_in):
    """The engine reads a tool's grammar before the prompt is made, and checks the whole after."""
    is_reading, may_go_on, checked = threading.Event(), threading.Event(), []

    class Slow(ScriptedEngine):
        def to_ebnf(self, syntax, source):
            is_reading.set()
            may_go_on.wait(120)
            return super().to_ebnf(syntax, source)

        def check_grammar(self, grammar):
            checked.append(grammar)

    def offering(name):
        grammar = {"type": "grammar", "syntax": "lark", "definition": 'start: "a"'}
        return {"input": "Hi", "tools": [{"type": "custom", "name": name, "format": grammar}]}

    def disconnected():
        return server.metric("toolwire_requests_total", outcome="disconnected")

    with serving(stand_in("hermes"), scripted=Slow) as server:
        before, connection = disconnected(), started(server, "/v1/responses", offering("leaves"))
        assert is_reading.wait(120)
        connection.close()
        wait_until(lambda: disconnected() > before)
        may_go_on.set()
        assert server.send("POST", "/v1/responses", offering("stays")).status == 200
    assert any("stays" in grammar for grammar in checked)
    assert not any("leaves" in grammar for grammar in checked)
