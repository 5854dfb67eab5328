"""Signals and a dying engine. Each test spends a server, so each checks all that it can."""

import json
import os
import re
import signal
import ssl
import subprocess
from contextlib import suppress
from pathlib import Path

import httpx
import psutil
import pytest

from tests.kit.server import SPAWNED, renewing, running
from tests.server.helpers import (
    FINISHES,
    GENERATING,
    asking,
    error_of,
    family_of,
    is_gone,
    started,
    wait_until,
)

SLOW = {"REPLAY_STEP_MS": "20"}
STORY = " ".join(["word"] * 150)
CONFIG = """\
api-key: dummy-one
log-format: json
enable-log-requests: true
max-log-len: 30
disable-access-log-for-endpoints: /models
disable-log-stats: false
engine-timeout: 5
max-logprobs: 3
middleware: starlette.middleware.gzip.GZipMiddleware
"""
KEY = {"x-api-key": "dummy-one"}


def endless_requests(server):
    cue, outputs = server.cue("word " * 50_000), "toolwire_first_output_seconds_count"
    before = server.metric(outputs)
    sent = {
        (dialect, stream): started(server, *asking(dialect, cue, stream=stream), KEY)
        for dialect in GENERATING
        for stream in (True, False)
    }
    wait_until(lambda: server.metric(outputs) == before + len(sent))
    return sent


def check_each_ends_with_an_error(sent, code):
    for (dialect, stream), connection in sent.items():
        response = connection.getresponse()
        if stream:
            events = response.read().decode()
            assert '"error":{' in "".join(events.split("\n\n")[-3:]), dialect
            assert not any(finish in events for finish in FINISHES), dialect
        else:
            expected = (
                ("anthropic", "overloaded_error") if dialect == "messages" else ("openai", code)
            )
            assert (response.status, error_of(response)) == (503, expected)


def signal_group(server, number):
    """As a terminal does."""
    group = os.getpgid(server.process.pid)
    for process in [server.process, *family_of(server)]:
        if os.getpgid(process.pid) == group:
            process.send_signal(number)


def engines_of(server):
    return [process for process in family_of(server) if "EngineCor" in process.name()]


def test_ctrl_c_lets_open_requests_finish_until_the_timeout(stand_in):
    with running(stand_in("hermes"), "--shutdown-timeout", "4", env=SLOW) as server:
        endless, family = endless_requests(server), family_of(server)
        short = server.send("POST", *asking("chat", server.cue("word " * 40), stream=True))
        signal_group(server, signal.SIGINT)
        wait_until(lambda: server.send("GET", "/health").status == 503)
        assert server.send("GET", "/health/live").status == 200
        refused = server.send("POST", *GENERATING["chat"])
        assert (refused.status, error_of(refused)) == (503, ("openai", "shutting_down"))
        assert refused.headers["Retry-After"]
        assert b'"finish_reason":"stop"' in short.read()
        check_each_ends_with_an_error(endless, "shutting_down")
        assert server.process.wait(120) == 0
        wait_until(lambda: all(map(is_gone, family)))
        assert "Traceback" not in server.log()


def write_certificate(folder):
    """Returns a context that trusts this certificate alone."""
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return ssl.create_default_context(cafile=folder / "cert.pem")


def test_sigterm_ends_a_tls_server_as_soon_as_its_streams_have_finished(stand_in, tmp_path):
    def is_ready():
        with suppress(httpx.TransportError):
            return httpx.get(f"{url}/health", verify=trust, trust_env=False).is_success

    trust = write_certificate(tmp_path)
    flags = ["--ssl-certfile", tmp_path / "cert.pem", "--ssl-keyfile", tmp_path / "key.pem"]
    flags += ["--enable-ssl-refresh", "--shutdown-timeout", "3000"]
    with running(stand_in("hermes"), *flags, env=SLOW, wait=False) as server:
        url = server.url.replace("http", "https")
        wait_until(is_ready, 600)
        trust = write_certificate(tmp_path)
        wait_until(is_ready)
        path, body = asking("chat", server.cue(STORY), stream=True)
        options = {"verify": trust, "trust_env": False, "timeout": 120}
        with httpx.stream("POST", url + path, json=body, **options) as response:
            family = family_of(server)
            for process in server.process, *family:  # As systemd does.
                process.terminate()
            lines = [line for line in response.iter_lines() if line.startswith("data: {")]
        choices = [json.loads(line[6:])["choices"][0] for line in lines]
        assert "".join(choice["delta"].get("content", "") for choice in choices) == STORY
        assert choices[-1]["finish_reason"] == "stop"
        assert server.process.wait(120) == 0
        wait_until(lambda: all(map(is_gone, family)))


