"""A team's set-up, with each container's files where Compose or Kubernetes would mount them."""

import base64
import json
import shutil
import subprocess
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from urllib.parse import urlsplit

import pytest
import yaml

from tests.deploy.test_containers import ROOT, instruction
from tests.kit.several import read_list, serving_list
from tests.server.helpers import wait_until
from toolwire.server.guards.keys_file import read_holders


class Container(NamedTuple):
    image: str
    arguments: list[str]
    environment: dict[str, str]
    files: dict[str, str]
    hosts: set[str]
    """The names under which the others reach it."""
    gpus: int


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    copy = tmp_path_factory.mktemp("checkout") / "deploy"
    shutil.copytree(ROOT / "deploy", copy, ignore=shutil.ignore_patterns("secrets", ".env"))
    subprocess.run([copy / "team/make-secrets.sh"], check=True)
    return copy / "team"


@pytest.fixture(scope="module")
def composed(program, team):
    command = [program("docker-compose"), "config", "--format", "json"]
    project, found = json.loads(subprocess.check_output(command, cwd=team, env={})), {}
    for name, service in project["services"].items():
        assert {port["host_ip"] for port in service.get("ports", ())} <= {"127.0.0.1"}
        mounts = {v["target"]: Path(v["source"]) for v in service["volumes"] if v["type"] == "bind"}
        for secret in service.get("secrets", ()):
            mounts[secret["target"]] = Path(project["secrets"][secret["source"]]["file"])
        files = {
            str(target / path.relative_to(source)): path.read_text()
            for target, source in mounts.items()
            for path in (source.iterdir() if source.is_dir() else [source])
        }
        hosts = {name, *(service["networks"]["default"] or {}).get("aliases", ())}
        reserved = service.get("deploy", {}).get("resources", {}).get("reservations", {})
        gpus = sum(device["count"] for device in reserved.get("devices", ()))
        arguments, environment = service["command"] or [], service.get("environment", {})
        found[name] = Container(service["image"], arguments, environment, files, hosts, gpus)
    return found


@pytest.fixture(scope="module")
def resources(program, team):
    built = yaml.safe_load_all(subprocess.check_output([program("kustomize"), "build", team]))
    return {(each["kind"], each["metadata"]["name"]): each for each in built}


@pytest.fixture(scope="module")
def pods(resources):
    stored = resources["Secret", "toolwire"]["data"]
    secrets = {key: base64.b64decode(value).decode() for key, value in stored.items()}
    return {
        name: as_container(each["spec"]["template"], resources, secrets)
        for (kind, name), each in resources.items()
        if kind in ("StatefulSet", "Deployment")
    }


def as_container(pod, resources, secrets):
    (container,), environment, volumes, files = pod["spec"]["containers"], {}, {}, {}
    for variable in container.get("env", ()):
        source = variable.get("valueFrom", {}).get("secretKeyRef")
        if not (source and source.get("optional")):
            environment[variable["name"]] = secrets[source["key"]] if source else variable["value"]
    password = environment.get("STORE_PASSWORD", "")
    arguments = [word.replace("$(STORE_PASSWORD)", password) for word in container.get("args", ())]
    for volume in pod["spec"].get("volumes", ()):
        if source := volume.get("configMap"):
            volumes[volume["name"]] = resources["ConfigMap", source["name"]]["data"]
        elif source := volume.get("secret"):
            assert ("Secret", source["secretName"]) in resources
            volumes[volume["name"]] = {
                item["path"]: secrets[item["key"]] for item in source["items"]
            }
    for mount in container["volumeMounts"]:
        held, path = volumes.get(mount["name"], {}), mount["mountPath"]
        if "subPath" in mount:
            files[path] = held[mount["subPath"]]
        else:
            files |= {f"{path}/{name}": text for name, text in held.items()}
    (port,), hosts = container["ports"], set()
    for (kind, name), each in resources.items():
        if kind == "Service" and each["spec"]["selector"] == pod["metadata"]["labels"]:
            (served,) = each["spec"]["ports"]
            assert (served["port"], served["targetPort"]) == (port["containerPort"], port["name"])
            hosts.add(name)
    gpus = container["resources"].get("limits", {}).get("nvidia.com/gpu", 0)
    return Container(container["image"], arguments, environment, files, hosts, gpus)


@pytest.fixture(params=["composed", "pods"])
def containers(request):
    return request.getfixturevalue(request.param)


