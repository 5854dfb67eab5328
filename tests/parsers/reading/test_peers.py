"""Every parser name of vLLM's and SGLang's has a format, and vLLM reads the cases as we do."""

import ast
import json
import re
from importlib.util import find_spec
from pathlib import Path

import pytest
from tokenizers import Tokenizer, models, pre_tokenizers

from tests.kit import cases
from toolwire.parsers import FormatError, load_format
from toolwire.parsers.formats.registry import (
    MODEL_PARSERS,
    NeedsModel,
    format_for_parser,
    parser_names,
)

SGLANG = {
    "apertus": "apertus2509",
    "cohere": "cohere_command4",
    "deepseek-dsml": "deepseekv32 deepseekv4 deepseekv41",
    "deepseek-v3": "deepseekv3",
    "deepseek-v31": "deepseekv31",
    "ernie55": "ernie55",
    "gigachat35": "gigachat35 gigachat4",
    "glm": "glm flint spark25",
    "harmony": "gpt-oss",
    "hermes": "qwen qwen25 trinity",
    "hy3": "hunyuan",
    "internlm": "interns1",
    "iquest": "iquest_q1",
    "llama-json": "llama3",
    "minimax": "minimax-m2",
    "minimax-m3": "minimax-m3",
    "qwen-xml": "nanbeige",
    "xing4": "xing4_0",
}
BEYOND_VLLM = (
    "cohere/",  # Its parser is a further package.
    "internlm/parallel",
    "internlm/dialect/spaced",
    "k2-horizon/dialect/json",  # These two need an option in the request.
    "k2-horizon/format-drift/typed",
    "seed-oss/parallel",  # It leaves a Python list as a string.
)


def registered_in_vllm(package):
    """The keys of its table of parsers, read from the source because importing vLLM is slow."""
    source = Path(find_spec("vllm").origin).parent / package / "__init__.py"
    tables = (
        node for node in ast.walk(ast.parse(source.read_text())) if isinstance(node, ast.Dict)
    )
    return {key.value for key in max(tables, key=lambda table: len(table.keys)).keys}


@pytest.mark.parametrize(
    ("kind", "package", "least"), [("tool", "tool_parsers", 61), ("reasoning", "reasoning", 44)]
)
def test_every_name_of_vllm_s_is_known(kind, package, least):
    names = registered_in_vllm(package)
    assert len(names) >= least
    assert names - set(parser_names(kind)) == set()
    for name in names - set(MODEL_PARSERS):
        assert name in getattr(format_for_parser(name, kind), f"{kind}_parsers")
        assert load_format(name)


def tokenizer_with(markers):
    from transformers import PreTrainedTokenizerFast

    letters = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: n for n, letter in enumerate(letters)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.add_tokens(sorted(marker for marker in markers if re.fullmatch(r"<[^<>]+>", marker)))
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer)


def test_vllm_finds_the_same_calls():
    from vllm.entrypoints.openai.chat_completion.protocol import ChatCompletionRequest
    from vllm.tool_parsers import ToolParserManager

    known, compared = set(ToolParserManager.list_registered()), 0
    for case in cases.load("more-families"):
        format = load_format(case["family"])
        names = [name for name in format.tool_parsers if name in known]
        if (
            names
            and case["kind"] not in ("cut", "reasoning")
            and not case["id"].startswith(BEYOND_VLLM)
        ):
            request = ChatCompletionRequest(model="m", messages=[], tools=case["tools"])
            make = ToolParserManager.get_tool_parser(names[0])
            parser = make(tokenizer_with(format.markers), request.tools)
            found = (
                c.function for c in parser.extract_tool_calls(case["output"], request).tool_calls
            )
            calls = [{"name": one.name, "arguments": json.loads(one.arguments)} for one in found]
            assert cases.same_json(calls, case["expect"]["tool_calls"]), case["id"]
            compared += 1
    assert compared >= 60


def test_every_name_of_sglang_s_is_known():
    for format, names in SGLANG.items():
        for name in names.split():
            assert format_for_parser(name, "tool").name == load_format(name).name == format


@pytest.mark.parametrize("name", MODEL_PARSERS)
def test_a_name_for_the_checkpoint_s_own_description_needs_a_model(name):
    with pytest.raises(NeedsModel, match=f"{name} needs a model"):
        load_format(name)


def test_a_file_goes_before_a_parser_s_name_but_a_folder_does_not(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("openai").write_text('version = 1\nname = "mine"\ncall = "@{object}"')
    Path("qwen").mkdir()
    assert (load_format("openai").name, load_format("qwen").name) == ("mine", "hermes")


def test_a_misspelt_name_gets_a_hint():
    with pytest.raises(FormatError, match="did you mean minimax_m3"):
        format_for_parser("minimax_m33", "tool")
