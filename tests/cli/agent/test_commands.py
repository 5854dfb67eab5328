import io
import json
import os
import pty
import re
import signal
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.agent.scripts import says_call
from tests.kit.pictures import plain
from tests.kit.server import BIN, free_port
from toolwire.agent.tools.builtins.files import Files
from toolwire.agent.tools.builtins.root import Root
from toolwire.cli import main
from toolwire.cli.agent.approval import diff
from toolwire.cli.printing import harmless

NOTES = Path(__file__).parents[2] / "agent/notes_server.py"
WRITE = says_call("write_file", path="a.txt", content="hi")
OWN_TOOLS = """
from __future__ import annotations
from dataclasses import dataclass
from os.path import join

@dataclass
class Pet:
    name: str

def greet(pet: Pet):
    print("noise")
    return _hello() + pet.name

def grep(word: str): ...

def _hello():
    return "Hello, "
"""


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("TOOLWIRE_BASE_URL", f"http://127.0.0.1:{free_port()}/v1")
    monkeypatch.setenv("TOOLWIRE_API_KEY", "dummy")
    monkeypatch.delenv("OPENROUTER_API_KEY", raising=False)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO()))


@pytest.fixture
def toolwire(hermes, capfd):
    def command(*words):
        status = main([*words, "--base-url", hermes.base_url])
        return status, *capfd.readouterr()

    return command


def test_the_terminal_shows_each_part_and_no_control_character(hermes, toolwire):
    Path("a.txt").write_text("\x1b]0;title\x07[red]text")
    first = f"<think>\nLook.\n</think>\n\n{says_call('read_file', path='a.txt')}"
    status, out, _ = toolwire("run", hermes.cue(first, "Done\x1b[2J."))
    assert status == 0
    assert out.splitlines() == [
        "thinking: Look.",
        '→ read_file {"path": "a.txt"}',
        r"← read_file: \x1b]0;title\x07[red]text",
        r"Done\x1b[2J.",
    ]


