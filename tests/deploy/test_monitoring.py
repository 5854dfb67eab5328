"""The alerts and the dashboard, against a real Prometheus that scrapes each kind of server."""

import itertools
import json
import math
import re
import subprocess
import time
import uuid
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx
import pytest
import yaml

from tests.kit.client import tool
from tests.kit.server import free_port, running

HERE = Path(__file__).parent
MONITORING = HERE.parent.parent / "deploy/monitoring"
RULES = yaml.safe_load((MONITORING / "alerts.yml").read_text())["groups"][0]["rules"]
PANELS = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
SELECTOR = re.compile(r"[\w:]+\{[^}]*\}")


def expanded(expression, instance):
    """As Grafana fills it in."""
    return expression.replace("$__rate_interval", "5m").replace("$instance", instance)


def call_a_new_tool(server, scripted):
    name = f"tool_{uuid.uuid4().hex}"
    cue = scripted.cue(f'<tool_call>\n{{"name": "{name}", "arguments": {{}}}}\n</tool_call>')
    reply = server.chat(messages=[{"role": "user", "content": cue}], tools=[tool(name)])
    assert reply.finish == "tool_calls"


@pytest.fixture(scope="module", params=["vllm", "remote"])
def engine(request):
    return request.getfixturevalue(f"on_{request.param}")


@pytest.fixture(scope="module")
def servers(engine, tmp_path_factory):
    """By instance. In front of a remote engine there is also one with several models."""
    with ExitStack() as stack:
        found = [engine]
        if vllm := getattr(engine, "vllm", None):
            entry = {"model": vllm.model, "engine-url": [vllm.url]}
            config = tmp_path_factory.mktemp("config") / "models.yaml"
            listed = [entry | {"served-model-name": name} for name in ("coder", "helper")]
            config.write_text(json.dumps({"models": listed}))
            found.append(stack.enter_context(running(f"--config={config}")))
        yield {f"127.0.0.1:{server.port}": server for server in found}


@pytest.fixture(scope="module")
def query(program, engine, servers, tmp_path_factory):
    """Ask a Prometheus that has seen each server before and after a tool call."""
    folder, address = tmp_path_factory.mktemp("prometheus"), f"127.0.0.1:{free_port()}"
    config = yaml.safe_load((MONITORING / "prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s"}
    config["rule_files"] = [str(MONITORING / name) for name in config["rule_files"]]
    config["scrape_configs"][0]["static_configs"] = [{"targets": [*servers]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", "--log.level=warn"]

    def ask(expression):
        url = f"http://{address}/api/v1/query"
        reply = httpx.get(url, params={"query": expression}, trust_env=False, timeout=60)
        return reply.raise_for_status().json()["data"]["result"]

    def wait_for(expression):
        for _ in range(600):
            with suppress(httpx.HTTPError):
                if ask(expression):
                    return
            time.sleep(0.2)
        pytest.fail(f"Prometheus never had {expression}")

    command = [program("prometheus"), f"--web.listen-address={address}", *flags]
    with subprocess.Popen(command, cwd=folder) as process:
        try:
            wait_for(f"sum(up) == {len(servers)}")
            for server in servers.values():
                call_a_new_tool(server, engine)
            ended = 'increase(toolwire_requests_total{outcome="ok", dialect="chat"}[5m]) > 0'
            wait_for(f"count({ended}) == {len(servers)}")
            yield ask
        finally:
            process.kill()


def test_promtool_accepts_the_configuration_and_its_rules(program):
    config = MONITORING / "prometheus.yml"
    subprocess.run([program("promtool"), "check", "config", config], check=True)


def test_each_alert_fires_on_its_fault_and_not_otherwise(program):
    cases = HERE / "alerts_test.yml"
    assert set(re.findall(r"Toolwire\w+", cases.read_text())) == {rule["alert"] for rule in RULES}
    subprocess.run([program("promtool"), "test", "rules", cases], check=True)


@pytest.mark.parametrize("rule", RULES, ids=lambda rule: rule["alert"])
def test_an_alert_names_only_series_that_the_server_has(query, servers, rule):
    selectors = SELECTOR.findall(rule["expr"])
    assert len(selectors) == len(re.findall(r"\b(?:up\b|toolwire_|vllm:|process_)", rule["expr"]))
    for selector in selectors:
        assert {each["metric"]["instance"] for each in query(selector)} == servers.keys(), selector


@pytest.mark.parametrize("panel", PANELS, ids=lambda panel: panel["title"])
def test_a_panel_shows_numbers_with_the_labels_of_its_legend(query, servers, panel):
    for target, instance in itertools.product(panel["targets"], servers):
        series = query(expanded(target["expr"], instance))
        assert any(math.isfinite(float(each["value"][1])) for each in series), target
        labels = set(re.findall(r"\{\{(\w+)\}\}", target["legendFormat"]))
        assert all(labels <= each["metric"].keys() for each in series), target
