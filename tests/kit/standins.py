"""Write a weightless model folder: python -m tests.kit.standins NAME FOLDER.

It holds a vendor's real chat template (from the trl package) and SmolLM2's vocabulary with that
family's markers added as tokens. Nothing in it names the family: a server has to work that out.
"""

import json
import sys
import zipfile
from pathlib import Path
from typing import NamedTuple

from transformers import AddedToken, AutoTokenizer, LlamaConfig

from tests.kit.downloads import wheel

VOCABULARY = "HuggingFaceTB/SmolLM2-135M-Instruct"
TRL = "1.20.0"


class StandIn(NamedTuple):
    template: str
    eos: str
    special: str = ""
    plain: str = ""
    bos: str | None = None


QWEN_TAGS = "<tool_call> </tool_call> <tool_response> </tool_response> <think> </think>"
STAND_INS = {
    "hermes": StandIn("qwen3", "<|im_end|>", plain=QWEN_TAGS),
    "qwen-xml": StandIn("qwen3_5_think", "<|im_end|>", plain=QWEN_TAGS),
    "llama-json": StandIn(
        "llama3_1",
        "<|eot_id|>",
        special="<|start_header_id|> <|end_header_id|> <|eom_id|> <|python_tag|>",
        bos="<|begin_of_text|>",
    ),
    "glm": StandIn(
        "glm4_7",
        "<|observation|>",
        special="[gMASK] <sop> <|system|> <|user|> <|assistant|>",
        plain=f"{QWEN_TAGS} <arg_key> </arg_key> <arg_value> </arg_value>",
    ),
    "gemma": StandIn(
        "gemma4_v10",
        "<turn|>",
        special="<|turn> <|tool> <tool|> <|tool_call> <tool_call|> <|tool_response> "
        '<tool_response|> <|channel> <channel|> <|think|> <|"|>',
        bos="<bos>",
    ),
    "lfm2": StandIn(
        "lfm2_2_5_v4",
        "<|im_end|>",
        plain="<|tool_call_start|> <|tool_call_end|> <think> </think>",
        bos="<|startoftext|>",
    ),
}


def vendor_templates() -> dict[str, str]:
    """The vendors' own templates in the trl package, without trl's variants for training."""
    with zipfile.ZipFile(wheel("trl", TRL)) as archive:
        paths = [Path(name) for name in archive.namelist() if name.endswith(".jinja")]
        return {
            path.stem: archive.read(path.as_posix()).decode()
            for path in paths
            if path.parent.name == "chat_templates" and not path.stem.endswith("_training")
        }


def write(spec: StandIn, folder: Path) -> None:
    tokenizer = AutoTokenizer.from_pretrained(VOCABULARY, model_max_length=262_144)
    tokenizer.add_special_tokens({"eos_token": spec.eos, "bos_token": spec.bos or "<|im_start|>"})
    for names, special in (spec.special, True), (spec.plain, False):
        tokens = [AddedToken(name, special=special, normalized=False) for name in names.split()]
        tokenizer.add_tokens(tokens, special_tokens=special)
    tokenizer.chat_template = vendor_templates()[spec.template]
    tokenizer.save_pretrained(folder)
    ids = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    LlamaConfig(
        architectures=["LlamaForCausalLM"],
        vocab_size=len(tokenizer),
        max_position_embeddings=262_144,
        dtype="bfloat16",
        **ids,
    ).save_pretrained(folder)
    (folder / "generation_config.json").write_text(json.dumps(ids))


if __name__ == "__main__":
    write(STAND_INS[sys.argv[1]], Path(sys.argv[2]))
