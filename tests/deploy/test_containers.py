"""The image, Compose and Kubernetes files agree with each other and with the server."""

import json
import os
import re
import subprocess
import sys
import tomllib
from dataclasses import fields
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from toolwire.cli.serve.flags import read_flags
from toolwire.server.settings import Settings

ROOT = Path(__file__).parent.parent.parent
DOCKERFILE = (ROOT / "Dockerfile").read_text()
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
REMOTE = ROOT / "deploy/remote"
LIGHT_DOCKERFILE = (REMOTE / "Dockerfile").read_text()
SECRETS = {"TOOLWIRE_API_KEY": "dummy", "GRAFANA_PASSWORD": "dummy"}


def instruction(name, dockerfile=DOCKERFILE):
    return re.search(rf"^{name} (.*)", dockerfile, re.MULTILINE)[1]


def container_flags(arguments):
    """What the server reads from a container's arguments: its own flags, and the engine's."""
    program, command, *fixed = json.loads(instruction("ENTRYPOINT"))
    assert (program, command) == ("toolwire", "serve")
    flags, engine_flags = read_flags([*fixed, *arguments])
    assert not flags.no_api_key
    assert (flags.host, flags.port) == ("0.0.0.0", int(instruction("EXPOSE")))
    return flags, engine_flags


def compose(program, folder=ROOT / "deploy", **variables):
    command = [program("docker-compose"), "--env-file", os.devnull, "config", "--format", "json"]
    return subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True)


def built(program, folder, name):
    """The specs of the resources that have this name, by kind."""
    manifests = yaml.safe_load_all(subprocess.check_output([program("kustomize"), "build", folder]))
    return {each["kind"]: each["spec"] for each in manifests if each["metadata"]["name"] == name}


@pytest.fixture(scope="module")
def manifests(program):
    return built(program, ROOT / "deploy/kubernetes", "toolwire")


def test_the_image_has_a_supported_vllm_and_every_package():
    (vllm,) = [r for r in map(Requirement, PROJECT["project"]["dependencies"]) if r.name == "vllm"]
    assert instruction("FROM").removeprefix("vllm/vllm-openai:v") in vllm.specifier
    kept = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    folders = PROJECT["tool"]["setuptools"]["package-dir"].values()
    assert set(kept) == {*folders, "constraints.txt", "pyproject.toml", "LICENSE", "README.md"}
    assert container_flags(json.loads(instruction("CMD")))[1] == []


def test_the_light_image_is_built_and_run_like_the_whole_one():
    for name in "ENTRYPOINT", "EXPOSE", "USER":
        assert instruction(name, LIGHT_DOCKERFILE) == instruction(name)
    python = re.fullmatch(r"python:([\d.]+)-slim", instruction("FROM", LIGHT_DOCKERFILE))[1]
    assert python in SpecifierSet(PROJECT["project"]["requires-python"])
    whole, light = (
        set(re.findall(r"^!(.*)", path.read_text(), re.MULTILINE))
        for path in (ROOT / ".dockerignore", REMOTE / "Dockerfile.dockerignore")
    )
    assert light == whole | {"deploy/remote/LICENSE", "deploy/remote/setup.py"}


def test_the_light_compose_file_passes_on_the_servers(program):
    urls = ["http://127.0.0.1:8001", "http://127.0.0.1:8002"]
    given = SECRETS | {"MODEL": "some/model", "ENGINE_URLS": " ".join(urls)}
    server = json.loads(compose(program, REMOTE, **given).stdout)["services"]["toolwire"]
    flags, engine_flags = container_flags(server["command"])
    assert (flags.model, flags.engine_urls, engine_flags) == ("some/model", urls, [])
    assert Path(server["build"]["context"], server["build"]["dockerfile"]).is_file()
    assert "ENGINE_URLS" in compose(program, REMOTE, **given | {"ENGINE_URLS": ""}).stderr


def test_the_light_pod_has_real_flags_and_is_selected(program):
    specs = built(program, REMOTE, "toolwire-remote")
    template = specs["Deployment"]["template"]
    flags, engine_flags = container_flags(template["spec"]["containers"][0]["args"])
    assert flags.engine_urls and not engine_flags
    assert specs["Service"]["selector"] == template["metadata"]["labels"]


@pytest.mark.parametrize("dockerfile", [DOCKERFILE, LIGHT_DOCKERFILE], ids=["whole", "light"])
def test_the_health_check_follows_the_server(hermes, dockerfile):
    command = json.loads(re.search(r"^ +CMD (.*)", dockerfile, re.MULTILINE)[1])
    command[0] = command[0].replace("python", sys.executable)
    path = re.search(r"HEALTH_URL=http://127.0.0.1:8000(\S+)", dockerfile)[1]

    def status(path):
        return subprocess.run(command, env=os.environ | {"HEALTH_URL": hermes.url + path})

    assert status(path).returncode == 0
    assert status("/no-such-route").returncode != 0


