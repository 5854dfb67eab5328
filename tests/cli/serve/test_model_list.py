"""`models` in the file of --config: what each entry gets, and the line of each mistake."""

import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.kit.several import read_list
from tests.server.helpers import wait_until
from toolwire.cli import UsageError
from toolwire.cli.serve.config.models import TRANSFORMERS_FLAGS
from toolwire.models.checkpoint.recipe import Recipe, take_runner
from toolwire.models.engines.pooling.defaults import pooling_flags
from toolwire.models.engines.spawning import spawn
from toolwire.models.options import ModelOptions

TEAM = """\
models:
  - {model: Qwen/Qwen3-32B, served-model-name: coder, tensor-parallel-size: 2}
  - {model: Qwen/Qwen3-4B, served-model-name: helper, engine-url: ["http://127.0.0.1:1"]}
  - {model: sentence-transformers/MiniLM, served-model-name: embedder, engine: transformers}
"""


@pytest.fixture
def read(tmp_path, monkeypatch):
    def read(text, *words, visible=""):
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible or "")
        if visible is None:
            monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
        return read_list(tmp_path, text, *words)

    return read


def entries(*each):
    return "models:\n" + "".join(f"  - {{model: m{n}, {one}}}\n" for n, one in enumerate(each))


@pytest.mark.parametrize("form", [str, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
def test_a_team_fits_on_two_gpus(read, form):
    coder, helper, embedder = (m.options for m in read(form(TEAM), visible="0,1").models)
    assert coder.engine_flags == ["--tensor-parallel-size=2"] and coder.gpus is None
    assert helper.engine_urls == ["http://127.0.0.1:1"]
    assert embedder.gpus == ()  # vLLM has them.


def test_shared_flags_reach_the_entries_that_can_take_them(read):
    top = "max-model-len: 8k\nenforce-eager: true\nengine-api-key: dummy\nmax-hold: 5\nport: 9\n"
    listed = read(top + TEAM.replace("size: 2", "size: 2, max-hold: 6"), "--turn-cache-mb", "7")
    coder, helper, embedder = (model.options for model in listed.models)
    assert coder.engine_flags == [
        "--max-model-len=8k",
        "--enforce-eager",
        "--tensor-parallel-size=2",
    ]
    assert (helper.engine_flags, embedder.engine_flags) == ([], ["--max-model-len=8k"])
    assert (coder.engine_api_key, helper.engine_api_key) == (None, "dummy")
    assert (coder.max_hold, helper.max_hold, listed.flags.port) == (6, 5, 9)
    assert {model.options.turn_cache_mb for model in listed.models} == {7}


def test_the_command_line_overrides_an_entry_and_null_undoes_a_default(read):
    text = "dtype: half\n" + entries("seed: 1, max-hold: 1", "dtype: null")
    first, second = (m.options for m in read(text, "--seed", "2", "--max_hold=3").models)
    assert (first.engine_flags, first.max_hold) == (["--dtype=half", "--seed", "2"], 3)
    assert second.engine_flags == ["--seed", "2"]


def test_anchors_and_merges_keep_what_was_written(read):
    text = """
x-small: &small {revision: 1.10, max_model_len: 99}
models:
  - &first {<<: *small, model: a, max-model-len: 4k}
  - {<<: [*first, {seed: 1, revision: 2}], model: b}
  - c
"""
    flags = [sorted(model.options.engine_flags) for model in read(text).models]
    both = ["--max-model-len=4k", "--revision=1.10"]
    assert flags == [both, [*both, "--seed=1"], []]


def test_there_is_a_front_end_for_each_replica_of_the_largest(read, monkeypatch):
    monkeypatch.setattr("os.cpu_count", lambda: 8)
    text = entries("seed: 1", "data-parallel-size: 3")
    assert read(text).flags.api_server_count == 3
    assert read(text, "-asc", "1").flags.api_server_count == 1


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("max-model-length: 9", "did you mean --max-model-len?"),
        ("enforce-eagre: false", "did you mean --enforce-eager?"),
        ("name: x", "did you mean --served-model-name?"),
        ("port: 9", "--port concerns the whole server"),
        ("api-key: secret", "--api-key concerns the whole server"),
        ("tensor-parallel-size: two", "a whole number above 0, not 'two'"),
        ("gpu-memory-utilization: 90", "at most 1"),
        ("max-model-len: [1, 2]", "--max-model-len takes"),
        ("max-model-len: 0", "--max-model-len takes"),
        ("max-num-batched-tokens: auto", "a whole number"),
        ("quantization: awk", "did you mean awq"),
        ("kv-cache-dtype: fp7", "did you mean fp8"),
        ("load-format: safetensor", "did you mean safetensors"),
        ("attention-backend: FLASH_ATTENTION", "flash_attn"),
        ("distributed-executor-backend: slurm", "it has external_launcher, mp"),
        ("hf-overrides: yarn", "a mapping"),
        ("dtype: fp16", "one of auto"),
        ("enforce-eager: maybe", "true or false"),
        ("speculative-config: ngram", "a mapping"),
        ("engine: llama.cpp", "invalid choice"),
        ("max-hold: soon", "not a number of seconds"),
        ("max-hold: [1, 2]", "takes one value"),
        ("gpus: [first]", "not a whole number"),
        ("format: klingon", "klingon"),
        ("tool-call-parser: klingon", "klingon"),
        ("reasoning-parser: klingon", "klingon"),
        ("chat-template: ./no/such.jinja", "cannot be read"),
        ("engine-url: gpu-2", "takes URLs"),
        ("engine-api-key: secret", "there are none"),
        ("lora-modules: a=b", "needs --enable-lora"),
        ("served-model-name: [x, first]", "'first' is taken by model 1"),
        ("served-model-name: [x, f*]", "'f*' is taken"),
        ("served-model-name: ''", "cannot be a name"),
        ("model: again", "--model is given twice"),
        ("grpc: true", "cannot be honoured"),
        ("seed: *nowhere", "undefined alias"),
        ("seed: !!python/name:os.system", "constructor"),
        ("\tseed: 1", "token"),
    ],
)
def test_a_mistake_in_an_entry_is_named_with_its_line(read, line, said):
    lines = "\ufeffmodels:", "  - {model: a, served-model-name: [first, f*]}", "  - model: b"
    text = "\r\n".join([*lines, f"    {line}", ""])
    with pytest.raises(UsageError, match=f"serve.yaml, line 4: .*{re.escape(said)}") as mistake:
        read(text)
    assert "secret" not in str(mistake.value)


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("models:", 1, "takes a list"),
        ("port: 1\nmodels: {a: b}", 2, "takes a list"),
        ("models:\n  - a\n  - [b]", 3, "must map flags"),
        ("models:\n  - a\n  - seed: 1", 3, "has no `model`"),
        ("models:\n  - a\n  -", 3, "has no `model`"),
        ("models:\n  - seed: 1\n    modle: a", 3, "did you mean --model?"),
        ("models:\n  - a\n  - a", 3, "'a' is taken"),
        ("models: [a]\nmodel: b", 2, "belongs in an entry"),
        ("models: [a]\nprot: 1", 2, "did you mean --port?"),
        ("models: [a]\nport: x", 2, "invalid int"),
        ("models: [a]\nengine-model: b", 2, "none of the models can take"),
        ("modles:\n  - model: a", 1, "did you mean `models`?"),
        ("x-: &d\n  sead: 1\nmodels:\n  - {<<: *d, model: a}", 2, "did you mean --seed?"),
        ("models:\n- model: a\n  engine: transformers\n  seed: 1", 4, "cannot honour --seed"),
        ("models:\n- model: a\n  engine-url: http://127.0.0.1:1\n  seed: 1", 4, "--seed cannot"),
        ("models:\n- a\n- seed: 1\n  model: ./no/such", 4, "does not exist"),
    ],
)
def test_a_mistake_in_the_list_is_named_with_its_line(read, text, line, said):
    with pytest.raises(UsageError, match=f"serve.yaml, line {line}: .*{re.escape(said)}"):
        read(text).check_sources()


