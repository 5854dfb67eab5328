"""A mistake is named before anything heavy is imported, and a refusal names an alternative."""

import re
import subprocess
import sys

import pytest

from toolwire.cli import COMMANDS, UsageError
from toolwire.cli.serve import flags as serve_flags
from toolwire.cli.serve.engine_flag_names import ENGINE_FLAGS
from toolwire.cli.serve.flags import read_flags
from toolwire.cli.serve.vllm_flags import REFUSED_SWITCHES, REFUSED_VALUES
from toolwire.models.checkpoint.names import check_name, not_found
from toolwire.models.request.errors import LoadError

LIGHT = """
import socket, sys
from toolwire.cli import main
busy = socket.create_server(("127.0.0.1", 0))
for line in "m --prot 8210", "qwen3:8b --port 0", f"m --port {busy.getsockname()[1]}":
    assert main(["serve", *line.split()]) == 2
print(sorted({"vllm", "torch", "transformers", "fastapi", "huggingface_hub"} & sys.modules.keys()))
"""


def test_nothing_heavy_is_imported_for_a_mistake():
    done = subprocess.run([sys.executable, "-c", LIGHT], capture_output=True, text=True, check=True)
    assert done.stdout == "[]\n"
    assert len(done.stderr.splitlines()) == 3


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("m --prot 8210", "no flag --prot; did you mean --port?"),
        ("--prot 8210 m", "did you mean --port?"),
        ("m -port 8210", "did you mean --port?"),
        ("m -p 8210", "did you mean --port?"),
        ("m --max_model_length=9", "did you mean --max-model-len?"),
        ("m --speculative-confg.method ngram", "did you mean --speculative-config?"),
        ("m --max-num 9", "--max-num-batched-tokens or "),
        ("m --tensor-par 2", "did you mean --tensor-parallel-size?"),
        ("m --trust-remote", "did you mean --trust-remote-code?"),
        ("m --frobnicate", "no flag --frobnicate; see --help. A plugin's flags go after --"),
        ("m 8210", "'8210' follows no flag"),
    ],
)
def test_a_mistyped_flag_gets_a_suggestion(line, said):
    with pytest.raises(UsageError, match=re.escape(said)):
        read_flags(line.split())


@pytest.mark.parametrize(
    "words",
    ["-O3", "-O 2 -qawq", "-tp 2 --kv-cache-memory=9", "-cc.mode=3 --seed -1", "-- --plugins 2"],
)
def test_what_vllm_takes_is_passed_on(words):
    assert read_flags(["m", *words.split()])[1] == words.removeprefix("-- ").split()


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("weights/qwen.Q4_K_M.gguf", "GGUF format"),
        ("unsloth/Qwen3-8B-GGUF", "GGUF format"),
        ("unsloth/Qwen3-8B-GGUF:Q4_K_M", "GGUF format"),
        ("quantised", "GGUF format"),
        ("qwen3:8b", "Ollama name"),
        ("./models/qwen3-8", "does not exist; did you mean models/qwen3-8b?"),
        ("/no/such/folder", "the folder /no/such/folder does not exist"),
        ("models/qwen3-8b/config.json", "is a file"),
        ("https://huggingface.co/Qwen/Qwen3-8B/tree/main", "id alone: Qwen/Qwen3-8B"),
        ("http://127.0.0.1:1/v1", "--engine-url"),
        ("x" * 300, "cannot be read"),
    ],
    ids=lambda text: text[:30],
)
def test_what_is_no_model_is_named(tmp_path, monkeypatch, name, said):
    monkeypatch.chdir(tmp_path)
    for file in "quantised/model.gguf", "models/qwen3-8b/config.json":
        (tmp_path / file).parent.mkdir(parents=True)
        (tmp_path / file).touch()
    with pytest.raises(LoadError, match=re.escape(said)):
        check_name(name)
    for fine in "models/qwen3-8b", "Qwen/Qwen3-8B", "gpt2", "s3://bucket/a/b":
        check_name(fine)


def test_a_name_without_an_owner_is_not_blamed_on_a_token():
    assert "Ollama" in not_found("llama3.2") and "HF_TOKEN" not in not_found("llama3.2")


@pytest.mark.parametrize("name", [*REFUSED_SWITCHES, *REFUSED_VALUES])
def test_a_refused_flag_names_something_that_exists(name):
    with pytest.raises(UsageError, match=f"--{name} cannot be honoured") as refusal:
        read_flags(["m", f"--{name}", *["x"] * (name in REFUSED_VALUES)])
    advice = str(refusal.value).partition(": ")[2]
    taken = {*serve_flags._parser()._option_string_actions, *ENGINE_FLAGS}
    taken -= {f"--{refused}" for refused in [*REFUSED_SWITCHES, *REFUSED_VALUES]}
    taken |= {"/metrics", "/v1/completions", "`vllm serve`", "`vllm serve --headless`"}
    taken |= {f"`toolwire {command}`" for command in COMMANDS}
    named = set(re.findall(r"`.*?`|--[\w-]+|/[\w/]+", advice))
    assert named and named <= taken