def test_compose_passes_on_the_model_its_flags_and_its_gpus(program):
    given = {"MODEL": "some/model", "GPUS": "2", "FLAGS": "--data-parallel-size 2"}
    server = json.loads(compose(program, **SECRETS, **given).stdout)["services"]["toolwire"]
    flags, engine_flags = container_flags(server["command"])
    assert (flags.model, engine_flags) == ("some/model", ["--data-parallel-size", "2"])
    assert server["deploy"]["resources"]["reservations"]["devices"][0]["count"] == 2
    assert server["stop_grace_period"] == "1m0s" and flags.shutdown_timeout <= 45


def test_compose_mounts_files_that_exist_and_listens_on_loopback(program):
    services, binds = json.loads(compose(program, **SECRETS).stdout)["services"], []
    for service in services.values():
        assert {port["host_ip"] for port in service["ports"]} == {"127.0.0.1"}
        binds += [volume["source"] for volume in service["volumes"] if volume["type"] == "bind"]
    assert all(Path(source).is_file() for source in binds)
    assert (len(services), len(binds)) == (3, 5)


@pytest.mark.parametrize("missing", SECRETS)
def test_compose_has_no_default_secret(program, missing):
    refused = compose(program, **SECRETS | {missing: ""})
    assert refused.returncode and missing in refused.stderr


def test_the_pod_has_real_flags_and_time_to_drain(manifests):
    pod = manifests["StatefulSet"]["template"]["spec"]
    (container,) = pod["containers"]
    flags, engine_flags = container_flags(container["args"])
    assert engine_flags == []
    assert container["ports"][0]["containerPort"] == flags.port
    pause = container["lifecycle"]["preStop"]["sleep"]["seconds"]
    assert pod["terminationGracePeriodSeconds"] >= pause + flags.shutdown_timeout + 15
    assert instruction("USER") == "{runAsUser}:{runAsGroup}".format(**pod["securityContext"])


def test_the_probes_and_the_key_reach_the_server(manifests, hermes, monkeypatch):
    (container,) = manifests["StatefulSet"]["template"]["spec"]["containers"]
    for probe in "startupProbe", "livenessProbe", "readinessProbe":
        assert hermes.send("GET", container[probe]["httpGet"]["path"]).status == 200
    monkeypatch.setenv(container["env"][0]["name"], "dummy")
    assert Settings().api_keys == ["dummy"]


def test_the_service_and_the_budget_select_the_pods(manifests):
    labels = manifests["StatefulSet"]["template"]["metadata"]["labels"]
    assert manifests["Service"]["selector"] == labels
    assert manifests["PodDisruptionBudget"]["selector"]["matchLabels"] == labels


def test_each_pod_has_a_name_of_its_own(program, manifests):
    pods = manifests["StatefulSet"]
    service = built(program, ROOT / "deploy/kubernetes", pods["serviceName"])["Service"]
    assert (service["clusterIP"], service["selector"]) == ("None", pods["selector"]["matchLabels"])


@pytest.mark.parametrize(
    ("folder", "name"), [(ROOT / "deploy/kubernetes", "toolwire"), (REMOTE, "toolwire-remote")]
)
def test_the_pods_share_a_store_and_no_client_is_tied_to_one(program, folder, name):
    specs = built(program, folder, name)
    assert "sessionAffinity" not in specs["Service"]
    (server,) = (specs.get("StatefulSet") or specs["Deployment"])["template"]["spec"]["containers"]
    url = urlsplit(container_flags(server["args"])[0].store)
    store = built(program, folder, url.hostname)
    pod = store["StatefulSet"]["template"]
    assert store["Service"]["selector"] == pod["metadata"]["labels"] != specs["Service"]["selector"]
    (redis,) = pod["spec"]["containers"]
    assert url.port == redis["ports"][0]["containerPort"]
    assert url.password == redis["args"][1] == f"$({redis['env'][0]['name']})"
    assert redis["env"][0] in server["env"]


def test_both_images_install_the_pinned_versions():
    pins = (ROOT / "constraints.txt").read_text()
    assert "/src/constraints.txt" in DOCKERFILE and "/src/constraints.txt" in LIGHT_DOCKERFILE
    assert f"vllm=={instruction('FROM').rpartition(':v')[2]} " in pins


def test_every_server_flag_that_the_page_and_the_files_name_exists():
    from vllm.engine.arg_utils import AsyncEngineArgs

    page = (ROOT / "docs/deploy.md").read_text().replace("\\\n", " ")
    texts = re.findall(r"`(--[^`]*)`", page) + re.findall(r"(?:toolwire|vllm) serve (.*)", page)
    files = "".join(path.read_text() for path in (ROOT / "deploy").rglob("*.y*ml"))
    texts += [line for line in files.splitlines() if "--requirepass" not in line]  # Redis's.
    named = set(re.findall(r"--(?:no-)?([a-z][a-z-]+)", " ".join(texts)))
    known = {*vars(read_flags(["model"])[0]), *(field.name for field in fields(AsyncEngineArgs))}
    known |= {"engine_url", "api_key"}  # They are read into their plurals.
    assert len(named) > 10
    assert named <= {name.replace("_", "-") for name in known}
