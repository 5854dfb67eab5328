"""Coding agents run what a model tells them, so they are kept off the network."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.compat.installs import node_packages

pytestmark = pytest.mark.compat

ISOLATED = [
    "unshare",
    "--map-root-user",
    "--net",
    "sh",
    "-c",
    'ip link set lo up && exec "$@"',
    "-",
]


def test_coding_agents_with_nothing_but_loopback(stand_in):
    """The server runs in the namespace too. All that needs a download is fetched before."""
    if sys.platform != "linux" or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("this machine gives no network namespace")
    for name in "claude", "codex", "opencode", "qwen":
        node_packages(name)
    known = {
        "STAND_IN": str(stand_in("hermes")),
        "HF_HUB_OFFLINE": "1",
        "VLLM_HOST_IP": "127.0.0.1",
    }
    inner = [sys.executable, "-m", "pytest", Path(__file__).with_name("coding_agents.py")]
    assert subprocess.run([*ISOLATED, *inner], env=os.environ | known).returncode == 0
