import asyncio
import json
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.agent.scripts import add, execute, says_call
from tests.kit.server import free_port
from toolwire.agent import Agent, OpenAITools, Registry, ToolCall, connect_mcp

SERVER = str(Path(__file__).parents[1] / "sums_server.py")
NOTES = str(Path(__file__).parents[1] / "notes_server.py")
CHANGING = str(Path(__file__).parents[1] / "changing_server.py")
MIB = 1 << 20


@contextmanager
def on_loopback(script, transport):
    """A server's process, and the configuration that reaches it."""
    port, path = free_port(), "sse" if transport == "sse" else "mcp"
    entry = {"type": transport, "url": f"http://127.0.0.1:{port}/{path}", "headers": {"X-A": "b"}}
    with subprocess.Popen([sys.executable, script, transport, str(port)]) as process:
        try:
            while process.poll() is None and not listens(port):
                time.sleep(0.1)
            yield process, {"mcpServers": {"server": entry}}
        finally:
            process.kill()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def notes():
    with on_loopback(NOTES, "streamable-http") as (_, config):
        yield config


def test_a_stdio_server_from_a_file(tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_WORD", "hello")
    entry = {"command": sys.executable, "args": [SERVER], "env": {"W": "${TEST_WORD} ${NO:-you}"}}
    servers = {"sums": entry, "off": {"command": "absent", "disabled": True}}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}), encoding="utf-8-sig")
    registry = Registry([add], approve=lambda call: True)
    with connect_mcp(registry, tmp_path / "mcp.json"):
        assert [tool.name for tool in registry] == ["add", "sums_add", "env_read"]
        assert registry.get("sums_add").description == "Add two numbers."
        assert registry.get("env_read").description == ""
        assert execute(registry, "env_read", name="W").result == "hello you"
        assert execute(registry, "env_read", name="ABSENT").error.code == "tool_error"
        assert execute(registry, "sums_add", a="x", b=1).error.code == "invalid_arguments"
        assert asyncio.run(registry.aexecute(ToolCall("sums_add", {"a": 2, "b": 3}))).result == "5"
    assert [tool.name for tool in registry] == ["add"]


@pytest.mark.parametrize("transport", ["streamable-http", "sse"])
def test_an_http_server_and_its_death(transport):
    registry = Registry(approve=lambda call: True)
    with on_loopback(SERVER, transport) as (process, config), connect_mcp(registry, config):
        assert execute(registry, "add", a=2, b=3).result == "5"
        process.kill()
        process.wait()
        assert execute(registry, "add", a=2, b=3).error.code == "tool_error"


@pytest.mark.parametrize("transport", ["older-http", "sse"])
def test_a_result_in_an_event_may_have_64_mib(transport, caplog):
    registry = Registry()
    with on_loopback(NOTES, transport) as (_, config), connect_mcp(registry, config):
        assert len(execute(registry, "dump", size=63 * MIB).result) == 63 * MIB
        error = execute(registry, "dump", size=64 * MIB).error
    assert error.code == "tool_error"
    assert f"{64 * MIB} byte limit" in error.message + caplog.text


def test_a_large_result_in_a_json_body(notes):
    registry = Registry()
    with connect_mcp(registry, notes):
        assert len(execute(registry, "dump", size=2 * MIB).result) == 2 * MIB


@pytest.mark.parametrize(
    ("options", "asking"),
    [
        ({}, ["erase", "unmarked", "titled", "writing"]),
        ({"ask_for": ["dump"]}, ["erase", "unmarked", "titled", "writing", "dump"]),
        ({"ask_destructive": False}, []),
        ({"ask_destructive": False, "ask_for": ["append", "notes.look"]}, ["append", "notes_look"]),
        ({"ask_destructive": False, "ask_for": "notes_look"}, ["notes_look"]),
    ],
)
def test_which_tools_need_approval(notes, options, asking):
    registry = Registry()
    with connect_mcp(registry, notes, **options):
        assert [tool.name for tool in registry if tool.needs_approval] == asking


@pytest.mark.parametrize("name", ["erase", "server_erase"])
def test_a_renamed_tool_asks_under_either_name(notes, name):
    answers = [False, True]
    registry = Registry(approve=lambda call: answers.pop(0))
    registry.register(add, name="erase")
    with connect_mcp(registry, notes, ask_for=[name], ask_destructive=False):
        assert execute(registry, "server_erase").error.code == "denied"
        assert execute(registry, "server_erase").result == "done"


def test_a_name_that_no_server_has_is_an_error(notes):
    registry = Registry([add])
    with (
        pytest.raises(ValueError, match=r"no MCP tool 'add'.*Available: erase, "),
        connect_mcp(registry, notes, ask_for=["erase", "add"]),
    ):
        pass
    assert [tool.name for tool in registry] == ["add"]


def older(capabilities, *names):
    return {"command": sys.executable, "args": [CHANGING, json.dumps(capabilities), *names]}


