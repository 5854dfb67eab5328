"""A vocabulary is read as xgrammar and AutoTokenizer read it, and without torch."""

import json
import shutil
import subprocess
import sys

import pytest
import xgrammar
from tokenizers import Tokenizer, decoders, models
from transformers import TokenizersBackend

from tests.models.checkpoint.test_vendors import SENTENCEPIECE, write_own_code, write_tekken
from tests.models.prompt.vocabularies import MISTRAL_FILES, qwen_on
from toolwire.models.checkpoint.files import load_checkpoint
from toolwire.models.vocabulary import Vocabulary

TEXT = "<|im_start|>Größe  1234 don't\n\n\t日本<tool_call>"
LOADING = """
import json, sys
from toolwire.models.checkpoint.files import load_checkpoint

text, *folders = sys.argv[1:]
found = []
for folder in folders:
    vocabulary = load_checkpoint(folder, None, ["--trust-remote-code"]).vocabulary
    ids = vocabulary.tokenizer.encode(text)
    found.append([type(vocabulary.tokenizer).__name__, ids, vocabulary.decode(ids)])
heavy = sorted({"torch", "vllm", "xgrammar"} & set(sys.modules))

from transformers import GenerationConfig, LlamaConfig, modeling_rope_utils
assert modeling_rope_utils.torch.float16 is LlamaConfig(dtype="float16").dtype
print(json.dumps([found, heavy]))
"""


def loaded(folder):
    return load_checkpoint(str(folder), None, ["--trust-remote-code"]).vocabulary


def assert_read_as_by_xgrammar(vocabulary):
    info = xgrammar.TokenizerInfo.from_huggingface(vocabulary.tokenizer, vocab_size=vocabulary.size)
    control = {token_id: marker.encode() for marker, token_id in vocabulary.control.items()}
    assert vocabulary.token_bytes == dict(enumerate(info.decoded_vocab)) | control


def write_tekken_v13(folder):
    write_tekken(folder, "v13")


def write_sentencepiece(folder):
    shutil.copy(MISTRAL_FILES / SENTENCEPIECE["v3"], folder / "tokenizer.model.v3")


@pytest.mark.parametrize("kind", ["bytes", "pieces-first"])
def test_a_tokenizer_files_bytes_are_xgrammars(kind):
    assert_read_as_by_xgrammar(qwen_on(kind).vocabulary)


@pytest.mark.parametrize("write", [write_own_code, write_tekken_v13, write_sentencepiece])
def test_a_vendors_bytes_are_xgrammars(write, tmp_path):
    write(tmp_path)
    assert_read_as_by_xgrammar(loaded(tmp_path))


@pytest.mark.parametrize("decoder", [None, decoders.ByteLevel(), decoders.ByteFallback()])
def test_the_decoder_decides_where_the_tokens_do_not(decoder):
    backend = Tokenizer(models.BPE({"</s>": 0, "Ġa": 1, "▁b": 2, "<0x0A>": 4, "é c": 5}, []))
    backend.decoder = decoder
    tokenizer = TokenizersBackend(tokenizer_object=backend, eos_token="</s>")
    assert_read_as_by_xgrammar(Vocabulary(tokenizer))


def test_loading_imports_no_torch_and_leaves_it_usable(stand_in, tmp_path):
    # For this model type, AutoTokenizer overrules the class that the checkpoint names.
    overruled = shutil.copytree(stand_in("hermes"), tmp_path / "overruled")
    (overruled / "config.json").write_text('{"model_type": "qwen2", "dtype": "bfloat16"}')
    folders = [overruled]
    for write in write_own_code, write_tekken_v13:
        folders.append(tmp_path / write.__name__)
        folders[-1].mkdir()
        write(folders[-1])
    printed = subprocess.check_output([sys.executable, "-c", LOADING, TEXT, *folders])
    found, heavy = json.loads(printed)
    assert (heavy, found[0][0]) == ([], "Qwen2Tokenizer")
    for vocabulary, (kind, ids, text) in zip(map(loaded, folders), found, strict=True):
        assert type(vocabulary.tokenizer).__name__ == kind
        assert (vocabulary.tokenizer.encode(TEXT), vocabulary.decode(ids)) == (ids, text)
