"""The programs that check the deployment files: those on PATH, or else downloaded ones."""

import functools
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.kit.downloads import CACHE


def from_debian(folder):
    """Unpack the package beside the system, which would start it as a service."""
    with tempfile.TemporaryDirectory() as work:
        (Path(work) / "lists/partial").mkdir(parents=True)
        apt = ["apt-get", "-qq", f"-oDir::State::Lists={work}/lists", f"-oDir::Cache={work}"]
        for command in ["update"], ["download", "prometheus"]:
            subprocess.run([*apt, *command], cwd=work, check=True)
        subprocess.run(["dpkg", "--extract", next(Path(work).glob("*.deb")), folder], check=True)


def from_conda_forge(folder):
    create = ["create", "--quiet", "--yes", "--prefix", folder, "--channel", "conda-forge"]
    subprocess.run(["micromamba", *create, "kustomize", "docker-compose"], check=True)


DEBIAN, CONDA = ("apt-get", from_debian, "usr/bin"), ("micromamba", from_conda_forge, "bin")
SOURCES = {"prometheus": DEBIAN, "promtool": DEBIAN, "kustomize": CONDA, "docker-compose": CONDA}


@pytest.fixture(scope="session")
def program():
    @functools.cache
    def find(name):
        installer, install, binaries = SOURCES[name]
        folder = CACHE / installer
        path = Path(shutil.which(name) or folder / binaries / name)
        if not path.exists():
            if not shutil.which(installer):
                pytest.skip(f"needs {name}, or {installer} to fetch it")
            CACHE.mkdir(exist_ok=True)
            install(folder)
        return path

    return find