def test_a_model_on_the_command_line_is_no_entry(read):
    with pytest.raises(UsageError, match=r"^with a list of `models`, --model belongs in an entry"):
        read("models: [a]", "b")


@pytest.mark.parametrize(
    ("first", "second", "visible", "said"),
    [
        ("gpus: 0", "gpus: [0]", None, "GPU 0 cannot hold m0 and m1: m0 takes all of it"),
        ("gpus: 0", "seed: 1", None, "m1 names no GPUs"),
        ("seed: 1", "seed: 1", "4,5", "GPU 4 cannot hold"),
        ("tensor-parallel-size: 2", "gpus: 1", None, "GPU 1 cannot hold"),
        ("data-parallel-size: 2, pipeline-parallel-size: 2", "gpus: 3", None, "GPU 3 cannot"),
        ("device-ids: [2]", "gpus: 2", None, "GPU 2 cannot hold"),
        ("gpu-memory-utilization: 0.6", "device-memory-utilization: 0.5", "0", "m1 .* 0.5 of it"),
        ("gpu-memory-utilization: 0.05", "gpus: 0", None, "as vLLM does by default"),
        ("gpus: 0", "gpus: 0, engine: transformers", None, "m1 takes what it needs"),
        ("gpus: 0", "gpus: 1, tensor-parallel-size: 2", None, "names 1, but the model runs on 2"),
        ("gpus: 0", "gpus: [1, 2]", None, "names 2, but the model runs on 1"),
        ("gpus: 0", "gpus: [1, 1], tensor-parallel-size: 2", None, "a GPU twice"),
        ("gpus: 0", "gpus: 2", "4,5", "there is no GPU 2"),
        ("engine: transformers", "tensor-parallel-size: 4", "0,1", "runs on 4 GPUs, more than"),
        ("gpus: 0", "gpus: 1, device-ids: 1", None, "give one"),
        ("gpus: 0", "gpus: 1, engine-url: 'http://127.0.0.1:1'", None, "starts no engine"),
    ],
)
def test_models_that_do_not_fit_are_refused(read, first, second, visible, said):
    with pytest.raises(UsageError, match=f"line 3: .*{said}"):
        read(entries(first, second), visible=visible)


