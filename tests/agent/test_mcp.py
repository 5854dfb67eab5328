import asyncio
import json
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.agent.scripts import add, execute
from tests.kit.server import free_port
from toolwire.agent import Registry, ToolCall, connect_mcp

SERVER = str(Path(__file__).with_name("sums_server.py"))


def test_a_stdio_server_from_a_file(tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_WORD", "hello")
    entry = {"command": sys.executable, "args": [SERVER], "env": {"W": "${TEST_WORD} ${NO:-you}"}}
    servers = {"sums": entry, "off": {"command": "absent", "disabled": True}}
    (tmp_path / "mcp.json").write_text(json.dumps({"mcpServers": servers}), encoding="utf-8-sig")
    registry = Registry([add])
    with connect_mcp(registry, tmp_path / "mcp.json"):
        assert [tool.name for tool in registry] == ["add", "sums_add", "env_read"]
        assert registry.get("sums_add").description == "Add two numbers."
        assert registry.get("env_read").description == ""
        assert execute(registry, "env_read", name="W").result == "hello you"
        assert execute(registry, "env_read", name="ABSENT").error.code == "tool_error"
        assert execute(registry, "sums_add", a="x", b=1).error.code == "invalid_arguments"
        assert asyncio.run(registry.aexecute(ToolCall("sums_add", {"a": 2, "b": 3}))).result == "5"
    assert [tool.name for tool in registry] == ["add"]


@pytest.mark.parametrize(("transport", "path"), [("streamable-http", "mcp"), ("sse", "sse")])
def test_an_http_server_and_its_death(transport, path):
    port, registry = free_port(), Registry()
    entry = {"type": transport, "url": f"http://127.0.0.1:{port}/{path}", "headers": {"X-A": "b"}}
    with subprocess.Popen([sys.executable, SERVER, transport, str(port)]) as process:
        try:
            while process.poll() is None and not listens(port):
                time.sleep(0.1)
            with connect_mcp(registry, {"mcpServers": {"sums": entry}}):
                assert execute(registry, "add", a=2, b=3).result == "5"
                process.kill()
                process.wait()
                assert execute(registry, "add", a=2, b=3).error.code == "tool_error"
        finally:
            process.kill()


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "is not JSON"),
        ("[]", "mcpServers"),
        ('{"mcpServers": {"a": {}}}', "'a' needs a"),
        ('{"mcpServers": {"a": {"command": "${TEST_UNSET}"}}}', "TEST_UNSET"),
        ('{"mcpServers": {"a": {"command": "./no-such-program"}}}', "'a': .*No such file"),
        ('{"mcpServers": {"a": {"command": "true"}}}', "'a': .*closed"),
    ],
)
def test_a_bad_file_or_server_is_named(tmp_path, text, cause):
    (file := tmp_path / "mcp.json").write_text(text)
    with pytest.raises((ValueError, ConnectionError), match=cause), connect_mcp(Registry(), file):
        pass
