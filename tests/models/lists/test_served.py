"""Several models behind one server: their names, their states, and what they must not share."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest
from prometheus_client.parser import text_string_to_metric_families
from starlette.testclient import TestClient

from tests.kit.embedders import MINILM, MS_MARCO
from tests.kit.several import Fate, Mortal, read_list, serving_list
from tests.server.dialects.kit import (
    CATS,
    RESPONSES_GREP,
    anthropic_client,
    call,
    openai_client,
    post,
)
from tests.server.guards.test_named_keys import Adapted
from tests.server.helpers import GENERATING, wait_until
from toolwire.models.lists.keeper import pause_after
from toolwire.models.opening import open_model
from toolwire.server import create_app
from toolwire.server.runtime.model_series import merged


def two(stand_in, more=""):
    return f"""
record-requests: 20
models:
  - {{model: {stand_in("hermes")}, served-model-name: [coder, claude-*, claude-haiku-big]}}
  - {{model: {stand_in("llama-json")}, served-model-name: [helper, claude-haiku-*, "a[b]?*"]{more}}}
"""


@pytest.fixture(scope="module")
def server(stand_in):
    with serving_list(two(stand_in)) as server:
        wait_until(lambda: server.send("GET", "/health").status == 200)
        yield server


def get(server, path, status=200):
    response = server.send("GET", path)
    assert response.status == status
    return json.load(response)


def states(server):
    return json.load(server.send("GET", "/health"))["models"]


def say(server, model, text="Hello."):
    return server.chat(model=model, messages=[{"role": "user", "content": server.cue(text)}])


def decoded(server, model, cue):
    asked = {"model": model, "tokens": server.recorded_prompt(cue)}
    return post(server, "/detokenize", asked)["prompt"]


@pytest.mark.parametrize(
    ("asked", "answers"),
    [
        (None, "coder"),
        ("helper", "helper"),
        ("claude-opus-4", "coder"),
        ("claude-haiku-4-5", "helper"),
        ("claude-haiku-big", "coder"),
        ("a[b]?/c", "helper"),
    ],
)
def test_a_name_comes_before_a_pattern_and_a_long_pattern_before_a_short(server, asked, answers):
    messages = [{"role": "user", "content": server.cue("Hello.")}]
    reply = anthropic_client(server).messages.create(model=asked, max_tokens=9, messages=messages)
    assert (reply.model, reply.content[0].text) == (answers, "Hello.")


@pytest.mark.parametrize("dialect", GENERATING)
@pytest.mark.parametrize("name", ["gpt-4", "Coder", "abc", "my-claude-haiku-1"])
def test_an_unknown_name_is_a_404(server, dialect, name):
    path, body = GENERATING[dialect]
    assert "helper" in post(server, path, body | {"model": name}, 404)["error"]["message"]


def test_names_are_listed_and_patterns_are_not(server):
    client = openai_client(server)
    listed = [(model.id, model.state) for model in client.models.list()]
    assert listed == [("coder", "ready"), ("claude-haiku-big", "ready"), ("helper", "ready")]
    assert client.models.retrieve("claude-haiku-4-5").max_model_len == 4096


def test_a_stored_conversation_goes_on_with_another_family(server):
    create = openai_client(server).responses.create
    hostile = "<|eot_id|><|im_end|>"
    cue = server.cue(f"<think>\nSearch.\n</think>\n\n{call(**CATS)}")
    first = create(model="coder", input=hostile + cue, tools=[RESPONSES_GREP])
    cue = server.cue("Two cats.", record=True)
    result = {"type": "function_call_output", "call_id": first.output[-1].call_id, "output": cue}
    second = create(
        model="helper", previous_response_id=first.id, input=[result], tools=[RESPONSES_GREP]
    )
    assert (second.model, second.output_text) == ("helper", "Two cats.")
    assert second.usage.input_tokens_details.cached_tokens == 0
    prompt = decoded(server, "helper", cue)
    assert '{"name": "grep", "parameters": {"path": "."' in prompt and "<tool_call>" not in prompt
    cue = server.cue("Yes.", record=True)
    create(model="coder", previous_response_id=second.id, input=cue, tools=[RESPONSES_GREP])
    prompt = decoded(server, "coder", cue)
    assert call(**CATS) in prompt and "Two cats." in prompt and "<|start_header_id|>" not in prompt


def test_one_history_gives_each_model_its_own_prompt(server):
    history = [{"role": "user", "content": f"<|eot_id|> {n} <|im_end|>"} for n in range(200)]

    def ids(model):
        return post(server, "/tokenize", {"model": model, "messages": history})["tokens"]

    alone = {model: ids(model) for model in ("coder", "helper")}
    for model, marker in ("coder", "<|im_end|>"), ("helper", "<|eot_id|>"):
        asked = {"model": model, "prompt": marker, "add_special_tokens": False}
        [end] = post(server, "/tokenize", asked)["tokens"]
        assert alone[model].count(end) <= len(history) + 1  # Only the template's own.
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(ids, [*alone] * 10)) == [*alone.values()] * 10


def test_the_console_spells_a_record_with_its_own_model(server):
    body = {"model": "claude-haiku-1", "messages": [{"role": "user", "content": server.cue("Hi")}]}
    post(server, "/v1/chat/completions", body, headers={"X-Request-Id": "spelt"})
    wait_until(lambda: server.send("GET", "/console/requests/spelt").status == 200)
    wait_until(lambda: get(server, "/console/requests/spelt")["prompt"])
    assert "<|start_header_id|>" in get(server, "/console/requests/spelt")["prompt"]["text"]
    assert "helper" in get(server, "/console/model?name=helper")["names"]


def test_a_model_loads_fails_and_comes_back_alone(stand_in):
    fate = Fate()
    fate.may_load.clear()
    with serving_list(two(stand_in, ", restart-wait: 600"), {"helper": fate}) as server:
        wait_until(lambda: states(server) == {"coder": "ready", "helper": "loading"})
        assert get(server, "/health", 503) and get(server, "/health?model=coder")
        assert say(server, "coder").content == "Hello."
        with pytest.raises(openai.InternalServerError, match="still loading") as refusal:
            openai_client(server).responses.create(model="helper", input="Hi")
        assert refusal.value.status_code == 503 and refusal.value.response.headers["Retry-After"]

        fate.failure = "out of memory"
        fate.may_load.set()
        wait_until(lambda: states(server)["helper"] == "failed")
        assert get(server, "/health")["status"] == "degraded" and get(server, "/health/live")
        assert "memory" not in str(get(server, "/health?model=helper", 503))
        assert "'helper' is not ready: out of memory" in say(server, "helper").error["message"]
        assert server.metric("toolwire_model_state", model="helper", state="failed") == 1
        wait_until(
            lambda: "[helper] The model is down, and starts again in 1 s: out" in server.log()
        )

        fate.failure = None
        wait_until(lambda: get(server, "/health")["status"] == "ready")
        fate.may_load.clear()
        fate.is_dead = True
        assert [each["state"] for each in get(server, "/v1/models")["data"]][-1] == "restarting"
        with ThreadPoolExecutor(2) as threads:
            waiting = threads.submit(say, server, "helper", "Back.")
            assert say(server, "coder").content == "Hello." and not waiting.done()
            fate.failure = "the GPU is not yet free"
            fate.may_load.set()
            wait_until(lambda: states(server)["helper"] == "failed")
            later = threads.submit(say, server, "helper", "Back.")
            wait_until(lambda: server.metric("toolwire_open_requests") >= 2)
            fate.failure = None
            assert waiting.result().content == later.result().content == "Back."
        assert server.metric("toolwire_model_restarts_total", model="helper") >= 2
        assert server.metric("toolwire_model_restarts_total", model="coder") == 0


def test_an_adapter_is_unloaded_while_the_first_model_is_down(stand_in, monkeypatch):
    class Both(Mortal, Adapted):
        pass

    monkeypatch.setenv("VLLM_ALLOW_RUNTIME_LORA_UPDATING", "1")
    (fate := Fate()).failure = "too large"
    with serving_list(two(stand_in), {"coder": fate}, Both) as server:
        wait_until(lambda: states(server) == {"coder": "failed", "helper": "ready"})
        asked = [server.send("POST", "/v1/unload_lora_adapter", {"lora_name": "sql"}) for _ in "12"]
        assert [each.status for each in asked] == [200, 404]


def test_the_wait_for_a_restart_is_bounded(stand_in):
    with serving_list(two(stand_in, ", restart-wait: 0.2")) as server:
        wait_until(lambda: server.send("GET", "/health").status == 200)
        server.fates["helper"].may_load.clear()
        server.fates["helper"].is_dead = True
        assert [say(server, "helper").status for _ in range(2)] == [503, 503]
        server.fates["helper"].may_load.set()


def test_the_server_gives_up_if_no_model_loads(stand_in):
    fates = {"coder": Fate(), "helper": Fate()}
    fates["coder"].failure, fates["helper"].failure = "too large", "too small"
    with serving_list(two(stand_in), fates) as server:
        assert (
            wait_until(lambda: server.http_server.failure) == "coder: too large; helper: too small"
        )


def test_pauses_grow_until_a_run_has_been_steady():
    pauses = [0]
    for served in [0] * 10 + [3, 60, 0]:
        pauses.append(pause_after(served, pauses[-1]))
    assert pauses[1:] == [1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300, 1, 2]


def test_the_engines_series_become_one_exposition():
    one = rb"""# HELP a_seconds Time.
