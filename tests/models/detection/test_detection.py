import json
import re
import tomllib
from dataclasses import replace

import pytest

from tests.kit.standins import STAND_INS, VOCABULARY
from tests.models.detection.made_up import ODD
from tests.models.prompt.helpers import (
    TEMPLATES,
    TWO_TURNS,
    Model,
    byte_checkpoint,
    loaded,
    with_template,
)
from toolwire.models.detection.detect import detect, format_for_vllm_name
from toolwire.models.request.errors import LoadError
from toolwire.parsers import Call, build_format, dump_format, format_names, load_format, write_calls

# The first pattern that fits a template's name gives its format. None is no known language.
EXPECTED = {
    "deepseekv3_v[56]": "deepseek-v31",
    "deepseekv3|deepseek_r1": "deepseek-v3",
    "deepseekv4": "deepseek-dsml",
    "gemma4|diffusion_gemma": "gemma",
    "glm|laguna": "glm",
    "gptoss": "harmony",
    "inkling": "inkling",
    "muse_glimmer": "muse-glimmer",
    "muse": "muse",
    "lfm2": "lfm2",
    "llama3_[12]$": "llama-json",
    "mistral_(large|medium)": "mistral",
    "nemotron|qwen3_([568]|coder)": "qwen-xml",
    "olmo3": "olmo3",
    "phi4_mini": "phi4",
    "qwen3|qwen2_5(?!_vl)": "hermes",
    "smollm2": "smollm2",
    "": None,
}
PLAIN = (
    "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}CALLS<|end|>{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)


def writing(call):
    """A template that writes each past call in this way."""
    call = call.replace("NAME", "{{ c.function.name }}")
    call = call.replace("JSON", "{{ c.function.arguments | tojson }}")
    return PLAIN.replace("CALLS", f"{{% for c in m.tool_calls %}}{call}{{% endfor %}}")


def test_the_templates_and_formats_are_all_there():
    """An empty list of parameters would skip the tests below."""
    patterns = {next(p for p in EXPECTED if re.match(p, name)) for name in TEMPLATES}
    assert patterns == EXPECTED.keys()
    assert len(TEMPLATES) >= 100 and len(STAND_INS) >= 6 and len(format_names()) >= 21


@pytest.mark.parametrize("name", TEMPLATES)
def test_every_vendor_template(name):
    expected = next(format for pattern, format in EXPECTED.items() if re.match(pattern, name))
    found = with_template(TEMPLATES[name]).detection
    assert (found.format.name, found.in_template) == (expected or "hermes", bool(expected))


@pytest.mark.parametrize("name", STAND_INS)
def test_every_stand_in(stand_in, name):
    assert loaded(stand_in(name)).format.name == name


@pytest.mark.parametrize(
    ("model", "name"), [("HuggingFaceTB/SmolLM3-3B", "hermes"), (VOCABULARY, "smollm2")]
)
def test_real_checkpoints(model, name):
    assert loaded(model).format.name == name


@pytest.mark.parametrize("name", format_names())
def test_a_template_that_writes_a_format_is_known_by_that_alone(name):
    """It gets the writer as an option, so its source holds none of the format's signs."""
    format = load_format(name)

    def write(calls):
        functions = [(call["function"], call["id"]) for call in calls]
        return write_calls(
            format, [Call(f["name"], json.dumps(f["arguments"]), id) for f, id in functions]
        )

    source = PLAIN.replace("CALLS", "{{ write(m.tool_calls or []) }}").replace("<|end|>", "</s>")
    found = detect(byte_checkpoint(source), {"write": write}, None)
    sample = [Call("dim_lamp", '{"level": 5}', "abcdefgh2")]
    assert found.format.name in format_names()
    assert write_calls(found.format, sample) == write_calls(format, sample)  # Some are twins.


def test_what_a_template_writes_outweighs_what_it_mentions():
    source = "{# Not <arg_key>. #}" + writing("<function=NAME>JSON</function>")
    assert with_template(source).format.name == "llama-function"


@pytest.mark.parametrize(
    "call",
    [
        "[TOOL_CALLS]NAME[ARGS]JSON",
        "[TOOL_CALLS]NAME[CALL_ID]{{ c.id }}[ARGS]JSON",
        '[TOOL_CALLS][{"name": "NAME", "arguments": JSON}]',
    ],
)
def test_the_dialect_is_the_template_s_own(call):
    model = with_template(writing(call))
    sample = Call("dim_lamp", '{"level": 5, "room": "cellar"}', "abcdefgh2")
    assert write_calls(model.format, [sample]) in model.text(TWO_TURNS)


def test_the_tokenizer_decides_when_the_template_shows_nothing():
    model = Model(byte_checkpoint(PLAIN.replace("CALLS", ""), ["[TOOL_CALLS]"]))
    assert model.detection.evidence == 'the tokenizer has "[TOOL_CALLS]"'
    assert "[TOOL_CALLS]dim_lamp" in model.text(TWO_TURNS)


def test_an_unknown_syntax_is_inferred():
    model = with_template(writing("@@call NAME JSON"))
    assert (model.detection.method, model.detection.is_guess) == ("inferred", False)
    assert '@@call dim_lamp {"level": 5' in model.text(TWO_TURNS)


@pytest.mark.parametrize("source", [TEMPLATES["muse_spark"], ODD["lines"]], ids=["muse", "own"])
def test_a_printed_format_gives_the_same_prompts(source):
    model = with_template(source)
    printed = build_format(tomllib.loads(dump_format(model.format)))
    again = Model(model.checkpoint, detection=detect(model.checkpoint, {}, printed))
    assert (again.format, again.detection.reasons) == (model.format, True)
    assert again.text(TWO_TURNS) == model.text(TWO_TURNS)


def test_a_given_format_replaces_the_template_s_calls_and_instructions():
    checkpoint = byte_checkpoint(TEMPLATES["qwen3"])
    model = Model(checkpoint, detection=detect(checkpoint, {}, load_format("llama-function")))
    assert "<tool_call>" not in model.text(TWO_TURNS)
    assert "<function=dim_lamp>" in model.text(TWO_TURNS)


def test_the_model_s_name_plays_no_part():
    checkpoint = replace(byte_checkpoint(TEMPLATES["glm4_7"]), name="Qwen/Qwen3-8B")
    assert detect(checkpoint, {}, None).format.name == "glm"


def test_a_template_that_drops_the_question_is_refused_at_the_start():
    with pytest.raises(LoadError, match="leaves out the user's message"):
        with_template("{{ messages | length }}")


def test_vllm_s_parser_names():
    assert format_for_vllm_name("qwen3_coder", "--tool-call-parser").name == "qwen-xml"
    with pytest.raises(LoadError, match="--reasoning-parser klingon is not known"):
        format_for_vllm_name("klingon", "--reasoning-parser")
