import json
import re
import socket

import pytest

from tests.cli.check.mocks import Raw, mock_server, trial_of
from toolwire.cli.check.trials import TRIALS
from toolwire.parsers import Call, load_format, write_calls

ALL_PASSED = f"{2 * len(TRIALS)} of {2 * len(TRIALS)} replies passed."


def test_a_right_server_passes_and_the_output_is_plain(check):
    with mock_server() as server:
        status, out, progress = check(server.url)
    assert status == 0 and ALL_PASSED in out and len(TRIALS) >= 20
    assert re.findall(r"^(\S+) +ok +ok$", progress, re.M) == [trial.name for trial in TRIALS]
    assert not re.search("[\x1b\r]", out + progress)
    assert [body["stream"] for body in server.requests] == [False, True] * len(TRIALS)
    assert {body["model"] for body in server.requests} == {"one"}


def test_our_own_server_passes(check, qwen_xml):
    def relayed(_, body):
        """Only the cue of a right answer is added on the way."""
        trial = trial_of(body)
        calls = [Call(name, json.dumps(values, ensure_ascii=False)) for name, values in trial.calls]
        text = write_calls(load_format("qwen-xml"), calls) if calls else f"So: {trial.says}"
        body["messages"][0]["content"] += " " + qwen_xml.cue(f"Hm.\n</think>\n\n{text}", per_step=4)
        response = qwen_xml.send("POST", "/v1/chat/completions", body)
        return Raw(response.status, response.read().decode(), response.headers["Content-Type"])

    with mock_server(relayed, models=[qwen_xml.model]) as server:
        status, out, _ = check(server.url, "--api-key", "dummy")
    assert status == 0 and ALL_PASSED in out, out
    out = check(qwen_xml.url, "--api-key", "dummy", "--only", "simple", "--output-format=json")[1]
    assert json.loads(out)["model"] == qwen_xml.model


def test_the_second_turn_sends_the_servers_own_call_back(check):
    with mock_server() as server:
        check(server.url, "--only", "simple,second-turn")
    _, turn, result = server.requests[-1]["messages"]
    assert turn["tool_calls"][0]["id"] == result["tool_call_id"] == "id0"


def test_the_report_says_what_failed_where_and_why(check):
    def spoil(reply, body):
        reply["finish"] = "stop" if body["stream"] else reply["finish"]

    with mock_server(spoil) as server:
        status, out, progress = check(server.url, "--only", "simple", "--only", "no-call-needed")
    assert status == 1 and re.search(r"^simple +ok +SERVER$", progress, re.M)
    assert out.startswith("The server's faults:\n\n  Wrong finish_reason\n    Agents run calls")
    assert "- simple (streamed): it is 'stop' in a reply with calls" in out
    assert "3 of 4 replies passed. The server's faults: 1." in out


@pytest.mark.parametrize("prefix", ["", "/v1"])
@pytest.mark.parametrize("given", ["", "/", "/v1", "/v1/", "/v1/chat/completions"])
def test_with_or_without_v1(check, prefix, given):
    with mock_server(prefix=prefix) as server:
        status, out, _ = check(server.url + given, "--only", "simple")
    assert status == 0 and f"one at {server.url}{prefix}\n" in out


def test_a_server_that_lists_no_models(check):
    with mock_server(models=[]) as server:
        status, _, complaint = check(server.url)
        assert status == 2 and "name a model with --model" in complaint
        assert check(server.url, "--model", "hidden", "--only", "simple")[0] == 0


def test_flags_reach_the_request(check):
    extra = json.dumps({"temperature": None, "top_k": 1})
    with mock_server() as server:
        check(server.url, "--only=simple", "--model=two", "--max-tokens=9", "--extra-body", extra)
    body = server.requests[0]
    assert (body["model"], body["max_tokens"], body["top_k"]) == ("two", 9, 1)
    assert "temperature" not in body


def test_keys(check, monkeypatch):
    with mock_server(key="dummy") as server:
        assert "/v1 needs a key" in check(server.url)[2]
        status, out, complaint = check(server.url, "--api-key", "wrong")
        assert (status, out) == (2, "") and "refuses this key" in complaint
        monkeypatch.setenv("TOOLWIRE_API_KEY", "dummy\n")
        assert check(server.url, "--only", "simple")[0] == 0


def test_an_unknown_model(check):
    with mock_server(lambda *_: Raw(404, '{"detail": "no such model"}')) as server:
        status, _, complaint = check(server.url, "--model", "three")
    assert status == 2 and "has no chat model 'three': HTTP 404: 'no such model'" in complaint


def test_a_port_where_nothing_listens_or_nothing_answers(check):
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{own.getsockname()[1]}"
        status, _, complaint = check(url)
        assert status == 2 and f"no server answers at {url}" in complaint
        own.listen()
        status, _, complaint = check(url, "--timeout", "0.1")
        assert status == 2 and "did not list its models within 0.1 s" in complaint


def test_a_server_without_tools_is_asked_no_further(check):
    with mock_server(lambda *_: Raw(400, "one does not support tools")) as server:
        status, out, _ = check(server.url)
    assert (status, len(server.requests)) == (1, 2)
    assert "Tool calling is off" in out and "Stopped after 1 of" in out


def test_a_check_that_must_stop_reports_what_it_has(check):
    with mock_server(lambda *_: Raw(401, "spent") if len(server.requests) > 4 else None) as server:
        status, out, _ = check(server.url)
    assert status == 2 and "Stopped after 2 of" in out and "4 of 4 replies passed" in out


@pytest.mark.parametrize("output", ["text", "json"])
def test_a_servers_text_stays_text(check, output):
    text = "\x1b[2J[red]\u202e\nfake"

    def spoil(reply, body):
        reply.update(content=text, calls=[], finish=text)
        return Raw(500, text) if body["stream"] else None

    with mock_server(spoil, models=[text]) as server:
        _, out, progress = check(server.url, "--only", "simple", "--output-format", output)
    assert "[red]" in out and "[red]" in progress
    assert not re.search("[\x1b\u202e]|^fake", out + progress, re.M)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--base-url", "127.0.0.1:8000"], "starts with http://"),
        (["--base-url", "http://127.0.0.1:port"], "is not a URL"),
        (["--base-url", "http://127.0.0.1:70000"], "ports end at 65535"),
        (["--base-url", "http://me:dummy@127.0.0.1"], "takes no password"),
        (["--api-key", "schlüssel"], "a header cannot carry"),
        (["--only", "simpel"], "no trial is called 'simpel'"),
        (["--timeout", "soon"], "not a number of seconds"),
        (["--extra-body", '{"stream": true}'], "the check sets stream itself"),
        (["--extra-body", '{"top_p": NaN}'], "cannot be sent as JSON"),
    ],
)
def test_a_mistake_gets_one_line(check, words, cause):
    with mock_server() as server:
        status, _, complaint = check(server.url, *words)
    assert status == 2 and cause in complaint and complaint.count("\n") == 1
