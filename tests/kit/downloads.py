"""Fetch other projects' data when it is needed, so that none of it is committed."""

import ast
import hashlib
import html
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from urllib.parse import urljoin

import httpx

CACHE = Path(tempfile.gettempdir()) / "toolwire-downloads"


def wheel(package, version):
    """The path of a package's wheel, downloaded without its dependencies."""
    folder = CACHE / f"{package}-{version}"
    if not any(folder.glob("*.whl")):
        download = ["download", "--quiet", "--no-deps", "--dest", folder, f"{package}=={version}"]
        subprocess.run([sys.executable, "-m", "pip", *download], check=True)
    return next(folder.glob("*.whl"))


def release_file(package, name, sha256):
    """The path of one file of a release. pip would build an sdist, only to read its metadata."""
    path = CACHE / "releases" / name
    if not path.exists():
        page = httpx.get(f"{_index().rstrip('/')}/{package}/", follow_redirects=True, timeout=180)
        link = re.search(rf'href="([^"]*{re.escape(name)}[^".]*)"', page.raise_for_status().text)
        assert link, f"the index has no {name}"
        url = urljoin(str(page.url), html.unescape(link[1]))
        data = httpx.get(url, follow_redirects=True, timeout=180).raise_for_status().content
        assert hashlib.sha256(data).hexdigest() == sha256, f"{name} is not the pinned file"
        keep(path, data)
    return path


def keep(path, data):
    """Write a file that another test process may be about to read."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as partial:
        partial.write(data)
    Path(partial.name).replace(path)


def _index():
    """The index that pip uses. Of its settings, later ones go before earlier ones."""
    listed = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], text=True)
    settings = dict(line.split("=", 1) for line in listed.splitlines())
    keys = (f"{scope}.index-url" for scope in (":env:", "download", "global"))
    default = "https://pypi.org/simple"
    return next((ast.literal_eval(settings[key]) for key in keys if key in settings), default)
