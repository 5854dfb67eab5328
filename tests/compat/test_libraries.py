"""Clients that do not fit in the project's own environment."""

import json
import shutil
from pathlib import Path

import pytest

from tests.compat.installs import node_packages, python_package
from tests.compat.programs import run
from tests.server.dialects.kit import too_long

pytestmark = pytest.mark.compat

HERE = Path(__file__).parent


def check(loop, output):
    report = json.loads(output.splitlines()[-1])
    loop.calls += report["calls"]
    loop.check(report["answer"])
    return report


@pytest.mark.parametrize("script", ["vercel_loop.mjs", "openai_loop.mjs"])
def test_node_sdks(server, loop, tmp_path, script):
    (tmp_path / "node_modules").symlink_to(node_packages("sdks") / "node_modules")
    shutil.copy(HERE / script, tmp_path)
    check(loop, run("node", script, server.base_url, loop.question, home=tmp_path))


@pytest.mark.parametrize("provider", ["hosted_vllm", "openai/responses", "anthropic"])
def test_litellm(server, loop, tmp_path, provider):
    url = server.url if provider == "anthropic" else server.base_url
    (tmp_path / "long.txt").write_text(too_long(server))
    command = python_package("litellm") / "python", HERE / "litellm_loop.py"
    arguments = f"{provider}/any", url, loop.question, "long.txt"
    output = run(*command, *arguments, home=tmp_path, LITELLM_LOCAL_MODEL_COST_MAP="True")
    assert check(loop, output)["overflow"] == "ContextWindowExceededError"
