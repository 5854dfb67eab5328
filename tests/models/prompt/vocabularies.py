"""Real vocabularies, set up in each of the ways that checkpoints' tokenizer.json files are."""

import functools
from pathlib import Path

import mistral_common
from tokenizers import AddedToken, Tokenizer, normalizers, pre_tokenizers
from transformers import AutoTokenizer, TokenizersBackend

from tests.kit.standins import VOCABULARY
from tests.models.prompt.helpers import TEMPLATES, Model, checkpoint_of
from toolwire.models.checkpoint.vendors.mistral import load_tokenizer

MISTRAL_FILES = Path(mistral_common.__file__).with_name("data")
SPECIAL = ["<|im_start|>", "<|im_end|>"]
NOT_SPECIAL = ["<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"]
NOT_SPECIAL += ["<think>", "</think>"]
KINDS = ["bytes", "bytes-nfkc", "pieces-first", "pieces-always", "pieces-legacy", "pieces-strip"]


@functools.cache
def _saved(family):
    if family == "bytes":
        return AutoTokenizer.from_pretrained(VOCABULARY).backend_tokenizer.to_str()
    return load_tokenizer(MISTRAL_FILES / "tokenizer.model.v1").backend_tokenizer.to_str()


@functools.cache
def qwen_on(kind):
    """Qwen3's template on byte-level BPE, or on SentencePiece with its ways to add a space."""
    family, _, variant = kind.partition("-")
    backend = Tokenizer.from_str(_saved(family))
    if variant == "nfkc":
        backend.normalizer = normalizers.NFKC()
    elif variant == "always":
        backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="always", split=False)
    elif variant in ("legacy", "strip"):
        backend.pre_tokenizer = None
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        backend.normalizer = normalizers.Sequence(steps)
    strips = {"lstrip": variant == "strip", "rstrip": variant == "strip"}
    backend.add_special_tokens([AddedToken(m, normalized=False, **strips) for m in SPECIAL])
    backend.add_tokens([AddedToken(m, normalized=variant == "nfkc") for m in NOT_SPECIAL])
    backend.add_tokens([AddedToken(word, normalized=False) for word in ("\t\t\t", "toolwire")])
    tokenizer = TokenizersBackend(tokenizer_object=backend, eos_token="<|im_end|>")
    return Model(checkpoint_of(tokenizer, TEMPLATES["qwen3"]))
