"""LoRA adapters that peft makes, on SmolLM2's real weights and both engines."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.kit.adapters import write_adapter
from tests.server.dialects.kit import openai_client, post

CAPITAL = [{"role": "user", "content": "What is the capital of France? " * 12}]
LOAD, UNLOAD = "/v1/load_lora_adapter", "/v1/unload_lora_adapter"

pytestmark = pytest.mark.parametrize("engine", ["weights", "transformers"], indirect=True)


@pytest.fixture
def engine(request):
    return request.getfixturevalue(f"on_{request.param}")


def answer(server, model):
    reply = server.chat(model=model, messages=CAPITAL, temperature=0, max_tokens=3)
    assert reply.status == 200, reply.error
    return reply.content, reply.usage["prompt_tokens_details"]["cached_tokens"]


def load(server, name, path, **more):
    response = server.send("POST", LOAD, {"lora_name": name, "lora_path": str(path), **more})
    return response.status, response.read().decode()


def test_an_adapter_changes_the_answer_and_has_its_own_cache(engine, tmp_path):
    base, _ = answer(engine, engine.model)
    write_adapter(folder := tmp_path / "adapter", seed=1)
    assert load(engine, "own", folder) == (200, "Success: LoRA adapter 'own' added successfully.")
    shutil.rmtree(folder)
    own, cached = answer(engine, "own")
    assert (own != base, cached) == (True, 0)
    assert answer(engine, "own")[1] >= 64
    with ThreadPoolExecutor(2) as pool:
        together = pool.map(lambda name: answer(engine, name)[0], ["own", engine.model])
    assert list(together) == [own, base]

    write_adapter(folder, seed=2)
    assert load(engine, "own", folder)[0] == 400
    assert load(engine, "own", folder, load_inplace=True)[0] == 200
    other, cached = answer(engine, "own")
    assert (other not in (own, base), cached) == (True, 0)

    client = openai_client(engine)
    assert client.models.retrieve("own").parent == engine.model
    assert client.completions.create(model="own", prompt="A", max_tokens=1).model == "own"
    assert engine.send("POST", UNLOAD, {"lora_name": "own"}).status == 200
    assert engine.chat(model="own", messages=CAPITAL).error["code"] == "model_not_found"
    assert [model.id for model in client.models.list()] == [engine.model]
    post(engine, UNLOAD, {"lora_name": "own"}, 404)


def test_a_bad_adapter_is_refused_and_the_engine_goes_on(engine, tmp_path):
    base, _ = answer(engine, engine.model)
    write_adapter(cut := tmp_path / "cut", seed=1)
    (cut / "adapter_model.safetensors").write_bytes(b"not weights")
    write_adapter(misfit := tmp_path / "misfit", seed=1, hidden_size=288)
    for path, status in (cut, 400), (misfit, 400), (tmp_path, 400), (tmp_path / "none", 404):
        got, text = load(engine, "bad", path)
        assert (got, json.loads(text)["error"]["param"]) == (status, "lora_path"), text
    assert load(engine, engine.model, misfit)[0] == 400
    assert "bad" not in [model.id for model in openai_client(engine).models.list()]
    assert answer(engine, engine.model)[0] == base
