"""Every key, type and allowed value of a tool's schema reaches the prompt."""

import re
from dataclasses import replace

import pytest

from tests.models.prompt.helpers import (
    ASKED,
    LAMP,
    TEMPLATES,
    TWO_TURNS,
    Model,
    byte_checkpoint,
    with_template,
)
from toolwire.models.checkpoint.files import Checkpoint
from toolwire.models.prompt.schemas import spelled_out
from toolwire.models.prompt.template import JinjaTemplate
from toolwire.models.request.conversation import OfferedTool


def holding(key, schema=None):
    return {"type": "object", "properties": {key: schema or {"type": "string"}}}


def one_of(*values):
    return {"type": "string", "enum": list(values)}


KEYS = {
    "x_ref": {"$ref": "#/$defs/Node"},
    "x_wrapped": {"allOf": [{"$ref": "#/$defs/Size"}], "description": "x_says"},
    "x_optional": {"anyOf": [one_of("x_a"), {"type": "null"}]},
    "x_typed": {"type": ["string", "null"], "enum": ["x_b", None]},
    "x_zod": {"anyOf": [{"not": {}}, holding("x_c")]},
    "x_either": {"oneOf": [holding("x_d", {"const": "x_e"}), holding("x_f", one_of("x_g"))]},
    "x_rows": {"type": "array", "items": {"anyOf": [{"$ref": "#/$defs/Node"}, one_of("x_h")]}},
    "x_map": {"type": "object", "additionalProperties": holding("x_i")},
    "x_pair": {"type": "array", "prefixItems": [one_of("x_j"), holding("x_k")]},
    "x_level": {"type": "integer", "enum": [8642, 9753]},
    "description": {"type": "string", "description": "x_l"},
}
DEFINITIONS = {"Node": holding("x_next", {"$ref": "#/$defs/Node"}), "Size": one_of("x_m")}
SCHEMA = {"type": "object", "properties": KEYS, "$defs": DEFINITIONS}
WORDS = {*re.findall(r"x_\w+", str(SCHEMA)), "8642", "9753"}


@pytest.mark.parametrize("name", TEMPLATES)
def test_no_template_loses_a_key_or_a_value(name):
    asked = replace(ASKED, tools=[OfferedTool("act", "Act.", SCHEMA)])
    text = with_template(TEMPLATES[name]).text(asked)
    assert {word for word in WORDS if word not in text} == set()


def test_gemma_is_shown_no_empty_or_garbled_type():
    asked = replace(ASKED, tools=[OfferedTool("act", "Act.", SCHEMA)])
    types = re.findall(
        r'type:<\|"\|>(.*?)<\|"\|>', with_template(TEMPLATES["gemma4_v10"]).text(asked)
    )
    assert set(types) == {"STRING", "INTEGER", "OBJECT", "ARRAY"}


@pytest.mark.parametrize("is_walked", [True, False])
def test_a_plain_schema_stays_as_it_is(is_walked):
    assert spelled_out(LAMP, is_walked) == LAMP


def test_references_that_double_at_each_step_stay_small():
    def both(n):
        return {
            "type": "object",
            "properties": {f"{k}{n}": {"$ref": f"#/$defs/{n + 1}"} for k in "ab"},
        }

    schema = {
        "$ref": "#/$defs/0",
        "$defs": {str(n): both(n) for n in range(25)} | {"25": one_of("end")},
    }
    written = str(spelled_out(OfferedTool("act", None, schema), is_walked=True))
    assert "'end'" in written and len(written) < 100_000


PLAIN = """{% for m in messages %}<|im_start|>{{ m.role }}
{{ m.content }}<|im_end|>{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""
# As in some vendors' sets, this one raises on a type that it does not know.
FOR_TOOLS = """{% for t in tools %}{% for key, p in t.function.parameters.properties.items() %}
{{ key }}: {{ {"string": "str", "integer": "int"}[p.type].upper() }}{% endfor %}
{{ t.function | tojson }}{% endfor %} Call in <tool_call> tags.
{% for m in messages %}<|im_start|>{{ m.role }}
{{ m.content }}{% for c in m.tool_calls or [] %}<tool_call>
{{ c.function | tojson }}
</tool_call>{% endfor %}<|im_end|>{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""
SETS = {
    "mapping": {"default": PLAIN, "tool_use": FOR_TOOLS},
    "list": [{"name": "default", "template": PLAIN}, {"name": "tool_use", "template": FOR_TOOLS}],
    "no default": {"rag": "{{ documents[0] }}", "tool_use": FOR_TOOLS},
    "alone": FOR_TOOLS,
}


@pytest.mark.parametrize("form", SETS)
@pytest.mark.parametrize("kind", ["string", ["string", "null"], "null"], ids=str)
def test_a_named_set_loads_and_keeps_past_calls(form, kind):
    vocabulary = byte_checkpoint(FOR_TOOLS).vocabulary
    model = Model(Checkpoint("model", vocabulary, JinjaTemplate(SETS[form], {})))
    odd = OfferedTool("odd", "Odd.", holding("x_key", {"type": kind}))
    text = model.text(replace(TWO_TURNS, tools=[LAMP, odd]))
    assert [
        word for word in ("x_key", "attic", "cellar", "Second is dim.") if word not in text
    ] == []
    assert "Dim the lamp." in model.text(replace(ASKED, tools=()))
