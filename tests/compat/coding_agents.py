"""Coding agents edit a file. test_coding_agents.py runs this in a network namespace."""

import json
import os
import re
import socket
import tempfile
from pathlib import Path

import pytest

from tests.compat.installs import node_packages
from tests.compat.programs import run
from tests.kit.documents import pdf
from tests.kit.in_process import serving
from tests.kit.long_loops import ASKS_FOR_SUMMARY
from tests.kit.searxng import running_searxng
from tests.kit.server import running
from tests.server.dialects.kit import call, post, too_long

DOCS = (Path(__file__).parents[2] / "docs/clients.md").read_text()
PATCH = '*** Begin Patch\n*** Update File: pets.txt\n@@\n-cat\n+"dög"\n*** End Patch\n'
THOUGHT = "<think>\nEdit it.\n</think>\n\n"


@pytest.fixture(scope="module")
def server():
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    flags, slow = ["--sse-keep-alive-interval", "0.01"], {"REPLAY_STEP_MS": "30"}
    with running(os.environ["STAND_IN"], *flags, env=slow) as started:
        yield started


@pytest.fixture
def home(cache):
    """Codex sets its sandbox up in its home, and only if that is outside the temporary folder."""
    with tempfile.TemporaryDirectory(dir=cache.mkdir("homes")) as folder:
        yield Path(folder)


@pytest.fixture
def pets(tmp_path):
    (tmp_path / "project").mkdir()
    (tmp_path / "project/pets.txt").write_text("cat\n")
    return tmp_path / "project/pets.txt"


def documented_setup(heading, language, server):
    """The set-up that the manual gives to paste."""
    found = re.search(rf"^## {heading}\n.*?```{language}\n(.*?)```", DOCS, re.M | re.S)
    return found[1].replace("http://127.0.0.1:8000", server.url)


def last_prompt(server, cue):
    return post(server, "/detokenize", {"tokens": server.recorded_prompt(cue)})["prompt"]


def codex(server, home, pets, *arguments, **options):
    (home / ".codex").mkdir(exist_ok=True)
    (home / ".codex/config.toml").write_text(documented_setup("Codex", "toml", server))
    program = node_packages("codex") / "node_modules/.bin/codex"
    flags = ["exec", "--skip-git-repo-check", "--sandbox", "workspace-write", "--json"]
    return run(
        program, *flags, *arguments, home=home, cwd=pets.parent, TOOLWIRE_KEY="dummy", **options
    )


@pytest.mark.parametrize(
    ("flags", "edit"),
    [
        ([], call("exec_command", cmd="echo '\"dög\"' > pets.txt")),
        (["--model", "gpt-5.5"], call("apply_patch", input=PATCH)),
    ],
    ids=["shell", "patch"],
)
def test_codex_edits_a_file(server, home, pets, flags, edit):
    cue = server.cue(THOUGHT + edit, "All done.", record=True)
    output = codex(server, home, pets, *flags, f"Change the pet. {cue}")
    assert pets.read_text() == '"dög"\n', output
    assert "All done." in output
    assert THOUGHT + edit in last_prompt(server, cue)


def test_codex_recognises_an_overflow(server, home, pets):
    (pets.parent / "AGENTS.md").write_text(too_long(server))
    output = codex(server, home, pets, "-c", "project_doc_max_bytes=9999999", "Go.", check=False)
    assert "ran out of room in the model's context window" in output


def test_codex_waits_at_its_keys_limit_and_goes_on(home, pets):
    (file := home / "keys.yaml").write_text("team: {key: dummy, tokens-per-minute: 60000}\n")
    with serving(os.environ["STAND_IN"], "--api-keys-file", file) as server:
        cue, own = server.cue("All done."), {"x-api-key": "dummy"}
        large = {"prompt": [[n] * 17_000 for n in range(4)], "max_tokens": 1}
        assert server.send("POST", "/v1/completions", large, own).status == 200
        output = codex(server, home, pets, f"Go. {cue}")
        assert "tokens-per-minute" in output and "All done." in output
        assert server.log().count("outcome=limited") == 1


def test_codex_has_the_server_compact(server, home, pets):
    """It asks for that only of a provider that it takes for OpenAI or Azure."""
    summary = f"The pets are read. {(after := server.cue('All done.', record=True))}"
    read = call("exec_command", cmd="cat pets.txt")
    cue = server.cue(read, "All done.", instead={ASKS_FOR_SUMMARY: summary})
    settings = 'model_providers.toolwire.name="Azure"', "model_auto_compact_token_limit=1000"
    flags = [word for setting in settings for word in ("-c", setting)]
    assert "All done." in codex(server, home, pets, *flags, f"Read the pets. {cue}")
    prompt = last_prompt(server, after)
    assert prompt.count("Read the pets.") == prompt.count("The pets are read.") == 1
    assert "replaced by this summary" in prompt and "cat pets.txt" not in prompt


def test_opencode_edits_a_file(server, home, pets):
    (pets.parent / "opencode.json").write_text(documented_setup("opencode", "json", server))
    read = call("read", filePath=str(pets))
    edit = call("edit", filePath=str(pets), oldString="cat", newString='"dög"')
    cue = server.cue(THOUGHT + read, edit, "All done.", record=True)
    modules = node_packages("opencode") / "node_modules"
    program = min(modules.glob("opencode-linux-*/bin/opencode"))
    quiet = {
        f"OPENCODE_DISABLE_{what}": "1" for what in ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD")
    }
    arguments = "run", "--title", "Pets", f"Change the pet. {cue}"
    output = run(program, *arguments, home=home, cwd=pets.parent, **quiet)
    assert pets.read_text() == '"dög"\n', output
    assert "All done." in output
    assert THOUGHT + read in last_prompt(server, cue)


