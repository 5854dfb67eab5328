"""Two models on vLLM's real engine and a broken one, behind two front ends."""

import json
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.kit.server import running
from tests.server.helpers import is_gone, wait_until

pytestmark = pytest.mark.compat  # It starts vLLM five times.

STORY = " ".join(f"word{number}" for number in range(120))


@pytest.fixture(scope="module")
def several(stand_in, tmp_path_factory):
    folder = tmp_path_factory.mktemp("several")
    (folder / "adapter").mkdir()
    (folder / "serve.yaml").write_text(f"""
api-server-count: 2
max-model-len: 4096
engine-timeout: 8
restart-wait: 400
models:
  - model: {stand_in("hermes")}
    served-model-name: coder
    gpus: 1
    enable-lora: true
    lora-modules: sql={folder / "adapter"}
  - {{model: {stand_in("llama-json")}, served-model-name: [helper, claude-haiku-*], gpus: 0}}
  - {{model: {folder / "adapter"}, served-model-name: broken, engine-url: "http://127.0.0.1:1"}}
""")
    env = {"REPLAY_STEP_MS": "10", "VLLM_ALLOW_RUNTIME_LORA_UPDATING": "1"}
    with running(f"--config={folder / 'serve.yaml'}", env=env) as server:
        server.folder = folder
        yield server
        children = psutil.Process(server.process.pid).children(recursive=True)
    assert server.process.returncode == 0, server.log()[-3000:]
    wait_until(lambda: all(map(is_gone, children)))


def launcher_on(server, gpu):
    launchers = psutil.Process(server.process.pid).children()
    [found] = [each for each in launchers if each.environ().get("CUDA_VISIBLE_DEVICES") == gpu]
    return found


def states(server):
    return json.load(server.send("GET", "/health"))["models"]


def say(server, model, text, **more):
    messages = [{"role": "user", "content": server.cue(text, goes_on=True)}]
    return server.chat(model=model, messages=messages, **more)


def test_each_has_its_own_state_log_lines_and_series(several):
    assert states(several) == {"coder": "ready", "helper": "ready", "broken": "failed"}
    for name in "coder", "sql", "claude-haiku-4-5":
        assert say(several, name, "Hello.").content == "Hello."
    assert say(several, "broken", "Hello.").status == 503
    for line in several.log().splitlines():
        assert "EngineCore" not in line or line.startswith(("[coder] ", "[helper] "))
    text = several.send("GET", "/metrics").read().decode()
    families = [*text_string_to_metric_families(text)]
    assert len({family.name for family in families}) == len(families)
    [busy] = [family for family in families if family.name == "vllm:num_requests_running"]
    assert sorted(sample.labels["model"] for sample in busy.samples) == ["coder", "helper"]


@pytest.mark.parametrize("fate", ["core killed", "launcher killed", "launcher frozen"])
def test_an_engine_is_restarted_alone_and_no_reply_is_lost(several, fate):
    late = {"lora_name": "late", "lora_path": str(several.folder / "adapter"), "load_inplace": True}
    assert several.send("POST", "/v1/load_lora_adapter", late).status == 200
    launcher, other = launcher_on(several, "1"), launcher_on(several, "0")
    family = launcher.children(recursive=True)
    restarts = several.metric("toolwire_model_restarts_total", model="coder")
    with ThreadPoolExecutor(8) as threads:
        names = "coder", "late", "coder", "sql"
        replies = [threads.submit(say, several, name, STORY, stream=True) for name in names]
        wait_until(lambda: several.metric("vllm:num_requests_running", model="coder"))
        if fate == "core killed":
            next(each for each in family if "EngineCore" in " ".join(each.cmdline())).kill()
        else:
            launcher.send_signal(signal.SIGKILL if fate == "launcher killed" else signal.SIGSTOP)
        wait_until(lambda: states(several)["coder"] == "restarting")
        replies.append(threads.submit(say, several, "coder", STORY))
        held = {"structured_outputs": {"regex": f"[a-z0-9 ]+({fate})?"}}  # The launcher reads it.
        replies.append(threads.submit(say, several, "coder", STORY, **held))
        assert say(several, "helper", "Still here.").content == "Still here."
        assert [(each.result().error, each.result().content) for each in replies] == [
            (None, STORY)
        ] * 6
    assert launcher_on(several, "0") == other and all(map(is_gone, [launcher, *family]))
    assert several.metric("toolwire_model_restarts_total", model="coder") == restarts + 1
    assert [say(several, "late", "Back.").content for _ in range(6)] == ["Back."] * 6
