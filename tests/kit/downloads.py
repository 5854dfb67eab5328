"""Fetch other projects' data when it is needed, so that none of it is committed."""

import subprocess
import sys
import tempfile
from pathlib import Path

CACHE = Path(tempfile.gettempdir()) / "toolwire-downloads"


def wheel(package, version):
    """The path of a package's wheel, downloaded without its dependencies."""
    folder = CACHE / f"{package}-{version}"
    if not any(folder.glob("*.whl")):
        download = ["download", "--quiet", "--no-deps", "--dest", folder, f"{package}=={version}"]
        subprocess.run([sys.executable, "-m", "pip", *download], check=True)
    return next(folder.glob("*.whl"))
