"""Stand-ins that see: a family's template and transformers' processor for it, on a tiny model.

The vocabulary is SmolLM2's with the family's markers. The weights, where asked for, are random.
"""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pytest
import transformers as hf
from huggingface_hub import snapshot_download

from tests.kit.pictures import SMOLVLM
from tests.kit.standins import QWEN_TAGS, VOCABULARY, vendor_templates

_TEXT = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2, "head_dim": 16}
_TEXT |= {"num_attention_heads": 2, "num_key_value_heads": 1, "max_position_embeddings": 32_768}
_VISION = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
_VISION |= {"num_attention_heads": 2, "image_size": 56, "patch_size": 14}

# The trl package has no template of Llama 4's. This one takes only lists of parts.
_LLAMA4 = (
    "{{ bos_token }}{% for m in messages %}<|header_start|>{{ m.role }}<|header_end|>\n\n"
    "{% for part in m.content %}{{ '<|image|>' if part.type == 'image' else part.text }}"
    "{% endfor %}<|eot|>{% endfor %}"
    "{% if add_generation_prompt %}<|header_start|>assistant<|header_end|>\n\n{% endif %}"
)
_MINICPM = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% for part in m.content %}{{ '<|image_pad|>\n' if part.type == 'image' else part.text }}"
    "{% endfor %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


class Seeing(NamedTuple):
    template: str
    bos: str
    eos: str
    special: str
    parts: Callable
    """Takes the tokenizer and the text model's settings. Gives the processor and the config."""
    plain: str = ""


def _qwen(tokenizer, text):
    size = {"shortest_edge": 64 * 64, "longest_edge": 512 * 512}
    images = hf.Qwen2VLImageProcessor(size=size, patch_size=16)
    processor = hf.Qwen3VLProcessor(images, tokenizer, hf.Qwen3VLVideoProcessor())
    rope = {"rope_type": "default", "rope_theta": 100.0, "mrope_section": [4, 2, 2]}
    vision = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 2}
    vision |= {"out_hidden_size": 32, "deepstack_visual_indexes": [0]}
    names = {"image": "image_pad", "video": "video_pad"}
    names |= {name: name for name in ("vision_start", "vision_end")}
    ids = {f"{name}_token_id": tokenizer.vocab[f"<|{token}|>"] for name, token in names.items()}
    text |= {"rope_parameters": rope}
    return processor, hf.Qwen3VLConfig(text_config=text, vision_config=vision, **ids)


