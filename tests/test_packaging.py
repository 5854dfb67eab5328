"""What users install works away from the checkout."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from tests.kit.client import tool
from tests.kit.server import BIN, running

ROOT = Path(__file__).parent.parent
PACKAGES = ["agent", "cli", "models", "parsers", "server"]


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the files that a build needs, as they are now."""
    folder = tmp_path_factory.mktemp("repository")
    for package in PACKAGES:
        shutil.copytree(
            ROOT / package, folder / package, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(ROOT / name, folder)
    identity = "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    for command in ["init"], ["add", "."], ["commit", "-m", "Add the source"]:
        run("git", *identity, *command, cwd=folder)
    return folder


def install(source, folder):
    """A new environment that borrows this one's dependencies, but not its link to the checkout."""
    venv.create(folder)
    python = folder / "bin/python"
    run(BIN / "uv", "pip", "install", "--no-deps", "--python", python, source)
    site = next(folder.glob("lib/*/site-packages"))
    (site / "dependencies.pth").write_text(sysconfig.get_path("purelib"))
    return folder / "bin/toolwire"


OWN_PARSER = '''
import sys
import uvicorn
from toolwire.parsers import Arguments, CallEnd, CallStart
from toolwire.server import create_app

class NameOnly:
    """The whole output is the name of a tool."""

    def __init__(self, tools, in_reasoning):
        self.text = ""

    def feed(self, text):
        self.text += text
        return []

    def finish(self, cut=False):
        return [CallStart(self.text), Arguments("{}"), CallEnd("whole", self.text)]

if __name__ == "__main__":
    uvicorn.run(create_app(sys.argv[2], parser=NameOnly), host="127.0.0.1", port=int(sys.argv[-1]))
'''


def test_the_wheel_holds_every_source_file_and_serves_from_python(repository, stand_in, tmp_path):
    run(BIN / "uv", "build", "--wheel", "--python", sys.executable, "-o", tmp_path, repository)
    wheel = next(tmp_path.glob("*.whl"))
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    assert packed == {
        f"toolwire/{n}" for n in run("git", "ls-files", *PACKAGES, cwd=repository).split()
    }
    program = tmp_path / "own.py"
    python = install(wheel, tmp_path / "env").with_name("python")
    program.write_text(f"#!{python}\n{OWN_PARSER}")
    program.chmod(0o755)
    with running(stand_in("hermes"), program=program) as server:
        messages = [{"role": "user", "content": server.cue("clock")}]
        assert server.chat(messages=messages).content == "clock"
        reply = server.chat(messages=messages, tools=[tool("clock")])
        assert [(c["name"], c["arguments"]) for c in reply.calls] == [("clock", "{}")]
        forced = server.chat(messages=messages, tools=[tool("clock")], tool_choice="required")
        assert (forced.status, forced.error["param"]) == (400, "tool_choice")


def test_an_install_from_a_git_url_runs(repository, tmp_path):
    program = install(f"toolwire @ git+{repository.as_uri()}", tmp_path / "env")
    output = '<tool_call>{"name": "clock"}</tool_call>'
    clean = os.environ | {"PYTHONPATH": ""}
    parsed = run(program, "parse", "--format", "hermes", input=output, cwd=tmp_path, env=clean)
    assert json.loads(parsed)["tool_calls"] == [{"name": "clock", "arguments": {}}]