def listed_by(server, folder):
    config, *more = server.arguments
    _, _, *fixed = json.loads(instruction("ENTRYPOINT"))
    return read_list(folder, server.files[config.removeprefix("--config=")], *fixed, *more)


def test_the_server_reads_its_models_and_keys_and_finds_its_store(containers, tmp_path):
    server, store = containers["toolwire"], containers["toolwire-store"]
    flags, models = (listed := listed_by(server, tmp_path)).flags, listed.models
    assert (flags.port, flags.api_server_count) == (int(instruction("EXPOSE")), 2)
    assert [model.name for model in models] == ["coder", "helper", "embedder"]
    assert sorted(gpu for m in models for gpu in m.options.gpus or ()) == [*range(server.gpus)]
    holders = read_holders(server.files[str(flags.api_keys_file)].encode())
    assert {name for each in holders for name in each.models or ()} == {"helper", "embedder"}
    assert "TOOLWIRE_API_KEY" not in server.environment
    url = urlsplit(flags.store)
    assert url.hostname in store.hosts and len(url.password) == 48
    assert url.password == store.arguments[store.arguments.index("--requirepass") + 1]


def test_the_monitors_find_the_server_and_their_files(containers, program, tmp_path):
    prometheus, grafana = containers["prometheus"], containers["grafana"]
    config = prometheus.files["/etc/prometheus/prometheus.yml"]
    (job,) = yaml.safe_load(config)["scrape_configs"]
    (target,) = job["static_configs"][0]["targets"]
    assert target in {f"{host}:{instruction('EXPOSE')}" for host in containers["toolwire"].hosts}
    for path, text in prometheus.files.items():
        (tmp_path / PurePosixPath(path).name).write_text(text.replace("/run/secrets/", ""))
    subprocess.run(
        [program("promtool"), "check", "config", tmp_path / "prometheus.yml"], check=True
    )
    assert job["job_name"] == "toolwire"
    assert job["authorization"]["credentials_file"] in prometheus.files
    (source,) = yaml.safe_load(grafana.files["/etc/grafana/provisioning/datasources/toolwire.yml"])[
        "datasources"
    ]
    assert urlsplit(source["url"]).hostname in prometheus.hosts


def test_compose_and_kubernetes_run_the_same(composed, pods):
    for name, container in composed.items():
        assert container.files == pods[name].files
        assert pods[name].image.endswith(container.image)
    assert composed["grafana"].environment == pods["grafana"].environment


def test_the_probes_and_the_keys_work_on_a_server_of_these_files(
    pods, resources, stand_in, tmp_path
):
    """Stand-ins that generate take the models' places."""
    files = pods["toolwire"].files
    config = yaml.safe_load(files["/etc/toolwire/serve.yaml"])
    (keys := tmp_path / "keys.yaml").write_text(files[config["api-keys-file"]])
    for entry in config["models"]:
        entry["model"] = str(stand_in("hermes"))
    pod = resources["StatefulSet", "toolwire"]["spec"]["template"]["spec"]
    pause = pod["containers"][0]["lifecycle"]["preStop"]["sleep"]["seconds"]
    assert pod["terminationGracePeriodSeconds"] >= pause + config["shutdown-timeout"] + 15

    def bearing(key):
        return {"Authorization": f"Bearer {key}"}

    with serving_list(json.dumps(config | {"api-keys-file": str(keys)})) as server:
        for probe in "readinessProbe", "startupProbe", "livenessProbe":
            path = pod["containers"][0][probe]["httpGet"]["path"]
            wait_until(lambda path=path: server.send("GET", path).status == 200)
        team = bearing(yaml.safe_load(keys.read_text())["search-team"]["key"])
        scraper = bearing(pods["prometheus"].files["/run/secrets/prometheus-key"])
        hello = [{"role": "user", "content": server.cue("Hello.")}]
        for headers, model, status in [
            (team, "claude-haiku-4-5", 200),
            (team, "coder", 404),
            (scraper, "helper", 404),
            ({}, "helper", 401),
        ]:
            assert server.chat(headers, model=model, messages=hello).status == status
        labels = {"key": "search-team", "model": "helper"}
        wait_until(lambda: server.metric("toolwire_generated_tokens_total", scraper, **labels))


def test_secrets_are_private_and_never_replaced(team):
    before = (keys := team / "secrets/keys/keys.yaml").read_text()
    assert subprocess.run([team / "make-secrets.sh"], capture_output=True).returncode
    assert keys.read_text() == before
    assert [(team / name).stat().st_mode & 0o077 for name in ("secrets", ".env")] == [0, 0]
