"""A checkpoint's own description of its output, against transformers' reader of it."""

import ast
import functools
import json
import zipfile

import pytest

from tests.kit.downloads import wheel
from tests.kit.standins import TRL
from tests.models.detection.judge import SIMPLE, STOPS, TOOLS, TYPED, Writer
from tests.models.detection.made_up import OBJECT, template
from tests.models.prompt.helpers import TEMPLATES, TWO_TURNS, Model, byte_checkpoint
from toolwire.models.checkpoint.files import load_checkpoint
from toolwire.models.detection.detect import detect
from toolwire.models.request.errors import LoadError
from toolwire.parsers import Call, parse, write_calls

NO_CALLS = (
    "{% for m in messages %}<|{{ m.role }}|>{{ m.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>{% endif %}"
)
AS_CALL = {"type": "function", "function": {"name": "{name}", "arguments": "{content}"}}
NAMED = {"open_pattern": r"<use (?P<name>[\w.-]+)>", "close": "</use>", "transform": AS_CALL}
LISTED = {"open": "<uses>", "close": "</uses>", "repeats": False, "transform_each": True}
TYPING = {"value_parser": {"name": "json", "args": {"allow_non_json": True}}}
CALL_FIELDS = {
    "object": {
        "open": ["<use>", "<call>"],
        "close": "</use>",
        "transform": {"type": "function", "function": "{content}"},
    },
    "own keys": {
        "open": "<use>",
        "close": "</use>",
        "transform": {"function": {"name": "{content.tool}", "arguments": "{content.input}"}},
    },
    "list": LISTED | {"transform": {"function": {"name": "{fn}", "arguments": "{args}"}}},
    "named": NAMED,
    "tags": NAMED
    | {
        "content": "xml-inline",
        "content_args": {"tag_pattern": r"<(?P<key>\w+)>(?P<value>.*?)</\1>", **TYPING},
    },
    "lines": NAMED | {"content": "kv-lines", "content_args": TYPING},
    "python": LISTED
    | {
        "content": "python-call-list",
        "transform": {"function": {"name": "{name}", "arguments": "{arguments}"}},
    },
}
CALLS = [SIMPLE, ("get_tides", TYPED)]


def described(calls=None, source=NO_CALLS):
    fields = {"thinking": {"open": "<mull>", "close": "</mull>"}, "content": {"close": "</s>"}}
    if calls:
        fields["tool_calls"] = {"content": "json", "repeats": True} | calls
    return with_spec(source, {"start_anchor": "<|assistant|>", "fields": fields})


def with_spec(source, spec):
    checkpoint = byte_checkpoint(source)
    checkpoint.vocabulary.tokenizer.response_template = spec
    return checkpoint


def calls_of(message):
    return [(c["function"]["name"], c["function"]["arguments"]) for c in message["tool_calls"]]


def written(format, calls):
    return write_calls(format, [Call(name, json.dumps(given)) for name, given in calls])


@functools.cache
def of_trl():
    """trl keeps the response templates of some families as constants."""
    with zipfile.ZipFile(wheel("trl", TRL)) as archive:
        module = ast.parse(archive.read("trl/chat_template_utils.py"))
    plain = [
        node
        for node in module.body
        if isinstance(node, ast.Assign) and not any(isinstance(n, ast.Call) for n in ast.walk(node))
    ]
    known = {"_SUPPORTS_PARSE_RESPONSE_TOOLS": True}
    for node in plain:
        if {n.id for n in ast.walk(node.value) if isinstance(n, ast.Name)} <= known.keys():
            exec(compile(ast.Module([node], []), "trl", "exec"), known)
    return known


@pytest.mark.parametrize("kind", CALL_FIELDS)
def test_both_readers_find_the_same(kind):
    checkpoint = described(CALL_FIELDS[kind])
    found = detect(checkpoint, {}, None)
    output = f"<mull>Hm.</mull>On it.{written(found.format, CALLS)}"
    theirs = checkpoint.vocabulary.tokenizer.parse_response(output, prefix="", tools=TOOLS)
    ours = parse(output, found.format, TOOLS)
    assert (found.method, found.reasons) == ("response_template", True)
    assert [(c.name, json.loads(c.arguments)) for c in ours.calls] == calls_of(theirs) == CALLS
    assert (ours.reasoning, ours.content) == (theirs["thinking"], theirs["content"])


@pytest.mark.parametrize(
    ("spec", "source", "name"),
    [
        ("qwen3", "qwen3", "hermes"),
        ("qwen3_5", "qwen3_5_think", "qwen-xml"),
        ("glm4moe", "glm4moe", "glm"),
        ("gemma4", "gemma4_v10", "gemma"),
        ("gptoss", "gptoss", "harmony"),
        ("llama3", "llama3_1", "llama-json"),
        ("lfm2_2_5", "lfm2_2_5", "lfm2"),
        ("deepseekv3", "deepseekv3", "deepseek-v3"),
    ],
)
def test_public_ones_give_their_family_s_format(spec, source, name):
    spec = of_trl()[f"{spec}_template"]
    found = detect(with_spec(TEMPLATES[source], spec), {}, "hf")
    assert found.format.name == name and "the response_template confirms" in found.evidence
    alone = detect(with_spec(NO_CALLS, spec), {}, "hf")
    output, _ = Writer(TEMPLATES[source], STOPS, []).output("", "", [SIMPLE], {})
    calls = parse(output, alone.format, TOOLS).calls
    assert alone.method == "response_template"
    assert [(call.name, json.loads(call.arguments)) for call in calls] == [SIMPLE]


def test_it_goes_before_past_turns_in_another_syntax():
    model = Model(described(NAMED, template(f"<tool_call>{OBJECT}</tool_call>")))
    assert "<use dim_lamp>" in model.text(TWO_TURNS) and "<tool_call>" not in model.text(TWO_TURNS)


def test_one_without_calls_gives_the_reasoning():
    found = detect(described(source=TEMPLATES["qwen2_5"]), {}, None)
    assert found.format.name == "hermes" and parse("<mull>Hm.", found.format).reasoning == "Hm."


def test_it_is_read_from_the_checkpoint_s_files(tmp_path):
    described(NAMED).vocabulary.tokenizer.save_pretrained(tmp_path)
    assert detect(load_checkpoint(str(tmp_path)), {}, "beam").method == "response_template"


def test_as_a_reasoning_parser_beside_a_given_format():
    format = detect(described(NAMED), {}, "hermes", "hf").format
    assert format.name == "hermes" and parse("<mull>Hm.", format).reasoning == "Hm."


@pytest.mark.parametrize("name", ["hf", "response_template", "beam"])
def test_its_names_need_one(name):
    for given, reasoning_parser in (name, None), (None, name):
        with pytest.raises(LoadError, match=f"{name} needs a response_template"):
            detect(byte_checkpoint(NO_CALLS), {}, given, reasoning_parser)


@pytest.mark.parametrize("calls", [{"open": "<use>", "content": "int"}, {"opens": "<use>"}])
def test_one_that_makes_no_format_is_reported(calls):
    checkpoint = described(calls, TEMPLATES["qwen3"])
    found = detect(checkpoint, {}, None)
    assert found.format.name == "hermes" and "response_template makes no format" in found.notes[-1]
    with pytest.raises(LoadError, match="response_template makes no format"):
        detect(checkpoint, {}, "hf")
