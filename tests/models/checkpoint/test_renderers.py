"""The flags that choose a tokenizer or a template."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tests.kit.in_process import serving
from tests.models.checkpoint.test_vendors import write_tekken
from tests.models.prompt.helpers import TEMPLATES, byte_checkpoint
from toolwire.models.checkpoint.dotted_flags import take_json_flag
from toolwire.models.checkpoint.files import load_checkpoint
from toolwire.models.request.errors import LoadError

HI = [{"role": "user", "content": "Hi."}], None, {"add_generation_prompt": True}


@pytest.fixture
def folder(tmp_path):
    tokenizer = byte_checkpoint(TEMPLATES["qwen3"], eos="<|im_end|>").vocabulary.tokenizer
    tokenizer.chat_template = {"default": "plain", "rag": "for documents"}
    tokenizer.save_pretrained(tmp_path)
    return tmp_path


def origin(folder, *flags):
    return load_checkpoint(str(folder), None, flags).template.origin


def test_a_template_is_chosen_by_its_name_in_the_model_or_in_vllm(folder):
    def rendered(name):
        return load_checkpoint(str(folder), name).template.render(*HI)

    assert rendered("rag") == "for documents"
    with pytest.raises(LoadError, match="nor one of the model's own: default, rag"):
        rendered("tool_use")
    pytest.importorskip("vllm")
    assert rendered("template_chatml.jinja").startswith("<|im_start|>user\nHi.")


def test_the_tokenizer_mode_goes_before_what_the_files_suggest(folder):
    with pytest.raises(LoadError, match=r"mistral needs tekken\.json"):
        origin(folder, "--tokenizer-mode", "mistral")
    write_tekken(folder, "v13")
    assert "Jinja" in origin(folder)
    assert "istral" in origin(folder, "--tokenizer-mode", "mistral")
    (folder / "params.json").write_text("{}")
    assert "istral" in origin(folder)
    assert "Jinja" in origin(folder, "--tokenizer-mode=hf")
    assert "DeepSeek's encoder (v32)" in origin(folder, "--tokenizer-mode", "deepseek_v32")


def test_each_of_vllm_s_modes_is_honoured_or_refused_with_its_reason(folder):
    registry = pytest.importorskip("vllm").__path__[0] + "/tokenizers/registry.py"
    modes = re.findall(r'^    "(\w+)": \(', Path(registry).read_text(), re.M)
    refused = {}
    for mode in *modes, "a_plugin_s", "COHERE":
        try:
            origin(folder, "--tokenizer-mode", mode)
        except LoadError as error:
            refused[mode] = str(error)
    assert {*modes} - {*refused} == {
        *("hf", "glm5_next", "hy_v4", "kimi_audio"),
        *("deepseek_v32", "deepseek_v4", "deepseek_v41"),
    }
    assert [mode for mode in refused if "is not supported" in refused[mode]] == ["a_plugin_s"]
    assert "melody" in refused["COHERE"] and "own code" in refused["qwen4"]


def test_a_mode_that_the_architecture_implies_is_refused_too(folder):
    (folder / "config.json").write_text(json.dumps({"architectures": ["ErgoForCausalLM"]}))
    with pytest.raises(LoadError, match="ergo, which this model gets by default"):
        origin(folder)
    assert "Jinja" in origin(folder, "--tokenizer-mode", "hf")


def test_a_json_flag_may_come_whole_and_key_by_key():
    words = ['--a_b={"c": {"d": 1}}', "--x", "--a-b.c.e", "False", "--a-b.f=g", "y"]
    options = {"z": 0, "c": {"d": 1, "e": False}, "f": "g"}
    assert take_json_flag(words, "--a-b", {"z": 0}) == (options, ["--x", "y"])
    for words, cause in (["--a-b.c", "--x"], "needs a value"), (["--a-b=3"], "a JSON object"):
        with pytest.raises(LoadError, match=cause):
            take_json_flag(words, "--a-b")


QWEN_ENCODER = """
from transformers import TokenizersBackend

class Encoder(TokenizersBackend):
    def apply_chat_template(
        self, messages, tools, tokenize, add_generation_prompt, enable_thinking=True,
        reasoning_effort="high",
    ):
        if reasoning_effort not in ("off", "low", "high"):
            raise ValueError(reasoning_effort)
        thinks = enable_thinking and reasoning_effort != "off"
        return super().apply_chat_template(
            messages, tools, tokenize=False, add_generation_prompt=add_generation_prompt,
            enable_thinking=thinks,
        )
"""


def test_qwen4_s_encoder_gets_its_own_word_for_no_reasoning(stand_in, tmp_path):
    folder = Path(shutil.copytree(stand_in("qwen-xml"), tmp_path / "model"))
    (folder / "encoder.py").write_text(QWEN_ENCODER)
    config = json.loads((folder / "tokenizer_config.json").read_text())
    config |= {"auto_map": {"AutoTokenizer": [None, "encoder.Encoder"]}}
    (folder / "tokenizer_config.json").write_text(
        json.dumps(config | {"tokenizer_class": "Encoder"})
    )
    flags = "--trust-remote-code", "--tokenizer-mode", "qwen4", "--tool-call-parser", "qwen4"
    with serving(folder, *flags, "--reasoning-parser", "qwen4") as server:
        messages = [{"role": "user", "content": server.cue("Hello.")}]
        for options, is_off in [
            ({"reasoning_effort": "low"}, False),
            ({"reasoning_effort": "none"}, True),
            ({"chat_template_kwargs": {"reasoning_effort": "none"}}, True),
            ({"chat_template_kwargs": {"thinking": False}}, True),
        ]:
            reply = server.chat(messages=messages, **options)
            assert (reply.content if is_off else reply.reasoning) == "Hello.", options


@pytest.mark.parametrize(
    "flags",
    [
        ["--hf-overrides", '{"architectures": ["DeepseekV4ForCausalLM"]}'],
        ['--hf_overrides.architectures=["DeepseekV4ForCausalLM"]'],
    ],
)
def test_an_overridden_architecture_chooses_the_renderer(folder, flags):
    for path in folder.rglob("*.jinja"):
        path.unlink()
    assert load_checkpoint(str(folder)).template is None
    assert "(v4)" in origin(folder, *flags)


def test_without_vllm_a_source_that_needs_it_names_a_way_out(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"speculators_config": {}}))
    for source in "s3://bucket/model", str(tmp_path):
        with pytest.raises(LoadError, match=r"only a vLLM that runs here resolves.*--tokenizer"):
            load_checkpoint(source)
