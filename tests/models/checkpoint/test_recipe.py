import json

import pytest

from toolwire.models.checkpoint.recipe import recipe_of
from toolwire.models.request.errors import LoadError

CHAT = {"tokenizer_config.json": {"chat_template": "{{ 0 }}"}}
ONE_LABEL = {"id2label": {"0": "a"}}


def saved(*kinds, **pooling):
    """The files of sentence-transformers."""
    listed = [
        {"path": f"{at}_{kind}" if at else "", "type": f"sentence_transformers.models.{kind}"}
        for at, kind in enumerate(kinds)
    ]
    return {"modules.json": listed, "1_Pooling/config.json": pooling}


def read(folder, architecture, files, *flags):
    config = {"architectures": [architecture], **files.get("config.json", {})}
    for name, content in (files | {"config.json": config}).items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    return recipe_of(str(folder), flags)


@pytest.mark.parametrize(
    ("architecture", "files", "flags", "ability"),
    [
        ("Qwen3ForCausalLM", CHAT, [], None),
        ("Qwen3ForCausalLM", CHAT | saved("Transformer", "Pooling"), [], "embed"),
        ("Qwen3ForCausalLM", saved("Transformer", "Pooling"), ["--runner=generate"], None),
        ("Qwen3ForCausalLM", CHAT, ["--runner", "pooling"], "embed"),
        ("Qwen3ForCausalLM", CHAT, ["--convert", "embed"], "embed"),
        ("Qwen3ForCausalLM", CHAT, ["--runner", "pooling", "--convert", "classify"], "rerank"),
        ("ChatGLMModel", CHAT, [], None),
        ("GPT2LMHeadModel", {}, [], None),
        ("BertModel", {}, [], "embed"),
        ("XLMRobertaForSequenceClassification", {"config.json": ONE_LABEL}, [], "rerank"),
    ],
)
def test_the_ability_is_read_from_files_and_flags(tmp_path, architecture, files, flags, ability):
    recipe = read(tmp_path, architecture, files, *flags)
    assert (recipe and recipe.ability) == ability


@pytest.mark.parametrize(
    ("architecture", "files", "words"),
    [
        ("BertForSequenceClassification", {}, "has 2 labels"),
        ("BertModel", saved("StaticEmbedding"), "begins with a StaticEmbedding"),
        (
            "BertForMaskedLM",
            saved("Transformer") | {"config_sentence_transformers.json": {"model_type": "Sparse"}},
            "only dense embedders",
        ),
    ],
)
def test_other_kinds_are_refused(tmp_path, architecture, files, words):
    with pytest.raises(LoadError, match=words):
        read(tmp_path, architecture, files)


@pytest.mark.parametrize(
    ("files", "lack"),
    [
        (saved("Transformer", "Pooling", "Dense", "Normalize", pooling_mode="cls"), None),
        (saved("Transformer", "Pooling", pooling_mode_lasttoken=True, include_prompt=True), None),
        (saved("Transformer", "Pooling", pooling_mode_max_tokens=True), "its way of pooling"),
        (saved("Transformer", "Pooling", pooling_mode=["cls", "mean"]), "its way of pooling"),
        (saved("Transformer", "Pooling", "LayerNorm"), "its modules Pooling, LayerNorm"),
        (
            saved("Transformer", "Pooling", include_prompt=False)
            | {"config_sentence_transformers.json": {"prompts": {"query": "Q: "}}},
            "its pooling without the prompt",
        ),
    ],
)
def test_what_vllm_would_leave_out_is_known(tmp_path, files, lack):
    assert read(tmp_path, "BertModel", files).beyond_vllm == lack
