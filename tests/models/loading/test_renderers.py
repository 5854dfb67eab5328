"""The flags that choose a tokenizer or a template."""

import json

import pytest

from tests.models.loading.test_vendors import write_tekken
from tests.models.prompt.helpers import TEMPLATES, byte_checkpoint
from toolwire.models.loading.checkpoint import load_checkpoint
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