def names(registry):
    return [tool.name for tool in registry]


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_a_server_without_tools_or_a_tool_without_a_schema_stops_no_other(caplog):
    servers = {"docs": older({"resources": {}}), "b": older({"tools": {}}, "broken", "fine")}
    with connect_mcp(registry := Registry(), {"mcpServers": servers}):
        assert names(registry) == ["fine"]
        assert execute(registry, "fine").error.code == "denied"
    assert "'docs' offers no tools" in caplog.text
    assert "broken: not a JSON Schema" in caplog.text


def test_names_that_would_clash_each_reach_their_own_tool():
    own = [*(f"{'x' * 70}{n}" for n in range(3)), *(f"{'y' * 40}{n}{'y' * 40}" for n in range(3))]
    own += ["a.b", "a_b", "a b", "a/b"]
    servers = {"one": older({"tools": {}}, *own), "s" * 80: older({"tools": {}}, *own)}
    with connect_mcp(registry := Registry(), {"mcpServers": servers}, ask_destructive=False):
        assert [execute(registry, name).result for name in names(registry)] == own * 2
        assert names(registry)[6:10] == ["a_b", "one_a_b", "one_a_b_2", "one_a_b_3"]
        assert [name[-2:] for name in names(registry)[:3]] == ["x0", "x1", "x2"]


def test_a_run_follows_the_tools_that_a_call_changes(hermes):
    config = {"mcpServers": {"a": {"command": sys.executable, "args": [CHANGING]}}}
    with connect_mcp(registry := Registry(), config):
        chosen, adapter = registry.select().select(["look", "old"]), OpenAITools(registry)
        cue = hermes.cue(*map(says_call, ["look", "change", "new", "look"]), "Done.")
        results = Agent(registry, base_url=hermes.base_url, api_key="dummy").run(cue).tool_results
        assert [item.result for item in results] == ["looked", "changed", "fresh", None]
        assert results[-1].error.code == "denied"  # It is no longer marked as harmless.
        assert names(registry) == ["look", "change", "new"]
        assert [tool["function"]["name"] for tool in adapter.definitions] == names(registry)
        assert [(tool.name, tool.needs_approval) for tool in chosen] == [("look", True)]
    assert names(registry) == names(chosen) == []


def test_a_change_that_a_server_announces_between_calls(tmp_path):
    servers = {
        "a": {"command": sys.executable, "args": [CHANGING]},
        "b": older({"tools": {"listChanged": True}}),
    }
    with connect_mcp(registry := Registry(), {"mcpServers": servers}):
        until(lambda: "late" in registry)
        registry.unregister("look")
        assert execute(registry, "change", after=str(tmp_path / "go")).success
        (tmp_path / "go").touch()
        until(lambda: "new" in registry)
        assert names(registry) == ["change", "late", "new"]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_a_file_from_windows(tmp_path, encoding):
    entry = older({"tools": {}}, "café", True) | {"env": None, "disabled": False}
    text = json.dumps({"mcpServers": {"a": entry}}, ensure_ascii=False, indent=1)
    (file := tmp_path / "mcp.json").write_text(text, encoding, newline="\r\n")
    with connect_mcp(registry := Registry(), file, ask_destructive=False):
        assert [execute(registry, name).result for name in names(registry)] == ["café", "true"]


def test_a_server_logs_to_the_standard_error_of_the_moment(tmp_path):
    code = f"""
import contextlib, io
from toolwire.agent import Registry, connect_mcp
with contextlib.redirect_stderr(io.TextIOWrapper(io.BytesIO())) as first, first:
    import mcp
entry = {{"command": "sh", "args": ["-c", "echo starting >&2"]}}
for stream in io.StringIO(), open({str(tmp_path / "log")!r}, "w"):
    with contextlib.redirect_stderr(stream), contextlib.suppress(ConnectionError):
        connect_mcp(Registry(), {{"mcpServers": {{"a": entry}}}}).__enter__()
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "starting\n")
    assert (tmp_path / "log").read_text().startswith("starting\n")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "is not JSON"),
        ("\0\1\2", "is not text"),
        ("[]", "mcpServers"),
        ('{"mcpServers": {"a": {"command": "x"}, "a": {"command": "y"}}}', "'a' twice"),
        ('{"mcpServers": {"a": {"command": "x", "disabled": "false"}}}', "true or false"),
        ('{"mcpServers": {"a": {}}}', "'a' needs a"),
        ('{"mcpServers": {"a": {"command": null}}}', "'a' needs a"),
        ('{"mcpServers": {"a": {"command": "${TEST_UNSET}"}}}', "TEST_UNSET"),
        ('{"mcpServers": {"a": {"command": "./no-such-program"}}}', "'a': .*No such file"),
        ('{"mcpServers": {"a": {"command": "true"}}}', "'a': .*closed"),
    ],
)
def test_a_bad_file_or_server_is_named(tmp_path, text, cause):
    (file := tmp_path / "mcp.json").write_text(text)
    with pytest.raises((ValueError, ConnectionError), match=cause), connect_mcp(Registry(), file):
        pass
