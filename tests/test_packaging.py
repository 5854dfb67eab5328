"""What users install works away from the checkout."""

import ast
import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from importlib.metadata import PathDistribution, packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.kit.client import tool
from tests.kit.server import BIN, running

ROOT = Path(__file__).parent.parent
PACKAGES = ["agent", "cli", "models", "parsers", "server"]
LIGHT = "deploy/remote"
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def run(*command, **options):
    return subprocess.run(command, check=True, capture_output=True, text=True, **options).stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the files that a build needs, as they are now."""
    folder = tmp_path_factory.mktemp("repository")
    made = shutil.ignore_patterns("__pycache__", "build", "*.egg-info")
    for package in *PACKAGES, LIGHT:
        shutil.copytree(ROOT / package, folder / package, symlinks=True, ignore=made)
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


def built(project, folder):
    run(BIN / "uv", "build", "--wheel", "--python", sys.executable, "-o", folder, project)
    return next(folder.glob("*.whl"))


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    return built(repository, tmp_path_factory.mktemp("wheel"))


def sources(wheel):
    return {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}


def metadata(wheel):
    return PathDistribution(next(p for p in zipfile.Path(wheel).iterdir() if p.name != "toolwire"))


def test_the_wheel_holds_every_source_file_and_serves_from_python(
    repository, wheel, stand_in, tmp_path
):
    assert sources(wheel) == {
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


def test_the_light_wheel_is_the_whole_one_without_the_engines(repository, wheel, tmp_path):
    light_wheel = built(repository / LIGHT, tmp_path)
    assert sources(light_wheel) == sources(wheel)
    light, whole = metadata(light_wheel), metadata(wheel)
    assert (light.name, light.version) == (whole.name, f"{whole.version}+light")
    assert set(light.entry_points) == set(whole.entry_points)
    assert light.read_text("licenses/LICENSE") == (ROOT / "LICENSE").read_text()
    assert set(light.requires) < set(whole.requires)
    left_out = names(set(whole.requires) - set(light.requires))
    assert left_out == {"cbor2", "peft", "sentence-transformers", "torch", "vllm", "xgrammar"}


@pytest.mark.parametrize("part", ["", f"#subdirectory={LIGHT}"], ids=["whole", "light"])
def test_an_install_from_a_git_url_runs(repository, tmp_path, part):
    program = install(f"toolwire @ git+{repository.as_uri()}{part}", tmp_path / "env")
    output = '<tool_call>{"name": "clock"}</tool_call>'
    clean = os.environ | {"PYTHONPATH": ""}
    parsed = run(program, "parse", "--format", "hermes", input=output, cwd=tmp_path, env=clean)
    assert json.loads(parsed)["tool_calls"] == [{"name": "clock", "arguments": {}}]


def names(requirements):
    return {canonicalize_name(Requirement(line).name) for line in requirements}


def imported(*folders):
    """Other projects' top-level modules, wherever a file imports them."""
    modules = set()
    for path in (path for folder in folders for path in (ROOT / folder).rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module)
    ours = {"toolwire", "tests", "benchmarks", "vllm_replay"}
    return {module.partition(".")[0] for module in modules} - sys.stdlib_module_names - ours


@pytest.mark.skipif(sys.platform != "linux", reason="only there are all of them installed")
def test_what_is_imported_is_declared_and_the_reverse():
    project, providers = PROJECT["project"], packages_distributions()
    declared = names(sum(project["optional-dependencies"].values(), project["dependencies"]))

    def undeclared(modules, among):
        return {module for module in modules if not names(providers.get(module, [])) & among}

    modules = imported(*PACKAGES)
    assert undeclared(modules, declared) == set()
    used = names(name for module in modules for name in providers[module])
    assert declared - used == {"uvloop"}  # uvicorn takes it where it is installed.
    declared |= names(PROJECT["dependency-groups"]["dev"])
    assert undeclared(imported("tests", "benchmarks"), declared) == {"litellm"}  # Installed apart.