def in_shell(setup, folder, home, pets, *arguments):
    """Run a documented shell set-up, whose last line takes the arguments."""
    path = f"{folder}{os.pathsep}{os.environ['PATH']}"
    script = f'{setup.strip()} "$@"'
    return run("sh", "-c", script, "-", *arguments, home=home, cwd=pets.parent, PATH=path)


def claude(setup, home, pets, prompt):
    """The events of a run."""
    folder = min(node_packages("claude").glob("node_modules/@anthropic-ai/claude-code-linux-*"))
    flags = "--allowedTools", "Edit,WebSearch", "--output-format", "stream-json", "--verbose"
    output = in_shell(setup, folder, home, pets, *flags, "--print", prompt)
    return [json.loads(line) for line in output.splitlines()]


def compacts(events):
    return any(event.get("status") == "compacting" for event in events)


@pytest.mark.parametrize("context", ["32768", "40960"])
def test_claude_code_edits_a_file_without_compacting(server, home, pets, context):
    read = call("Read", file_path=str(pets))
    edit = call("Edit", file_path=str(pets), old_string="cat", new_string='"dög"')
    cue = server.cue(THOUGHT + read, edit, "All done.", record=True)
    setup = documented_setup("Claude Code", "sh", server).replace("32768", context)
    events = claude(setup, home, pets, f"Change the pet. {cue}")
    assert pets.read_text() == '"dög"\n', events
    assert events[-1]["result"] == "All done."
    assert not compacts(events)
    assert THOUGHT + read in last_prompt(server, cue)


def test_claude_code_keeps_its_cache_when_it_loads_a_tool(server, home, pets):
    search = call("ToolSearch", query="select:NotebookEdit", max_results=1)
    cue = server.cue(search, "All done.", record=True)
    setup = documented_setup("Claude Code", "sh", server)
    setup = setup.replace("Grep", "Grep,NotebookEdit,ToolSearch")
    events = claude(f"export ENABLE_TOOL_SEARCH=true\n{setup}", home, pets, f"Load it. {cue}")
    before, _, after = last_prompt(server, cue).partition(search)
    assert "new_source" in after and "new_source" not in before
    kept = post(server, "/tokenize", {"prompt": before})["count"]
    assert events[-1]["usage"]["cache_read_input_tokens"] >= kept - 256


def test_claude_code_compacts_at_once_without_the_documented_output_limit(server, home, pets):
    cue = server.cue(call("Read", file_path=str(pets)), *["All done."] * 3)
    setup = documented_setup("Claude Code", "sh", server).replace("32768", "36000")
    setup = re.sub(r" CLAUDE_CODE_MAX_OUTPUT_TOKENS=\d+", "", setup)
    assert compacts(claude(setup, home, pets, f"Read it. {cue}"))


def test_claude_codes_web_search_is_refused(server, home, pets):
    cue = server.cue(call("WebSearch", query="tallest cat"), "All done.", record=True)
    setup = documented_setup("Claude Code", "sh", server).replace("Grep", "Grep,WebSearch")
    events = claude(setup, home, pets, f"Search. {cue}")
    [[result]] = [event["message"]["content"] for event in events if event["type"] == "user"]
    assert "400" in result["content"] and "web_search" in result["content"]
    assert "No script." not in last_prompt(server, cue)  # What the model says to a search.


@pytest.fixture
def searching():
    with (
        running_searxng() as web,
        serving(os.environ["STAND_IN"], "--web-search-url", web.url) as started,
    ):
        yield started


def test_claude_code_searches_the_web(searching, home, pets):
    inner = searching.cue(call("web_search", query="tides"), "It is high at five past two.")
    cue = searching.cue(call("WebSearch", query=inner), "All done.")
    setup = documented_setup("Claude Code", "sh", searching).replace("Grep", "Grep,WebSearch")
    events = claude(setup, home, pets, f"Search. {cue}")
    [[result]] = [event["message"]["content"] for event in events if event["type"] == "user"]
    assert "https://www.harbour.example/tides" in result["content"]
    assert "five past two" in result["content"]


def test_codex_searches_the_web(searching, home, pets):
    turns = call("web_search", query="tides"), call("exec_command", cmd="true"), "All done."
    cue = searching.cue(*turns, record=True)
    output = codex(searching, home, pets, "-c", 'web_search="live"', f"Search. {cue}")
    assert '"query":"tides"' in output and "All done." in output
    assert "High at 14:05." in last_prompt(searching, cue)


def test_claude_code_reads_a_pdf(server, home, pets):
    (report := pets.with_name("q3.pdf")).write_bytes(pdf("Sales rose by 7%."))
    cue = server.cue(call("Read", file_path=str(report)), "All done.", record=True)
    claude(documented_setup("Claude Code", "sh", server), home, pets, f"Read it. {cue}")
    assert "Sales rose by 7%." in last_prompt(server, cue)


def test_qwen_code_edits_a_file(server, home, pets):
    (home / ".qwen").mkdir()
    (home / ".qwen/settings.json").write_text(documented_setup("Qwen Code", "json", server))
    read = call("read_file", file_path=str(pets))
    edit = call("edit", file_path=str(pets), old_string="cat", new_string='"dög"')
    cue = server.cue(THOUGHT + read, edit, "All done.", record=True)
    setup = documented_setup("Qwen Code", "sh", server)
    folder = node_packages("qwen") / "node_modules/.bin"
    output = in_shell(
        setup, folder, home, pets, "--approval-mode", "auto-edit", f"Change it. {cue}"
    )
    assert pets.read_text() == '"dög"\n', output
    assert "All done." in output
    assert THOUGHT + read in last_prompt(server, cue)
