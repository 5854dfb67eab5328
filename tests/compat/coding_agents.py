"""Codex and opencode edit a file. test_coding_agents.py runs this in a network namespace."""

import os
import re
import socket
import tempfile
from pathlib import Path

import pytest

from tests.compat.installs import node_packages
from tests.compat.programs import run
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