def test_an_output_that_lacks_a_character_gets_its_escape(hermes, toolwire, monkeypatch):
    monkeypatch.setattr(sys, "stdout", out := io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert toolwire("run", hermes.cue("Café."))[0] == 0
    assert out.buffer.getvalue() == b"Caf\\xe9.\n"


@given(st.text(st.characters(max_codepoint=0xFF) | st.characters()))
@example("".join(map(chr, [*range(0x100), 0xD800])))
def test_harmless_text_has_no_controls(text):
    assert {c for c in harmless(text) if unicodedata.category(c) in ("Cc", "Cs")} <= {"\n", "\t"}


def test_json_is_all_that_is_printed_when_the_step_limit_ends_a_run(hermes, toolwire):
    cue = hermes.cue(says_call("calculator", expression="1/0"))
    status, out, err = toolwire("run", cue, "--max-steps", "1", "--output-format", "json")
    call_id = json.loads(out)["tool_calls"][0]["id"]
    assert (status, err) == (1, "")
    assert json.loads(out) == {
        "text": "",
        "tool_calls": [{"id": call_id, "name": "calculator", "arguments": {"expression": "1/0"}}],
        "tool_results": [
            {
                "tool_call_id": call_id,
                "name": "calculator",
                "success": False,
                "result": None,
                "error": {"code": "invalid_arguments", "message": "division by zero"},
            }
        ],
        "iterations": 1,
        "is_complete": False,
    }


def test_a_file_of_ones_own_tools(hermes, toolwire, capfd):
    Path("mine.py").write_text(OWN_TOOLS)
    cue = hermes.cue(says_call("greet", pet={"name": "Rex"}), "Done.")
    _, out, err = toolwire("run", cue, "--tools-file", "mine.py", "--output-format", "json")
    assert (json.loads(out)["tool_results"][0]["result"], err) == ("Hello, Rex", "noise\n")
    assert main(["tools", "list", "--tools", "mine.py"]) == 0
    assert capfd.readouterr().out.split() == ["greet(pet)", "grep(word)"]


def test_without_a_terminal_a_write_needs_yes(hermes, toolwire):
    _, out, err = toolwire("run", hermes.cue(WRITE, "Done."))
    assert "denied" in out and "--yes" in err
    assert not Path("a.txt").exists()
    toolwire("run", hermes.cue(WRITE, "Done."), "--yes")
    assert Path("a.txt").read_text() == "hi"


def test_a_destructive_mcp_tool_asks_by_default(hermes, toolwire):
    entry = {"command": sys.executable, "args": [str(NOTES)]}
    Path("mcp.json").write_text(json.dumps({"mcpServers": {"notes": entry}}))

    def successes(*flags):
        cue = hermes.cue(*map(says_call, ["erase", "append", "notes_look"]), "Done.")
        out = toolwire("run", cue, "--mcp", "mcp.json", "--output-format", "json", *flags)[1]
        return [result["success"] for result in json.loads(out)["tool_results"]]

    assert successes() == [False, True, True]
    assert successes("--no-ask-destructive", "--ask-for", "append") == [True, False, True]
    assert successes("--yes") == [True, True, True]


def test_without_a_terminal_fetch_names_the_flag_for_its_host(hermes, toolwire):
    turns = says_call("fetch", url=f"{hermes.base_url}/models"), "Done."
    _, out, err = toolwire("run", hermes.cue(*turns), "--allow-private")
    assert "denied" in out and "--allow-host 127.0.0.1 or --yes" in err
    _, out, _ = toolwire("run", hermes.cue(*turns), "--allow-private", "--allow-host", "127.0.0.1")
    assert "max_model_len" in out


def test_the_demo_chains_two_tools(hermes, toolwire):
    turns = says_call("random_number", min=6, max=6), says_call("calculator", expression="6*7")
    prompt = hermes.cue(*turns, "It is 42.")
    status, out, err = toolwire("tools", "demo", "--debug", "--prompt", prompt)
    assert status == 0
    request = json.loads(err.splitlines()[0].removeprefix("debug: request "))
    assert request["parallel_tool_calls"] is False
    assert "← random_number: 6\n" in out and out.endswith("← calculator: 42\nIt is 42.\n")


def test_flags_reach_the_request_and_debug_shows_it(hermes, toolwire):
    flags = ["--no-thinking", "--temperature", "0", "--system", "Be kind.", "--tools", "grep,glob"]
    _, _, err = toolwire("run", hermes.cue("Hi."), "--debug", *flags)
    request = json.loads(err.splitlines()[0].removeprefix("debug: request "))
    assert [tool["function"]["name"] for tool in request["tools"]] == ["grep", "glob"]
    assert (request["temperature"], request["chat_template_kwargs"]["enable_thinking"]) == (
        0,
        False,
    )
    assert request["messages"][0]["content"].endswith("Be kind.")


def test_chat_continues_what_memory_holds(hermes, toolwire, monkeypatch):
    toolwire("run", "--memory", hermes.cue("Remembered."))
    lines = [hermes.cue("Second."), "", hermes.cue("Third."), "/new", hermes.cue("Fresh."), "/exit"]
    monkeypatch.setattr(sys, "stdin", io.StringIO("\n".join(lines)))
    status, out, err = toolwire("chat", "--memory", "--debug")
    assert (status, out) == (0, "Second.\nThird.\nFresh.\n")
    requests = [line for line in err.splitlines() if line.startswith("debug: request")]
    assert ["Remembered." in request for request in requests] == [True, True, False]
    assert "Second." in requests[1]
    usage = r"\[([\d,]+) tokens in.*, 3 out; context ([\d,]+) of 262,144 \(\d%\)\]"
    counts = [[int(n.replace(",", "")) for n in pair] for pair in re.findall(usage, err)]
    assert [context - read for read, context in counts] == [3, 3, 3]


def test_an_edit_is_shown_as_a_diff_of_what_would_be_written():
    Path("a.txt").write_bytes(b"one\r\ntwo\r\nthree")
    change = Files(Root(".")).plan_edit("./a.txt", "two\nthree", "2\nthree\n")
    assert list(diff(change)) == [
        *("--- a.txt", "+++ a.txt", "@@ -1,3 +1,3 @@", " one", "-two", "-three"),
        *("\\ No newline at end of file", "+2", "+three"),
    ]
    assert Path("a.txt").read_bytes() == b"one\r\ntwo\r\nthree"


def test_run_sends_images_and_debug_leaves_their_data_out(toolwire):
    Path("a.png").write_bytes(plain())
    _, _, err = toolwire("run", "What?", "--image", "a.png", "--image", "a.png", "--debug")
    assert err.count('"data:image/png;base64,…"') == 2


def test_chat_on_a_terminal_asks_and_survives_ctrl_c(hermes):
    ours, theirs = pty.openpty()
    command = [BIN / "toolwire", "chat", "--base-url", hermes.base_url, "--allow-private"]

    def after(expected, typed=None):
        seen = b""
        while expected.encode() not in seen:
            try:
                seen += os.read(ours, 1)
            except OSError:
                pytest.fail(f"the chat ended before {expected!r}:\n{seen.decode()}")
        if typed is not None:
            os.write(ours, f"{typed}\n".encode())

    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        try:
            after("> ", hermes.cue(WRITE))
            after("[y/N] ")
            process.send_signal(signal.SIGINT)
            after("Stopped.")
            question = says_call("request_user_input", question="Name?")
            after("> ", hermes.cue(WRITE, question, WRITE, "Done."))
            after("+hi")
            after("[y/N] ", "Ask for my name first.")
            after("denied: The user did not approve this write_file call, and said: Ask for my")
            after("\nName? ", "Rex")
            after("request_user_input: Rex")
            assert not Path("a.txt").exists()
            after("[y/N] ", "y")
            fetch = says_call("fetch", url=f"{hermes.base_url}/models")
            after("> ", hermes.cue(fetch, fetch, "Fetched twice."))
            after("any other URL on 127.0.0.1? Or say why not. [y/N] ", "y")
            after("Fetched twice.")
            after("> ", "/exit")
            assert process.wait(60) == 0
        finally:
            process.kill()
            os.close(ours)
    assert Path("a.txt").read_text() == "hi"


def test_tools_list_needs_no_server(capfd):
    assert main(["tools", "list"]) == 0
    out = capfd.readouterr().out
    assert "write_file(path, content) [asks first]" in out and "[also randomNumber]" in out
    assert "exec_command" not in out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["run", "Hi."], "Start one with: toolwire serve "),
        (["run", "Hi.", "--tools", "grpe"], "Did you mean grep?"),
        (["run", "Hi.", "--tools", "exec_command"], "--allow-exec"),
        (["run", "Hi.", "--root", "absent"], "absent is not a folder"),
        (["run", "Hi.", "--tools-file", "bad.py"], "bad.py:2: NameError"),
        (["run", "Hi.", "--tools-file", "absent.py"], "No such file"),
        (["run", "Hi.", "--mcp", "bad.py"], "bad.py is not JSON"),
        (["run", "Hi.", "--memory", "bad.py"], "not a database"),
        (["run", "Hi.", "--conversation", "a"], "needs --memory"),
        (["run", "Hi.", "--base-url", "nowhere"], "http://"),
        (["run", "Hi.", "--provider", "openrouter", "--base-url", "x"], "OPENROUTER_API_KEY"),
        (["run", "Hi.", "--ask-destructive"], "need --mcp"),
        (["run", "Hi.", "--mcp", "none.json", "--ask-for", "erase"], "no MCP tool 'erase'"),
        (["run", "Hi.", "--image", "bad.py"], "bad.py is not a PNG, JPEG, WebP or GIF image"),
        (["run", "Hi.", "--image", "absent.png"], "No such file"),
        (["run", "-"], "give a prompt"),
    ],
)
def test_mistakes_get_one_line(capfd, words, cause):
    Path("bad.py").write_text("x = 1\ny = z\n")
    Path("none.json").write_text('{"mcpServers": {}}')
    assert main(words) == 2
    out, err = capfd.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err
