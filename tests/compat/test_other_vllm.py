"""`toolwire serve` beside a real vLLM that is not the pinned one."""

import json
import os

import psutil
import pytest

from tests.compat.installs import bare_package
from tests.kit.client import tool
from tests.kit.server import running
from tests.models.engines.remote.kit import say
from tests.server.dialects.kit import call, post
from tests.server.helpers import wait_until

pytestmark = pytest.mark.compat

VERSION = "0.35.0"


@pytest.fixture(scope="module")
def env():
    paths = [str(bare_package("vllm", VERSION)), os.environ.get("PYTHONPATH")]
    return {"PYTHONPATH": os.pathsep.join(filter(None, paths))}


def processes_of(server):
    """The child, and all that the command has started."""
    everyone = psutil.Process(server.process.pid).children(recursive=True)
    return next(one for one in everyone if "--enable-scale-out" in one.cmdline()), everyone


def have_ended(processes):
    return not psutil.wait_procs(processes, 0)[1] or all(
        not one.is_running() or one.status() == psutil.STATUS_ZOMBIE for one in processes
    )


def test_the_child_serves_with_the_engines_flags_and_ends_with_the_command(stand_in, env, tmp_path):
    flags = ["--max-model-len", "4096", "--served-model-name", "coder", "--enable-lora"]
    flags += ["--override-generation-config", '{"max_new_tokens": 50}']
    env = env | {"VLLM_ALLOW_RUNTIME_LORA_UPDATING": "1"}
    with running(stand_in("hermes"), *flags, env=env) as server:
        assert f"vLLM {VERSION} is not the pinned" in server.log()
        assert json.load(server.send("GET", "/v1/models"))["data"][0]["max_model_len"] == 4096
        clock = tool("clock", zone="string")
        reply = say(server, call("clock", zone="UTC"), tools=[clock], stream=True)
        assert [made["name"] for made in reply.calls] == ["clock"]
        assert say(server, call("rm_all"), tools=[clock]).status == 500  # The grammar holds.
        assert say(server, "word " * 99, max_tokens=200).usage["completion_tokens"] == 50
        assert server.metric("vllm:generation_tokens_total") > 50

        adapter = {"lora_name": "own", "lora_path": str(tmp_path)}
        assert server.send("POST", "/v1/load_lora_adapter", adapter).status == 200
        assert say(server, model="own").content == "Hello."
        assert server.send("POST", "/v1/unload_lora_adapter", adapter).status == 200
        post(server, "/v1/completions", {"model": "own", "prompt": "Hi"}, 404)

        child, everyone = processes_of(server)
        assert not [c for c in child.net_connections("inet") if c.status == psutil.CONN_LISTEN]
        server.process.terminate()
        assert server.process.wait(60) == 0
        wait_until(lambda: have_ended(everyone), 20)


def test_several_front_ends_share_the_child_and_end_when_it_dies(stand_in, env):
    with running(stand_in("hermes"), "--api-server-count", "2", env=env) as server:
        assert all(say(server).content == "Hello." for _ in range(6))
        child, everyone = processes_of(server)
        child.kill()
        assert server.process.wait(60) == 1
        wait_until(lambda: have_ended(everyone), 20)


def test_a_child_that_cannot_start_stops_the_command(stand_in, env):
    with running(stand_in("hermes"), "--dtype", "nonsense", env=env, wait=False) as server:
        assert server.process.wait(300) != 0
        assert "`vllm serve` has ended" in server.log() and "nonsense" in server.log()


def test_the_child_of_a_listed_model_is_started_again(stand_in, env, tmp_path):
    (file := tmp_path / "serve.yaml").write_text(
        f"restart-wait: 400\nmodels: [{stand_in('hermes')}]"
    )
    with running(f"--config={file}", env=env) as server:
        child, _ = processes_of(server)
        family = [child, *child.children(recursive=True)]
        child.kill()
        wait_until(lambda: server.send("GET", "/health").status == 503)
        assert say(server).content == "Hello."
        assert have_ended(family) and server.metric("toolwire_model_restarts_total") == 1
