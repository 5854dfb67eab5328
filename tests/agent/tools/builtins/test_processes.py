import socket
import subprocess
from dataclasses import replace

import psutil
import pytest

from tests.agent.scripts import execute
from toolwire.agent import Registry, builtin_tools


@pytest.fixture
def python(tmp_path):
    (tmp_path / "root").mkdir()
    (tmp_path / "root" / "data.txt").write_text("é")
    tools = builtin_tools(tmp_path / "root")
    # Asked of bwrap itself, so that a fault in our sandbox fails the tests and does not skip them.
    if subprocess.run("bwrap --unshare-all --ro-bind / / true", shell=True).returncode:
        pytest.skip("bubblewrap is missing or cannot start")
    return lambda code: execute(tools, "run_python", code=code)


def test_python_prints_and_shows_a_last_value(python):
    assert python("print(open('data.txt').read())\n6 * 7").result == "é\n42\n"
    assert python("x = 1").result == "(no output)"
    assert "ZeroDivisionError" in python("1 / 0").error.message


def test_python_has_no_network_secrets_or_other_files(python, tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_SECRET", "1")
    (tmp_path / "outside.txt").touch()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        connect = f"import socket; socket.create_connection({listener.getsockname()})"
        assert "ConnectionRefusedError" in python(connect).error.message
    assert python("import os; 'TEST_SECRET' in os.environ").result == "False\n"
    assert "FileNotFoundError" in python("open('../outside.txt')").error.message
    assert "Read-only" in python("open('data.txt', 'w')").error.message
    assert "MemoryError" in python("bytearray(5 << 30)").error.message


def test_python_refuses_without_a_sandbox(tmp_path, monkeypatch):
    def refusal():
        error = execute(builtin_tools(tmp_path), "run_python", code="1").error
        assert error.code == "unavailable"
        return error.message

    monkeypatch.setenv("PATH", str(tmp_path))
    assert "bubblewrap is not installed" in refusal()
    (tmp_path / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions' >&2; exit 1")
    (tmp_path / "bwrap").chmod(0o755)
    assert "No permissions" in refusal()


def test_commands_are_off_unless_enabled_and_then_ask(tmp_path):
    def touch(**settings):
        return execute(builtin_tools(tmp_path, **settings), "exec_command", command="touch made")

    assert touch(approve=lambda call: True).error.code == "unknown_tool"
    assert touch(allow_exec=True).error.code == "denied"
    assert not (tmp_path / "made").exists()
    assert touch(allow_exec=True, approve=lambda call: call.arguments["command"]).success
    assert (tmp_path / "made").exists()


def test_a_command_reports_its_status_and_its_output_is_bounded(tmp_path):
    tools = builtin_tools(tmp_path, allow_exec=True, approve=lambda call: True)
    failed = execute(tools, "exec_command", command="echo no >&2; exit 3")
    assert failed.error.message == "Exit status 3.\nno\n"
    flood = execute(tools, "exec_command", command=f"yes | head -c {(1 << 20) + 9}")
    assert flood.result.endswith("y\n\n[cut: 9 more bytes]")


def test_a_time_out_ends_the_commands_children(tmp_path):
    tool = replace(builtin_tools(tmp_path, allow_exec=True).get("exec_command"), timeout=1)
    tools = Registry([tool], approve=lambda call: True)
    result = execute(tools, "exec_command", command="sleep 60 & echo $! > pid; wait")
    assert result.error.code == "timeout"
    pid = int((tmp_path / "pid").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() == psutil.STATUS_ZOMBIE


def test_the_user_is_asked_if_there_is_one():
    assert execute(builtin_tools(ask=str.upper), "request_user_input", question="a?").result == "A?"
    assert execute(builtin_tools(), "request_user_input", question="a?").error.code == "unavailable"
