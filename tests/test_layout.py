"""Rules of the source as a whole. import-linter holds the layers."""

import hashlib
import inspect
import pkgutil
import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parent.parent

# The private parts of other libraries that we rely on, with a digest of the source that was read.
BORROWED = {
    "uvicorn.protocols.http.httptools_impl:HttpToolsProtocol": "94a148c66b4a",
    "uvicorn.server:Server.main_loop": "afccb353a119",
    "uvicorn.server:Server.on_tick": "d9e7ab302991",
    "uvicorn.server:Server.shutdown": "287fcc765b4f",
    "jinja2.runtime:Context.call": "a27b379ba8cc",
    "jinja2.runtime:Macro.__call__": "d95f3a488012",
    "jinja2.sandbox:SandboxedEnvironment.call": "dec31de35df6",
    "jinja2.sandbox:SandboxedEnvironment.getattr": "d5022b42a942",
}


@pytest.mark.parametrize("name", BORROWED)
def test_a_borrowed_part_is_as_it_was_read(name):
    """If this fails, read the new source against our use of it, then note its digest."""
    source = inspect.getsource(pkgutil.resolve_name(name))
    assert hashlib.sha256(source.encode()).hexdigest()[:12] == BORROWED[name]


@pytest.mark.parametrize("name", ["jinja2", "uvicorn", "vllm"])
def test_a_library_whose_private_parts_we_use_has_an_upper_bound(name):
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (requirement,) = (each for each in map(Requirement, listed) if each.name == name)
    assert any(clause.operator == "<" for clause in requirement.specifier)