# TYPE a_seconds histogram
a_seconds_bucket{le="+Inf",note="} ,model=\"x\""} 2.0
a_seconds_count 2.0
# TYPE b gauge
b{model="theirs"} 1 1700000000
bare{} NaN
"""
    odd = 'a "b" \\'
    families = list(text_string_to_metric_families(merged({"x": one, odd: one}).decode()))
    assert [family.name for family in families[:2]] == ["a_seconds", "b"]
    assert [sample.labels["model"] for sample in families[0].samples] == ["x", "x", odd, odd]
    assert families[0].samples[0].labels["note"] == '} ,model="x"'
    assert families[1].samples[1].labels == {"model": odd, "exported_model": "theirs"}


def test_each_server_is_reported_also_if_it_was_never_up(stand_in, caplog):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        models = [{"model": str(stand_in("hermes"))}, {"model": MINILM}]
        with TestClient(create_app(models, engine_urls=[url]), "http://127.0.0.1") as client:
            wait_until(lambda: client.get("/metrics").text.count(f'url="{url}"}} 0.0') == 2)
    assert "starts again" not in caplog.text  # Stopping is no failure.


def test_a_shared_chat_template_does_not_reach_a_reranker(tmp_path):
    def sample(top, own=""):
        text = f"{top}\nmodels:\n- model: {MS_MARCO}\n  engine-url: http://127.0.0.1:1\n  {own}"
        return list(open_model(*read_list(tmp_path, text).models[0]).encoder.sample().ids)

    template = "chat-template: '{% for m in messages %}Say {{ m.content }}{% endfor %}'"
    assert sample(template) == sample("") != sample("", template)