def _gemma(tokenizer, text):
    names = {"boi": "<start_of_image>", "eoi": "<end_of_image>", "image": "<image_soft_token>"}
    tokenizer._set_model_specific_special_tokens({f"{k}_token": v for k, v in names.items()})
    tokenizer.add_tokens(["\n" * count for count in range(1, 5)])  # As Gemma's has.
    text |= {"vocab_size": len(tokenizer)}
    images = hf.Gemma3ImageProcessor(size={"height": 56, "width": 56})
    ids = {f"{name}_token_index": tokenizer.vocab[token] for name, token in names.items()}
    text |= {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": 16}
    config = hf.Gemma3Config(text_config=text, vision_config=_VISION, mm_tokens_per_image=4, **ids)
    return hf.Gemma3Processor(images, tokenizer, image_seq_length=4), config


def _llama(tokenizer, text):
    images = hf.Llama4ImageProcessor(size={"height": 56, "width": 56}, max_patches=4)
    text |= {"intermediate_size_mlp": 32, "num_local_experts": 1}
    vision = _VISION | {"intermediate_size": 128, "vision_output_dim": 32}
    vision |= {"projector_input_dim": 32, "projector_output_dim": 32}
    patch = tokenizer.vocab["<|patch|>"]
    config = hf.Llama4Config(text_config=text, vision_config=vision, image_token_index=patch)
    return hf.Llama4Processor(images, tokenizer), config


def _mistral(tokenizer, text):
    images = hf.PixtralImageProcessor(size={"longest_edge": 112}, patch_size=14)
    config = hf.Mistral3Config(
        text_config=text | {"model_type": "mistral", "sliding_window": None},
        vision_config=_VISION | {"model_type": "pixtral", "image_size": 112, "head_dim": 16},
        image_token_index=tokenizer.vocab["[IMG]"],
    )
    return hf.PixtralProcessor(images, tokenizer, patch_size=14, spatial_merge_size=2), config


def _minicpm(tokenizer, text):
    names = {"image": "<|image_pad|>", "video": "<|video_pad|>"}
    for name in "image", "slice", "image_id":
        names |= {f"{name}_start": f"<{name}>", f"{name}_end": f"</{name}>"}
    tokenizer._set_model_specific_special_tokens({f"{k}_token": v for k, v in names.items()})
    images = hf.MiniCPMV4_6ImageProcessor(scale_resolution=112, max_slice_nums=4)
    processor = hf.MiniCPMV4_6Processor(images, hf.MiniCPMV4_6VideoProcessor(), tokenizer)
    ids = {f"{name}_token_id": tokenizer.vocab[names[name]] for name in ("image", "video")}
    text |= {"model_type": "qwen3_5_text", "layer_types": ["full_attention"] * 2}
    return processor, hf.MiniCPMV4_6Config(text_config=text, vision_config=_VISION, **ids)


SEEING = {
    "minicpm": Seeing(
        _MINICPM,
        "<|endoftext|>",
        "<|im_end|>",
        "<|image_pad|> <|video_pad|> <image> </image> <slice> </slice> <image_id> </image_id>",
        _minicpm,
    ),
    "qwen": Seeing(
        "qwen3_vl",
        "<|endoftext|>",
        "<|im_end|>",
        "<|vision_start|> <|vision_end|> <|video_pad|>",
        _qwen,
        plain=f"{QWEN_TAGS} <|image_pad|>",  # Not every family flags it as special.
    ),
    "gemma": Seeing(
        "gemma3",
        "<bos>",
        "<end_of_turn>",
        "<start_of_turn> <start_of_image> <end_of_image> <image_soft_token>",
        _gemma,
    ),
    "llama": Seeing(
        _LLAMA4,
        "<|begin_of_text|>",
        "<|eot|>",
        "<|header_start|> <|header_end|> <|image|> <|image_start|> <|image_end|> <|patch|> "
        "<|tile_x_separator|> <|tile_y_separator|>",
        _llama,
    ),
    "mistral": Seeing(
        "mistral_medium_3_5",
        "<s>",
        "</s>",
        "[INST] [/INST] [SYSTEM_PROMPT] [/SYSTEM_PROMPT] [TOOL_CALLS] [ARGS] [TOOL_RESULTS] "
        "[/TOOL_RESULTS] [IMG] [IMG_BREAK] [IMG_END]",
        _mistral,
    ),
}
QUICK = ("qwen", "gemma")
"""One has positions of its own, and the other text around its images and a mask of its own."""
FAMILIES = [
    pytest.param(name, marks=[pytest.mark.smolvlm] * (name not in QUICK)) for name in SEEING
]


def write(name: str, folder: Path) -> Path:
    if name == "smolvlm":  # The real one, without its weights.
        found = snapshot_download(SMOLVLM, allow_patterns=["*.json"], ignore_patterns=["onnx/*"])
        for path in Path(found).glob("*.json"):
            shutil.copy(path, folder)
        return folder
    spec = SEEING[name]
    tokenizer = hf.AutoTokenizer.from_pretrained(VOCABULARY, model_max_length=32_768)
    tokenizer.add_special_tokens({"eos_token": spec.eos, "bos_token": spec.bos})
    for names, special in (spec.special, True), (spec.plain, False):
        tokens = [hf.AddedToken(one, special=special, normalized=False) for one in names.split()]
        tokenizer.add_tokens(tokens, special_tokens=special)
    ids = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    processor, config = spec.parts(tokenizer, _TEXT | ids | {"vocab_size": len(tokenizer)})
    processor.chat_template = vendor_templates().get(spec.template, spec.template)
    processor.save_pretrained(folder)
    config.architectures = [type(config).__name__.replace("Config", "ForConditionalGeneration")]
    config.dtype = "bfloat16"
    config.save_pretrained(folder)
    (folder / "generation_config.json").write_text(json.dumps(ids))
    return folder


def add_weights(folder: Path) -> Path:
    hf.set_seed(0)
    config = hf.AutoConfig.from_pretrained(folder)
    model = hf.AutoModelForImageTextToText.from_config(config, dtype="float32")
    for weights in model.parameters():  # Some start at zero, and would hide the image.
        weights.data.normal_(0, 0.3)
    model.save_pretrained(folder)
    return folder