@pytest.mark.parametrize(
    ("each", "visible"),
    [
        (["seed: 1", "seed: 1"], ""),
        (["tensor-parallel-size: 2", "gpus: '2,3', data-parallel-size: 2"], None),
        ([f"gpus: 0, gpu-memory-utilization: {share}" for share in (0.1, 0.2, 0.7)], None),
        (["gpus: 0, gpu-memory-utilization: 0.9", "gpus: 0, engine: transformers"], None),
        (["gpus: 0, data-parallel-size: 4, data-parallel-size-local: 1", "gpus: 1"], "4,5"),
    ],
)
def test_models_that_fit_are_taken(read, each, visible):
    assert len(read(entries(*each), visible=visible).models) == len(each)


def test_an_engine_sees_its_gpus_and_its_lines_name_it(monkeypatch, capsys):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,GPU-b,6")
    script = """echo $CUDA_VISIBLE_DEVICES >&2; printf '{"message": "x"}\\n\\377'"""
    spawn(["/bin/sh", "-c", script], "m", ModelOptions(gpus=[2, 1], restarts=True), {}).wait()
    said = []
    wait_until(lambda: said.extend(capsys.readouterr().err.splitlines()) or len(said) == 3)
    assert said == ["[m] 6,GPU-b", '{"message": "x", "model": "m"}', "[m] \ufffd"]


def test_the_transformers_engine_takes_the_flags_that_it_inherits():
    from toolwire.models.engines.transformers.worker import _read_flags

    values = {"dtype": "=half", "limit": "={}", "kwargs": "={}", "enable": "", "only": ""}
    for flag in TRANSFORMERS_FLAGS.split():
        word = flag + next((value for part, value in values.items() if part in flag), "=8")
        _read_flags(take_runner([word])[1], "of this test")


def test_a_plugin_may_bring_values_of_its_own(read, tmp_path, monkeypatch):
    (folder := tmp_path / "more-1.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: more\nVersion: 1\n")
    (folder / "entry_points.txt").write_text("[vllm.general_plugins]\nmore = more:register\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert read(entries("quantization: gguf")).models


@pytest.mark.parametrize(
    ("length", "own", "on_vllm", "expected"),
    [
        ("32k", "", False, []),
        ("32k", "", True, ["--gpu-memory-utilization=0.4"]),
        ("auto", "", False, []),
        ("128", "", False, ["--max-model-len=128"]),
        ("32k", "max-model-len: 512, seed: 1", False, ["--max-model-len=512", "--seed=1"]),
    ],
)
def test_an_embedder_inherits_only_what_can_hold_for_it(read, length, own, on_vllm, expected):
    top = f"max-model-len: {length}\ngpu-memory-utilization: 0.4\ndtype: half\nenable-lora: true\n"
    [(_, options)] = read(top + entries(own), "--max-num-seqs", "4", "--no-enable-lora").models
    recipe = Recipe("m0", "embed", {"max_position_embeddings": 512}, {}, [], {})
    flags = pooling_flags(recipe, options.engine_flags, options.inherited, on_vllm)
    assert sorted(flags) == ["--dtype=half", *expected]


def test_nothing_heavy_is_imported_for_a_mistake(tmp_path):
    (tmp_path / "a.yaml").write_text(entries("format: hermes, chat-template: '{{ 1 }}'", "gpus: x"))
    light = """import sys; from toolwire.cli import main; main(["serve", "--config", "a.yaml"])
print({"vllm", "torch", "transformers", "fastapi"} & sys.modules.keys())"""
    done = subprocess.run([sys.executable, "-c", light], capture_output=True, cwd=tmp_path)
    assert done.stdout == b"set()\n" and b"line 3" in done.stderr


_WORDS = "models: model: gpus: seed: engine: <<: &a *a - [ ] { } , 1 x ~ true"


@given(st.lists(st.sampled_from([*_WORDS.split(), "\n", "\n  ", "\n    "]), max_size=12))
def test_any_list_gives_models_or_one_line_with_its_place(tmp_path_factory, words):
    try:
        assert read_list(tmp_path_factory.getbasetemp(), "models:\n- " + " ".join(words)).models
    except UsageError as error:
        assert re.fullmatch(r"--config .*(, line \d+: |cannot be read).*", str(error))