@pytest.mark.xdist_group("configured")
class TestAConfiguredServer:
    @pytest.fixture(scope="class")
    @classmethod
    def servers(cls, stand_in, tmp_path_factory):
        config = tmp_path_factory.mktemp("config") / "serve.yaml"
        config.write_text(CONFIG)
        with renewing(lambda: running(stand_in("hermes"), "--config", config, env=SLOW)) as servers:
            yield servers

    @pytest.fixture
    def server(self, servers):
        return servers()

    def test_middleware_is_honoured(self, server):
        response = server.send("GET", "/metrics", None, {"Accept-Encoding": "gzip"})
        assert response.headers["Content-Encoding"] == "gzip"

    def test_the_log_is_json_and_holds_no_key(self, server):
        chat, body = GENERATING["chat"]
        server.send("GET", "/models", None, KEY | {"X-Request-Id": "quiet"}).read()
        server.send("POST", chat, body, {"x-api-key": "dummy-wrong"}).read()
        server.send("POST", chat, body, KEY | {"X-Request-Id": "logged"}).read()
        wait_until(lambda: '"logged"' in server.log())
        lines = [json.loads(line) for line in server.log().splitlines() if line.startswith("{")]
        by_id = {line.get("request_id"): line for line in lines}
        expected = {"path": chat, "status": 200, "outcome": "ok", "body": json.dumps(body)[:30]}
        assert expected.items() <= by_id["logged"].items()
        assert "quiet" not in by_id
        assert any(line["name"].startswith("vllm.") for line in lines)
        assert "dummy-" not in server.log()

    def test_the_http_process_holds_no_torch_vllm_or_xgrammar(self, server):
        custom = {
            "type": "custom",
            "name": "say",
            "format": {"type": "grammar", "definition": 'start: "a"'},
        }
        assert (
            server.send("POST", "/v1/responses", {"input": "Hi", "tools": [custom]}, KEY).status
            == 200
        )
        mapped = Path(f"/proc/{server.process.pid}/maps").read_text()
        assert "tokenizers" in mapped and not re.findall(r"/(?:torch|vllm|xgrammar)/", mapped)

    def test_what_the_engine_could_not_take_is_refused(self, server):
        reply = server.chat(KEY, **GENERATING["chat"][1], logprobs=True, top_logprobs=4)
        assert (reply.status, reply.error["param"]) == (400, "logprobs")

    def test_a_frozen_engine_fails_health_and_requests_until_it_goes_on(self, server):
        endless, [engine] = endless_requests(server), engines_of(server)
        engine.suspend()
        try:
            check_each_ends_with_an_error(endless, "engine_error")
            assert [server.send("GET", path).status for path in ("/health", "/health/live")] == [
                503
            ] * 2
            assert server.chat(KEY, **GENERATING["chat"][1]).status == 503
        finally:
            engine.resume()
        wait_until(lambda: server.send("GET", "/health").status == 200)
        wait_until(lambda: not server.running_requests())
        assert server.chat(KEY, **GENERATING["chat"][1]).finish == "stop"

    def test_when_the_engine_dies_requests_fail_and_so_does_the_process(self, server):
        endless, family = endless_requests(server), family_of(server)
        [engine] = engines_of(server)
        engine.kill()
        check_each_ends_with_an_error(endless, "engine_error")
        for path in "/health", "/health/live":
            with suppress(ConnectionError):
                assert server.send("GET", path).status == 503
        assert server.process.wait(120) == 1
        assert "the engine has died" in server.log()
        wait_until(lambda: all(map(is_gone, family)))


def test_a_long_load_is_no_failure_and_sigkill_leaves_no_engine(stand_in):
    def spawned():
        with suppress(psutil.NoSuchProcess):  # Imports run commands that end at once.
            return [each for each in family_of(server) if "spawn_main" in " ".join(each.cmdline())]

    with running(stand_in("hermes"), env=SPAWNED, wait=False) as server:
        [engine] = wait_until(spawned, 600)
        engine.suspend()
        try:
            assert server.send("GET", "/health/live").status == 200
            assert server.send("GET", "/health").status == 503
            assert server.send("GET", "/metrics").status == 200
            early = server.send("POST", *GENERATING["chat"])
            assert (early.status, error_of(early)) == (503, ("openai", "not_ready"))
            family = family_of(server)
            server.process.kill()
            wait_until(lambda: all(map(is_gone, family)))
        finally:
            if not is_gone(engine):
                engine.kill()
