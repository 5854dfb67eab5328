"""Other projects' conformance suites."""

import json

import pytest

from tests.compat.installs import node_packages, python_package
from tests.compat.programs import run
from tests.server.dialects.kit import call

pytestmark = pytest.mark.compat

ANTHROPIC = ["--auth-header", "x-api-key", "--no-bearer", "-H", "anthropic-version:2023-06-01"]


def script(server, with_tools):
    for name, text in ("with-tools", with_tools), ("without-tools", '{"status": "ok"}'):
        (server.scripts / f"{name}.json").write_text(json.dumps({"text": text}))


@pytest.mark.parametrize(
    ("dialect", "flags", "expected_failures"),
    [
        # A request without `model` is served, as scripts for vLLM expect.
        ("openai-chat", [], {"chat-error-handling"}),
        ("open-responses", [], {"error-handling"}),
        ("anthropic", ANTHROPIC, set()),
    ],
)
def test_llm_comply(seeing_server, tmp_path, dialect, flags, expected_failures):
    server = seeing_server
    script(server, call("get_weather", location="San Francisco"))
    target = ["--format", dialect, "--base-url", server.base_url, "-k", "dummy", "-m", "any"]
    program = python_package("llm-comply") / "llm-comply"
    results = json.loads(run(program, *target, *flags, "--json", home=tmp_path, check=False))[
        "results"
    ]
    assert {one["id"] for one in results if one["status"] == "failed"} == expected_failures, results
    passed = [one["id"] for one in results if one["status"] == "passed"]
    assert len(passed) >= 7 and any(name.endswith("image-input") for name in passed)


def test_compatcanary(server, tmp_path):
    script(server, call("compatcanary_echo", value="CANARY_OK"))
    program = node_packages("compatcanary") / "node_modules/.bin/compatcanary"
    target = [
        "--base-url",
        server.base_url,
        "--model",
        server.model,
        "--api-key",
        "dummy",
    ]
    options = ["--profile", "modern", "--format", "json", "--timeout", "120"]
    report = json.loads(run(program, "scan", *target, *options, home=tmp_path))
    assert [probe["status"] for probe in report["results"]] == ["pass"] * 7, report
