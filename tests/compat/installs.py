"""Install heavy clients outside the project's environment, once."""

import subprocess
import sys
from pathlib import Path

from tests.kit.downloads import CACHE

UV = Path(sys.executable).with_name("uv")
PYTHON_PACKAGES = {"litellm": "1.114.2", "llm-comply": "0.5.0"}
NODE_PACKAGES = {
    "claude": ["@anthropic-ai/claude-code@2.1.358"],
    "codex": ["@openai/codex@0.177.3"],
    "compatcanary": ["compatcanary@0.2.2"],
    "opencode": ["opencode-ai@1.19.5"],
    "qwen": ["@qwen-code/qwen-code@0.24.4"],
    "sdks": ["@ai-sdk/openai-compatible@3.0.103", "ai@7", "openai@7.79.0", "zod@4"],
}


def python_package(name):
    """The bin folder of an environment that has the package."""
    pinned = f"{name}=={PYTHON_PACKAGES[name]}"
    folder = CACHE / f"env-{name}-{PYTHON_PACKAGES[name]}"
    create = [UV, "venv", "--quiet", "--clear", "--python", sys.executable, "."]
    _once(folder, [pinned], create, [UV, "pip", "install", "--quiet", "--python", ".", pinned])
    return folder / "bin"


def bare_package(name, version):
    """A folder with only that package, to go first on PYTHONPATH."""
    folder, pinned = CACHE / f"bare-{name}-{version}", f"{name}=={version}"
    only = ["--python", sys.executable, "--no-deps", "--target", "."]
    _once(folder, [pinned], [UV, "pip", "install", "--quiet", *only, pinned])
    return folder


def node_packages(name):
    """A folder whose node_modules has the packages."""
    folder, packages = CACHE / f"node-{name}", NODE_PACKAGES[name]
    quietly = ["--no-audit", "--no-fund", "--ignore-scripts", "--loglevel=error"]
    _once(folder, packages, ["npm", "install", "--prefix", ".", *quietly, *packages])
    return folder


def _once(folder, packages, *commands):
    stamp, wanted = folder / "installed", "\n".join(packages)
    if stamp.exists() and stamp.read_text() == wanted:
        return
    folder.mkdir(parents=True, exist_ok=True)
    for command in commands:
        subprocess.run(command, cwd=folder, check=True)
    stamp.write_text(wanted)
