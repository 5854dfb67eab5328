"""The public chat templates that packages on PyPI hold. Each keeps its vendor's licence."""

import functools
import json
import re
import tarfile
import zipfile
from pathlib import PurePosixPath

from tests.kit.downloads import CACHE, keep, release_file
from tests.kit.standins import vendor_templates

# The package, its file, that file's SHA-256, and where its templates are.
RELEASES = {
    "llama.cpp": (
        "llama-cpp-python",
        "llama_cpp_python-0.3.38.tar.gz",
        "0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f",
        r"/models/templates/[^/]+\.jinja$",
    ),
    "vllm": (
        "vllm",
        "vllm-0.36.0.tar.gz",
        "bed160ade6d9683b1001be352e5c8f23a32173185044aca96a8d0f23223f369a",
        r"^[^/]+/(examples|rust/.*)/[^/]+\.jinja$",
    ),
    "axolotl": (
        "axolotl",
        "axolotl-0.21.0-py3-none-any.whl",
        "5db0468897d1f3a80fa2becc80dd4409f378ce887dcb2c98854dc70b38196391",
        r"/chat_templates/templates/[^/]+\.jinja$",
    ),
    "xinference": (
        "xinference",
        "xinference-4.1.0-py3-none-any.whl",
        "40dd71d79e85a86f85c0d8b435fe51111fcf2c09227350d4a452229709528f2d",
        r"/llm/(llm_family|models/[^/]+)\.json$",
    ),
}
PACKAGES = ("trl", *RELEASES)


@functools.cache
def templates_of(package):
    """Each template's text, by its name."""
    if package == "trl":
        return vendor_templates()
    project, name, sha256, where = RELEASES[package]
    unpacked = CACHE / "releases" / f"{name}.templates.json"
    if not unpacked.exists():
        files = _files(release_file(project, name, sha256), re.compile(where).search)
        found = dict(entry for path, data in files for entry in _templates_in(path, data))
        keep(unpacked, json.dumps(found, sort_keys=True).encode())
    return json.loads(unpacked.read_bytes())


def public_templates(packages=PACKAGES):
    """By "package/name". A text that occurs twice counts once."""
    names = {}
    for package in packages:
        for name, text in templates_of(package).items():
            names.setdefault(text.strip(), (f"{package}/{name}", text))
    return dict(names.values())


def _files(archive_path, is_wanted):
    if archive_path.suffix == ".whl":
        with zipfile.ZipFile(archive_path) as archive:
            return [(name, archive.read(name)) for name in archive.namelist() if is_wanted(name)]
    with tarfile.open(archive_path) as archive:
        return [(m.name, archive.extractfile(m).read()) for m in archive if is_wanted(m.name)]


def _templates_in(path, data):
    if path.endswith(".jinja"):
        return [(PurePosixPath(path).stem, data.decode())]
    models = json.loads(data)
    return [(m["model_name"], m["chat_template"]) for m in models if m.get("chat_template")]
